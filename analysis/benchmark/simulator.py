"""The simulator's results and its speed. Delays are exponential, with Dp = Dm = 1."""

from functools import partial

import numpy as np

import adogp
from adogp.data.generate import arrays
from analysis.benchmark.harness import WORK, command, generated, header, one_core, ratio, row, timed

CONSTANT = {"radius": 5, "step_rule": "constant"}


def tuned(data: tuple, **options: object) -> dict:
    step = adogp.tune(data, **CONSTANT, **options)["step"]
    return adogp.simulate(data, step=step, seed=1, **CONSTANT, **options).summary


def claims() -> None:
    data = arrays("synthetic", 500_000)
    header(
        "64 learners, 500,000 rows, tuned constant steps",
        "simulated time",
        "speed-up over `d-ogp`",
        "reference loss",
        "over `d-ogp`'s",
    )
    runs = {name: tuned(data, algorithm=name) for name in ("d-ogp", "d-ogp-allreduce", "ad-ogp-eager", "ad-ogp")}
    for name, summary in runs.items():
        time, loss, base = summary["simulated_time"], summary["reference_loss"], runs["d-ogp"]
        row(
            f"`{name}`",
            f"{time:,.0f}",
            ratio(base["simulated_time"], time),
            loss,
            f"{loss / base['reference_loss'] - 1:+.2%}",
        )
    header("the same rows, default steps", "progressive loss", "over one learner's", "reference loss with `--skew 0.1`")
    single = adogp.simulate(data, learners=1, regret=False).summary["progressive_loss"]
    row("one learner", single, "", "")
    for name in ("ad-ogp", "local"):
        plain, skewed = (adogp.simulate(data, algorithm=name, skew=skew, regret=False).summary for skew in (None, 0.1))
        row(
            f"64, `{name}`",
            plain["progressive_loss"],
            f"{plain['progressive_loss'] / single - 1:+.2%}",
            skewed["reference_loss"],
        )
    _regret()
    _speed(data)


def _regret() -> None:
    horizons = [10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6]
    regrets = [tuned(arrays("synthetic", rows))["regret"] for rows in horizons]
    header("rows", *(f"{rows:,}" for rows in horizons), "log-log slope")
    row(
        "regret",
        *(f"{regret:,.0f}" for regret in regrets),
        f"**{np.polyfit(np.log(horizons), np.log(regrets), 1)[0]:.2f}**",
    )


def _speed(data: tuple) -> None:
    from river.linear_model import LogisticRegression

    examples = [(dict(enumerate(x)), bool(y)) for x, y in zip(data[0][:20_000].tolist(), data[1], strict=False)]

    def river() -> None:
        model = LogisticRegression()
        for features, label in examples:
            model.predict_proba_one(features)
            model.learn_one(features, label)

    with one_core():
        theirs = len(examples) / timed(river)[0]
        ours = {m: len(data[1]) / timed(partial(adogp.simulate, data, learners=m, regret=False))[0] for m in (64, 1024)}
    header("speed", "M rows/s", "over River's", "time over 64 learners'", "whole command, s", "over 64 learners'")
    row("River, alone", f"{theirs / 1e6:.3f}", "", "", "", "")
    arguments = "simulate", generated("synthetic", 500_000), "--out", WORK / "simulated", "--overwrite"
    whole = {m: timed(partial(command, *arguments, "--learners", m), 2)[0] for m in ours}
    for m, speed in ours.items():
        row(
            f"{m:,} learners",
            f"{speed / 1e6:.2f}",
            ratio(speed, theirs),
            ratio(ours[64], speed),
            f"{whole[m]:.2f}",
            ratio(whole[m], whole[64]),
        )
