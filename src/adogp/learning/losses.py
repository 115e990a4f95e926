"""Losses. Each takes a row's scores and label, writes d loss / d score to `slopes`, and returns

- the loss;
- whether the predicted class is right;
- a stiffness near `1 / (2 loss)`, by which adaptive steps are kept from overshooting (see `steps`).
"""

import math
from collections.abc import Callable

import numpy as np

Loss = Callable[[np.ndarray, float, np.ndarray, int], tuple[float, bool, float]]

# Beyond this gap between scores, the squares of slopes would be denormal, and slow, in single precision.
_WIDEST_GAP = 36.0


def logistic_loss(scores: np.ndarray, label: float, slopes: np.ndarray, outputs: int) -> tuple[float, bool, float]:
    """`log(1 + exp(-l z))` with `l = ±1` (supplement, C.2)."""
    sign = 2.0 * label - 1.0
    margin = sign * scores[0]
    bounded = _WIDEST_GAP if margin > _WIDEST_GAP else -_WIDEST_GAP if margin < -_WIDEST_GAP else margin
    odds = math.exp(bounded)
    slopes[0] = -sign / (1.0 + odds)
    loss = math.log(1.0 + 1.0 / odds) + (bounded - margin if margin < 0.0 else 0.0)
    # The stiffness is the softmax's, in terms of the odds. It spares the update a wait for the logarithm.
    return loss, (scores[0] > 0.0) == (sign > 0.0), 0.25 * odds + 0.1


def softmax_loss(scores: np.ndarray, label: float, slopes: np.ndarray, outputs: int) -> tuple[float, bool, float]:
    """`log Σ_h exp(z_h - z_l)` (supplement, C.3)."""
    truth, best, top = int(label), 0, scores[0]
    for h in range(1, outputs):
        best, top = (h, scores[h]) if scores[h] > top else (best, top)
    mass = 0.0
    for h in range(outputs):
        slopes[h] = math.exp(-_WIDEST_GAP if scores[h] - top < -_WIDEST_GAP else scores[h] - top)
        mass += slopes[h]
    inverse = 1.0 / mass
    for h in range(outputs):
        slopes[h] *= inverse
    slopes[truth] -= 1.0
    return math.log(mass) + (top - scores[truth]), best == truth, 0.25 / (1e-15 - slopes[truth]) - 0.15


def squared_loss(scores: np.ndarray, label: float, slopes: np.ndarray, outputs: int) -> tuple[float, bool, float]:
    """`(z - l)²`."""
    residual = scores[0] - label
    slopes[0] = 2.0 * residual
    return residual * residual, False, 0.5 / (residual * residual + 1e-30)


def scalar_loss(function: Callable[[float, float], tuple[float, float]], binary: bool) -> Loss:
    """A loss from a user's `function(score, label) -> (loss, slope)`. Two classes come to it as -1 and 1."""

    def loss(scores: np.ndarray, label: float, slopes: np.ndarray, outputs: int) -> tuple[float, bool, float]:
        value, slope = function(scores[0], 2.0 * label - 1.0 if binary else label)
        slopes[0] = slope
        return float(value), binary and (scores[0] > 0.0) == (label > 0.0), 0.5 / (abs(value) + 1e-30)

    return loss
