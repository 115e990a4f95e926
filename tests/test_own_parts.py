"""Users' losses and projections, and going on from a saved model, through the API."""

import sys
from types import ModuleType

import numpy as np
import pytest
import scipy.sparse

import adogp

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5000, 3))
Y = X @ [0.1, 0.2, 0.1] + 0.1 * RANDOM.normal(size=5000)
ALONE = {"learners": 1, "regret": False}
LEVEL = 0.5
config = ModuleType("config")
config.inner = ModuleType("config.inner")


@adogp.loss("regression")
def pinball(score, label):
    level = LEVEL + config.inner.SHIFT
    return (level * (label - score), -level) if label > score else ((1 - level) * (score - label), 1 - level)


def simplex(weights, radius):
    low, high = weights.min() - radius, weights.max()
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if np.maximum(weights - middle, 0.0).sum() > radius else (low, middle)
    for j in range(weights.size):
        weights[j] = max(weights[j] - low, 0.0)


def test_a_loss_follows_the_constants_that_it_reads(monkeypatch):
    for level, shift in ((0.1, 0.0), (0.5, 0.0), (0.5, 0.4)):
        monkeypatch.setattr(sys.modules[__name__], "LEVEL", level)
        monkeypatch.setattr(config.inner, "SHIFT", shift, raising=False)
        model = adogp.simulate(X, Y, model=pinball, **ALONE).model
        assert (Y < model.predict(X)).mean() == pytest.approx(level + shift, abs=0.1)


def test_a_projection_sees_only_real_weights():
    run = adogp.simulate(X, np.digitize(Y, [-0.1, 0.1]), projection=simplex, radius=1, intercept=False, **ALONE)
    assert run.model.weights[:, 1:4].sum() == pytest.approx(1, abs=1e-4) == run.model.weights.sum()


def test_a_projection_that_returns_its_result_is_refused():
    with pytest.raises(adogp.AdogpError, match="in place"):
        adogp.simulate(X, Y, projection=lambda weights, radius: np.clip(weights, -radius, radius), radius=1, **ALONE)


def test_going_on_scales_a_column_that_was_empty():
    shifted = X * [1, 5000, 1] + [0, 50_000, 0]
    first = adogp.simulate(shifted * [1, np.nan, 1], Y, **ALONE)
    assert adogp.simulate(shifted, Y, init=first, **ALONE).model.evaluate(shifted, Y)["test_loss"] < 0.011


def test_going_on_with_one_more_sparse_feature():
    first = adogp.simulate(scipy.sparse.csr_array(X[:, :2]), Y, **ALONE)
    second = adogp.simulate(scipy.sparse.csr_array(X), Y, init=first, **ALONE)
    assert second.model.evaluate(scipy.sparse.csr_array(X), Y)["test_loss"] < 0.011


def test_labels_that_came_as_text_go_back_as_text():
    labels = np.where(Y > 0, "01", "02")
    assert (adogp.simulate(X, labels, **ALONE).model.predict(X) == labels).mean() > 0.8
