import numpy as np
import pytest
from scipy.optimize import minimize

from adogp.compiled.linking import link
from adogp.evaluation.best import best_fixed_model
from adogp.learning.projections import PROJECTIONS
from solo import as_rows, learner_for, problem

NORMS = {"l2": 2, "l1": 1, "box": np.inf}


@pytest.mark.parametrize("name", PROJECTIONS)
def test_the_result_is_the_nearest_feasible_point(name):
    random, project = np.random.default_rng(0), link(PROJECTIONS[name].function)
    for _ in range(200):
        point, radius = random.normal(size=random.integers(1, 30)) * 10 ** random.uniform(-1, 1), random.uniform(0.1, 3)
        project(nearest := point.copy(), radius)
        assert np.linalg.norm(nearest, NORMS[name]) <= radius * (1 + 1e-12)
        others = random.normal(size=(50, len(point))) ** 3
        others *= radius / np.linalg.norm(others, NORMS[name], axis=1, keepdims=True)
        assert ((others - nearest) @ (point - nearest) <= 1e-9).all()


@pytest.mark.parametrize("name", PROJECTIONS)
@pytest.mark.parametrize("sparse", [False, True])
def test_adaptive_steps_reach_the_constrained_optimum_with_rare_and_common_features(name, sparse):
    random = np.random.default_rng(0)
    features = (random.random((200_000, 16)) < np.geomspace(1, 0.02, 16)) * random.choice([-1.0, 1.0], (200_000, 16))
    features[:, 0] = 1
    rows = as_rows(features, random.logistic(size=200_000) < 2 * features[:, 1:].sum(axis=1), sparse)
    learner = learner_for("logistic", sparse, width=16, projection=name, radius=1.0, step=0.15)
    learner.learn(rows, 0, rows.size)
    best = best_fixed_model(learner.recipe, lambda: [rows], np.zeros((1, 16)), 5)
    assert np.linalg.norm(learner.model[0], NORMS[name]) <= 1 + 1e-9
    assert np.linalg.norm(learner.model - best.weights) < 0.06


def test_the_best_fixed_model_is_scipys_within_its_gap():
    features, labels = problem("logistic")
    recipe, signs = learner_for("logistic", False, radius=1.0).recipe, 2 * labels - 1
    best = best_fixed_model(recipe, lambda: as_rows(features, labels, False).split(64), np.zeros((1, 32)), 5)
    found = minimize(
        lambda w: np.logaddexp(0, -signs * (features @ w)).mean(),
        np.zeros(32),
        constraints={"type": "ineq", "fun": lambda w: 1 - w @ w},
        tol=1e-12,
    )
    assert best.gap < 0.01 / 300 and best.loss - best.gap - 1e-9 <= found.fun <= best.loss + 1e-9
