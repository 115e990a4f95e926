"""Turn runs into a table and a plot, through the Python API. Copy this to start an analysis of your own.

Run `python analysis/aggregate.py RUN... [--out plot.png]`; it takes a second or two.
"""

import argparse

import adogp


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--out", default="loss.png")
    parser.add_argument("--figure", default="loss-by-rows")
    arguments = parser.parse_args()
    try:
        comparison = adogp.compare(arguments.runs)
        comparison.figure(arguments.figure).savefig(arguments.out, dpi=160)
    except adogp.AdogpError as error:
        parser.exit(1, f"{error}\n")
    print(f"{comparison}\nPlot: {arguments.out}")


if __name__ == "__main__":
    main()
