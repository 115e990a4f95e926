"""The counterparts of figures 1, 2, 3, 5, 6 and 7 of Jiang et al. (NeurIPS 2021), from the simulator.

    python analysis/paper.py           quick: generated rows, a few minutes on two cores
    python analysis/paper.py --full    a million rows, from data/poker.csv and data/HIGGS.csv.gz where they exist

It writes a PNG and a PDF for each figure, and results.md with every number, to runs/paper.
"""

import argparse
import logging
import textwrap
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import adogp
from adogp.data.generate import arrays
from adogp.data.readahead import cores
from adogp.report.figures import STYLE, line_style, plain_log, zoom_past_start

# The paper's settings: no intercept, no scaling, a ball of radius 5 and a constant step.
PAPER = {"learners": 64, "radius": 5, "step_rule": "constant", "intercept": False, "scale": "none", "regret": False}
SEEDS = range(1, 6)
LEVELS = [(1, 1), (1, 10), (10, 1), (10, 10)]
REAL = {
    "poker": ("poker.csv", "Poker Hand", -1),
    **dict.fromkeys(("synthetic", "products"), ("HIGGS.csv.gz", "HIGGS", 0)),
}
GENERATED = {
    "poker": "generated poker hands",
    "synthetic": "synthetic Gaussian rows of 28 features",
    "products": "synthetic rows labelled by products of features",
}


class Panel(NamedTuple):
    data: str
    model: str
    topology: str
    delays: tuple[int, int]


def at_all_levels(data: str, model: str, topology: str) -> list[Panel]:
    return [Panel(data, model, topology, level) for level in LEVELS]


FIGURES = {
    1: (("ad-ogp-eager", "ad-ogp", "d-ogp"), at_all_levels("poker", "softmax", "watts-strogatz")),
    2: (("ad-ogp-eager", "ad-ogp", "ad-psgd"), at_all_levels("synthetic", "logistic", "watts-strogatz")),
    3: (("ad-ogp-eager", "ad-ogp", "agp"), at_all_levels("synthetic", "logistic", "watts-strogatz")),
    5: (("ad-ogp-eager", "ad-ogp", "d-ogp"), at_all_levels("synthetic", "logistic", "ring")),
    6: (("ad-ogp-eager", "ad-ogp", "d-ogp"), at_all_levels("poker", "softmax", "complete")),
    7: (
        ("ad-ogp-eager", "ad-ogp", "d-ogp"),
        [Panel("products", "fm", topology, (1, 1)) for topology in ("ring", "watts-strogatz", "complete")],
    ),
}


class Result(NamedTuple):
    step: float
    times: np.ndarray
    losses: np.ndarray
    """`[seed, window]`: the reference loss so far."""


def real_file(data: str, folder: Path | None) -> Path | None:
    return folder / REAL[data][0] if folder and (folder / REAL[data][0]).exists() else None


@cache
def rows_of(data: str, rows: int, folder: Path | None) -> tuple[np.ndarray, np.ndarray]:
    if (path := real_file(data, folder)) is None:
        return arrays(data, rows)
    table = np.loadtxt(path, np.float32, delimiter=",", max_rows=rows)
    return np.delete(table, REAL[data][2], axis=1), table[:, REAL[data][2]]


def measure(panel: Panel, algorithm: str, rows: int, folder: Path | None) -> Result | str:
    """Tune the step on one seed, and run it on five others. Returns the error's text if the algorithm fails."""
    logging.getLogger("adogp").setLevel(logging.WARNING)
    data = rows_of(panel.data, rows, folder)
    options: dict[str, Any] = PAPER | {"model": panel.model, "topology": panel.topology, "algorithm": algorithm}
    options |= {"processing_delay": panel.delays[0], "message_delay": panel.delays[1]}
    try:
        # The search starts from the library's default step, and widens from there.
        start = 64 / np.sqrt((data[0][:1000].astype(float) ** 2).sum(axis=1).mean() * len(data[0]))
        step = adogp.tune(data, step=start, **options)["step"]
        curves = [adogp.simulate(data, step=step, seed=seed, **options).record.curves for seed in SEEDS]
    except adogp.AdogpError as error:
        return str(error)
    times = np.mean([curve["seconds"][1:] for curve in curves], axis=0)
    return Result(step, times, np.array([curve["reference_sum"][1:] / curve["rows"][1:] for curve in curves]))


