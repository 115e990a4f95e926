"""Race ad-ogp against d-ogp-allreduce on generated rows, with one of four ranks ten times slower.

Run `make demo`. It takes about half a minute, and leaves its picture and page in runs/demo.
"""

import subprocess
import sys
from pathlib import Path

import adogp

OUT = Path("runs/demo")
SLOW_RANK = ["--block", "256", "--block-delay", "0.001", "--straggler", "3:10"]


def main() -> None:
    data = OUT / "synthetic.csv"
    adogp.generate("synthetic", data, rows=400_000, overwrite=True)
    runs = [OUT / algorithm for algorithm in ("ad-ogp", "d-ogp-allreduce")]
    command = [sys.executable, "-m", "adogp", "train", str(data), "-n", "4", "--label", "label", "--overwrite"]
    # Compile first, or whoever went first would pay for it.
    subprocess.run([*command, "--out", str(runs[0])], stdout=subprocess.DEVNULL, check=True, timeout=600)
    for run in runs:
        subprocess.run([*command, *SLOW_RANK, "--algorithm", run.name, "--out", str(run)], check=True, timeout=600)
        print()
    comparison = adogp.compare(runs)
    page, _, figures = comparison.write(OUT / "report.html")
    print(comparison)
    print("The slow rank is an injected sleep. Most of the gain is that fast ranks take more rows.")
    print(f"Picture: {figures / 'loss-by-time.png'}\nPage:    {page}")


if __name__ == "__main__":
    main()
