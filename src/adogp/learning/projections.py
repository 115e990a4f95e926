"""Feasible sets. A projection moves a flat array of weights, in place, to the nearest point of its set."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adogp.errors import explained
from adogp.settings import choose


@dataclass(frozen=True)
class Projection:
    """`separable` says that each weight is bounded by itself, so that a sparse row costs only its non-zeros."""

    function: Callable[[np.ndarray, float], Any]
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


def chosen_projection(option: Any, planes: int, width: int, used: tuple[int, int], sparse: bool) -> Projection:
    """For a model whose real slots are the range `used` of `width`."""
    found = choose("projection", option, PROJECTIONS)
    projection = found if isinstance(found, Projection) else Projection(found)
    if projection in PROJECTIONS.values():
        return projection  # these leave the other slots at zero
    probe = np.ones(planes * (used[1] - used[0]))
    with explained(f"cannot use the projection {option if isinstance(option, str) else projection.name}", Exception):
        if (result := projection.function(probe, 1.0)) is not None and result is not probe:
            raise ValueError("it must change the weights in place, as in weights[:] = ..., and return nothing")
    if projection.separable:
        return projection
    runs, scale = (1, planes) if sparse else (planes, 1)
    return Projection(_on_real_slots(projection.function, runs, width * scale, used[0] * scale, used[1] * scale))


def _on_real_slots(function: Any, runs: int, width: int, first: int, last: int) -> Any:
    """`function` sees only the slots from `first` to `last` of each run, and so gives no weight to padding."""
    count = last - first

    def project(weights: np.ndarray, radius: float) -> None:
        for j in range(runs * count):
            weights[j] = weights[j // count * width + first + j % count]
        function(weights[: runs * count], radius)
        for j in range(runs * width - 1, -1, -1):
            slot = j % width - first
            weights[j] = weights[j // width * count + slot] if 0 <= slot < count else 0.0

    return project