def draw(panels: list[Panel], algorithms: tuple[str, ...], results: dict[Any, Any], caption: str) -> Figure:
    figure = Figure(figsize=(3.1 * len(panels), 3.9), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels)), panels, strict=True):
        for number, algorithm in enumerate(algorithms):
            result = results[panel, algorithm]
            if isinstance(result, str):
                axes.text(0.97, 0.95 - 0.07 * number, f"{algorithm} failed", ha="right", transform=axes.transAxes)
                continue
            mean, deviation = result.losses.mean(axis=0), result.losses.std(axis=0, ddof=1)
            axes.plot(result.times, mean, label=algorithm, **line_style(number))
            axes.fill_between(result.times, mean - deviation, mean + deviation, alpha=0.2, lw=0, **line_style(number))
        zoom_past_start(axes)
        axes.set(title=f"{panel.topology}, Dp = {panel.delays[0]}, Dm = {panel.delays[1]}", xlabel="simulated time")
        if ends := [line.get_xdata()[-1] for line in axes.lines]:
            axes.set_xlim(0.02 * min(ends), 1.2 * max(ends))
            plain_log(axes, "x")
    figure.axes[0].set_ylabel("reference loss")
    handles = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=3)
    figure.supxlabel(textwrap.fill(caption, 44 * len(panels)), fontsize=8.5)
    return figure


def table(panels: list[Panel], algorithms: tuple[str, ...], results: dict[Any, Any]) -> list[str]:
    lines = [
        f"| graph | Dp, Dm | algorithm | step | reference loss | speed-up over {algorithms[-1]} | its loss by then |",
        "| --- " * 7 + "|",
    ]
    for panel in panels:
        baseline = results[panel, algorithms[-1]]
        for algorithm in algorithms:
            result, cells = results[panel, algorithm], [panel.topology, "{}, {}".format(*panel.delays), algorithm]
            if isinstance(result, str):
                cells += ["", f"failed: {result}", "", ""]
            else:
                final = result.losses[:, -1]
                cells += [f"{result.step:.3g}", f"{final.mean():.4f} ± {final.std(ddof=1):.4f}", "", ""]
                if not isinstance(baseline, str):
                    by_then = np.interp(result.times[-1], baseline.times, baseline.losses.mean(axis=0))
                    cells[-2:] = f"{baseline.times[-1] / result.times[-1]:.1f}", f"{by_then:.4f}"
            lines.append(f"| {' | '.join(cells)} |")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--rows", type=int, help="default: 100,000, or a million with --full")
    parser.add_argument("--figures", type=int, nargs="+", choices=FIGURES, default=list(FIGURES))
    parser.add_argument("--data", type=Path, default=Path("data"), help="where --full looks for the real sets")
    parser.add_argument("--out", type=Path, default=Path("runs/paper"))
    arguments = parser.parse_args()
    rows, folder = arguments.rows or (10**6 if arguments.full else 10**5), arguments.data if arguments.full else None
    arguments.out.mkdir(parents=True, exist_ok=True)
    cases = {
        (panel, algorithm): None for n in arguments.figures for panel in FIGURES[n][1] for algorithm in FIGURES[n][0]
    }
    report = []
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool, matplotlib.rc_context(STYLE):
        pending = {case: pool.submit(measure, *case, rows, folder) for case in cases}
        for number in arguments.figures:
            algorithms, panels = FIGURES[number]
            results = {(p, a): pending[p, a].result() for p in panels for a in algorithms}
            data = panels[0].data
            name = REAL[data][1] if real_file(data, folder) else GENERATED[data]
            caption = (
                f"Counterpart of figure {number}. Data: {name}, "
                f"{len(rows_of(data, rows, folder)[1]):,} rows. Model: {panels[0].model}. 64 learners; exponential "
                "delays with means Dp (processing) and Dm (message). Each step is tuned separately. Mean and standard "
                "deviation over 5 seeds. ad-ogp-eager is the paper's rule; ad-ogp paces its pushes."
            )
            figure = draw(panels, algorithms, results, caption)
            for ending in ("png", "pdf"):
                figure.savefig(arguments.out / f"figure-{number}.{ending}", dpi=130)
            report += (section := [caption, "", *table(panels, algorithms, results), ""])
            print("\n".join(section), flush=True)
    (arguments.out / "results.md").write_text("\n".join(report), "utf-8")


if __name__ == "__main__":
    main()
