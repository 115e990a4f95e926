"""Rows in memory, through the Python API; and how time and memory grow."""

import json
import sys
import warnings
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import adogp
from adogp.data.generate import arrays, blocks
from adogp.mpi.launch import launch_command
from analysis.benchmark.harness import RUN, generated, header, one_core, ratio, row, run, timed

HELD_OUT = 5000
CASES = [
    *((model, 2, columns, 0) for model in ("logistic", "linear") for columns in (3, 28, 200, 2000)),
    *(("softmax", classes, columns, 0) for classes, columns in ((3, 3), (10, 28), (100, 28), (10, 200))),
    *((model, 2, 2**18, nonzeros) for model in ("logistic", "linear") for nonzeros in (10, 80, 500)),
    ("softmax", 10, 2**16, 80),
]


def sparse_rows(rows: int, features: int, nonzeros: int) -> Any:
    indices = np.concatenate(
        [pairs.indices.astype(np.int32) for pairs, _ in blocks("sparse", rows, 0, features - 1, nonzeros)]
    )
    starts = np.arange(rows + 1, dtype=np.int32) * nonzeros
    return scipy.sparse.csr_array((np.ones(indices.size, np.float32), indices.ravel(), starts), (rows, features))


def problem(model: str, classes: int, columns: int, nonzeros: int) -> tuple[Any, np.ndarray]:
    random, outputs = np.random.default_rng(0), classes if model == "softmax" else 1
    rows = HELD_OUT + int(4e8 / (40 + (3 * nonzeros or columns)) / outputs**0.7)
    features = sparse_rows(rows, columns, nonzeros) if nonzeros else random.standard_normal((rows, columns), np.float32)
    scores = features @ (random.standard_normal((columns, outputs), np.float32) * 1.5 / (nonzeros or columns) ** 0.5)
    if model == "linear":
        return features, scores[:, 0] + random.standard_normal(rows)
    return features, (scores + random.gumbel(size=scores.shape)).argmax(axis=1) if outputs > 1 else 1 * (
        scores[:, 0] > random.logistic(size=rows)
    )


def scikit_learn(model: str, features: Any, labels: np.ndarray, entries: int) -> Any:
    """Its fastest settings: no shuffling, no penalty and a constant step, here one that suits the data."""
    from sklearn.linear_model import SGDClassifier, SGDRegressor

    options = {"shuffle": False, "penalty": None, "learning_rate": "constant", "eta0": 0.03 / entries}
    if model == "linear":
        return SGDRegressor(**options).partial_fit(features, labels)
    return SGDClassifier("log_loss", **options).partial_fit(features, labels, np.arange(labels.max() + 1))


def held_out_loss(model: Any, kind: str, features: Any, labels: np.ndarray) -> float:
    if kind == "linear":
        return float(np.mean((model.predict(features) - labels) ** 2))
    return float(-np.log(model.predict_proba(features)[np.arange(len(labels)), labels]).mean())


def against_scikit_learn() -> None:
    warnings.simplefilter("ignore")
    header("model", "shape", "rows", "adogp, ns a row", "scikit-learn", "ratio", "test loss: adogp", "scikit-learn")
    for model, classes, columns, nonzeros in CASES:
        features, labels = problem(model, classes, columns, nonzeros)
        test, features, labels = (features[:HELD_OUT], labels[:HELD_OUT]), features[HELD_OUT:], labels[HELD_OUT:]
        with one_core():
            ours, result = timed(partial(adogp.train, features, labels, model=model))
            theirs, estimator, kind = min(
                (*timed(partial(scikit_learn, model, features.astype(kind), labels, nonzeros or columns), 2), kind)
                for kind in (np.float32, np.float64)
            )
        shape = f"{nonzeros} of {columns:,}" if nonzeros else f"{columns:,} columns"
        row(
            *(model, shape + f", {classes} classes" * (model == "softmax"), f"{len(labels):,}"),
            *(f"{ours / len(labels) * 1e9:,.0f}", f"{theirs / len(labels) * 1e9:,.0f}", ratio(theirs, ours)),
            held_out_loss(result.model, model, *test),
            held_out_loss(estimator, model, test[0].astype(kind), test[1]),
        )


def on_two_ranks(what: str) -> dict[str, float]:
    prefix, environment = launch_command(2)
    return json.loads(run(*prefix, sys.executable, "-m", __name__, what, env=environment).stdout)


def two_ranks() -> None:
    seconds = on_two_ranks("dense")
    header("20 M rows of 28 features", "seconds", "speed over one rank's", "over Allreduce's")
    for name, taken in seconds.items():
        row(name, f"{taken:.3f}", ratio(seconds["1 rank"], taken), ratio(seconds["2 ranks, d-ogp-allreduce"], taken))


def growth() -> None:
    seconds = on_two_ranks("sparse")
    header("2 M sparse rows of 80 non-zeros", "ns a row at 2^16 features", "at 2^22", "ratio")
    for name in ("1 rank", "2 ranks, ad-ogp"):
        narrow, wide = (seconds[f"{name} {bits}"] for bits in (16, 22))
        row(name, f"{narrow * 500:.0f}", f"{wide * 500:.0f}", ratio(wide, narrow))
    header("peak memory of a rank, CSV", "1 M rows, MB", "10 M rows, MB", "ratio")
    for ranks in (1, 2):
        peaks = []
        for rows in (10**6, 10**6, 10**7):  # the first fills the compile cache
            arguments = (
                "train",
                generated("synthetic", rows),
                "--label",
                "first",
                "-n",
                ranks,
                "--out",
                RUN,
                "--overwrite",
            )
            measure = (
                "import os,sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
            )
            peaks.append(
                int(run(sys.executable, "-c", measure, sys.executable, "-m", "adogp", *arguments).stdout.split()[-1])
                / 1024
            )
        row(f"{ranks} rank{'s' * (ranks > 1)}", f"{peaks[1]:.0f}", f"{peaks[2]:.0f}", ratio(peaks[2], peaks[1]))


def _inside_the_launch(what: str) -> None:
    """One launch times one rank, while the other sleeps, and then both."""
    from adogp.mpi.library import MPI
    from adogp.mpi.world import World

    def sets() -> Any:
        if what == "dense":
            yield "", arrays("synthetic", 20 * 10**6)
        for bits in (16, 22) if what == "sparse" else ():
            yield (
                f" {bits}",
                (sparse_rows(2 * 10**6, 2**bits, 80), np.random.default_rng(0).integers(2, size=2 * 10**6)),
            )

    seconds = {}
    with World() as world:
        for suffix, data in sets():
            world.each(lambda: None)
            seconds[f"1 rank{suffix}"] = world.lead(
                lambda data=data: timed(partial(adogp.train, data, comm=MPI.COMM_SELF), 5)[0]
            )
            for algorithm in ("ad-ogp", "d-ogp-allreduce"):
                seconds[f"2 ranks, {algorithm}{suffix}"] = timed(partial(adogp.train, data, algorithm=algorithm), 5)[0]
        if world.rank == 0:
            print(json.dumps(seconds))


if __name__ == "__main__":
    _inside_the_launch(sys.argv[1])
