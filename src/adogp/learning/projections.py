"""Feasible sets. A projection moves a flat array of weights, in place, to the nearest point of its set."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adogp.settings import choose


@dataclass(frozen=True)
class Projection:
    """`separable` says that each weight is bounded by itself, so that a sparse row costs only its non-zeros."""

    function: Callable[[np.ndarray, float], None]
    separable: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__


def squared_norm(weights: np.ndarray) -> float:
    squares = 0.0
    for j in range(weights.size):
        squares += 1.0 * weights[j] * weights[j]
    return squares


def l2_shrinkage(squares: float, radius: float) -> float:
    """The factor that brings a point of this squared norm into the ball."""
    return radius / math.sqrt(squares) if squares > radius * radius else 1.0


def project_l2(weights: np.ndarray, radius: float) -> None:
    factor = l2_shrinkage(squared_norm(weights), radius)
    if factor < 1.0:
        for j in range(weights.size):
            weights[j] *= factor


def project_box(weights: np.ndarray, radius: float) -> None:
    for j in range(weights.size):
        weights[j] = radius if weights[j] > radius else -radius if weights[j] < -radius else weights[j]


def project_l1(weights: np.ndarray, radius: float) -> None:
    """Soft thresholding, at the level that Michelot's iteration finds without sorting."""
    level = 0.0
    while True:
        mass, count = 0.0, 0
        for j in range(weights.size):
            if abs(weights[j]) > level:
                mass += abs(weights[j])
                count += 1
        if count == 0 or not (mass - radius) / count > level:
            break
        level = (mass - radius) / count
    if level > 0.0:
        for j in range(weights.size):
            weights[j] = math.copysign(max(abs(weights[j]) - level, 0.0), weights[j])


PROJECTIONS = {
    "l2": Projection(project_l2),
    "l1": Projection(project_l1),
    "box": Projection(project_box, separable=True),
}


def chosen_projection(option: Any) -> Projection:
    found = choose("projection", option, PROJECTIONS)
    return found if isinstance(found, Projection) else Projection(found)
