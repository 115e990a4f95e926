"""Loss with default settings."""

import numpy as np

from analysis.benchmark.harness import PUBLIC, generated, header, ratio, row, train

# The last number is Vowpal Wabbit 9.11's progressive log loss, unshuffled, with `--loss_function logistic`.
# It got categories as indicator features, and `--oaa --probabilities` where there are more than two classes.
SETS = {
    "HIGGS, 10,000 rows": ("higgs/higgs_train_10k.csv", "first", 0.6794),
    "Poker Hand": ("poker/poker-hand-training-true.data", "last", 0.9959),
    "Adult": ("adult/adult-train.csv", "last", 0.3491),
    "Elec2": ("elec2/elec.csv", "last", 0.5535),
    "a9a": ("a9a/a9a", "first", 0.3322),
    "Mushroom": ("agaricus/agaricus.txt.train", "first", 0.0455),
    "Satimage": ("satimage/satimage.scale.training", "first", 0.5226),
}


def least_share(summary: dict) -> float:
    return min(summary["examples_per_learner"]) * summary["learners"] / summary["examples"]


def real_sets() -> None:
    if not PUBLIC.is_dir():
        print(f"Skipped: the public sets are not in {PUBLIC}. See data/README.md.")
        return
    header("set", "Vowpal Wabbit", "1 rank", "ratio", "8 ranks, median of 3", "ratio", "least share of an equal one")
    ratios = []
    for name, (path, label, reference) in SETS.items():
        one = train(PUBLIC / path, "--label", label)["progressive_loss"]
        runs = [train(PUBLIC / path, "--label", label, "-n", 8) for _ in range(3)]
        eight = float(np.median([summary["progressive_loss"] for summary in runs]))
        ratios.append((one / reference, eight / reference))
        row(
            name,
            reference,
            one,
            f"{one / reference:.3f}",
            eight,
            f"{eight / reference:.3f}",
            f"{min(map(least_share, runs)):.2f}",
        )
    means = np.exp(np.log(ratios).mean(axis=0))
    row("geometric mean", "", "", f"**{means[0]:.3f}**", "", f"**{means[1]:.3f}**", "")
    header("set", "model", "ranks", "test loss", "least share of an equal one")
    higgs = PUBLIC / "higgs/higgs_train_10k.csv", PUBLIC / "higgs/higgs_test_5k.csv"
    a9a = PUBLIC / "a9a/a9a", PUBLIC / "a9a/a9a.t"
    for name, (data, test), model, ranks in [
        *(("HIGGS", higgs, "logistic", ranks) for ranks in (1, 4)),
        ("HIGGS", higgs, "fm", 1),
        *(("a9a", a9a, "logistic", ranks) for ranks in (1, 8)),
    ]:
        summary = train(data, "--label", "first", "--test", test, "--model", model, "-n", ranks)
        row(name, model, ranks, summary["test_loss"], f"{least_share(summary):.2f}")


def many_learners() -> None:
    header("1 M generated rows", "progressive loss", "over one rank's", "test loss", "over one rank's")
    data = generated("synthetic", 10**6), "--test", generated("synthetic", 10**5, seed=1)
    one = train(*data)
    for name, summary in [
        ("1 rank", one),
        ("8 ranks", train(*data, "-n", 8)),
        ("8 ranks, `local`", train(*data, "-n", 8, "--algorithm", "local")),
    ]:
        losses = [(summary[key], f"{summary[key] / one[key] - 1:+.2%}") for key in ("progressive_loss", "test_loss")]
        row(name, *losses[0], *losses[1])
    header("200,000 rows labelled by products of features", "test loss", "over logistic")
    data = generated("products", 200_000), "--test", generated("products", 20_000, seed=1)
    losses = {model: train(*data, "--model", model)["test_loss"] for model in ("logistic", "fm")}
    for model, loss in losses.items():
        row(model, loss, ratio(loss, losses["logistic"]))
