"""Delay models. Each draws `size` delays whose mean is 1."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adogp.errors import AdogpError, explained
from adogp.settings import choose, flag, split_commas

Delays = Callable[[np.random.Generator, int], np.ndarray]

DELAYS: dict[str, Delays] = {
    "exponential": lambda random, size: random.exponential(size=size),
    "constant": lambda random, size: np.ones(size),
    "uniform": lambda random, size: random.uniform(0.5, 1.5, size),
    "lognormal": lambda random, size: random.lognormal(-0.5, 1.0, size),
    "pareto": lambda random, size: (1 + random.pareto(2.5, size)) * 0.6,
}


def chosen_delays(name: str, option: Any) -> Delays:
    model = choose(name, option, DELAYS)

    def draw(random: np.random.Generator, size: int) -> np.ndarray:
        with explained(f"{flag(name)}: cannot draw delays with function(random, size)", TypeError, ValueError):
            delays = np.asarray(model(random, size), np.float64)
        if delays.shape != (size,) or not (np.isfinite(delays) & (delays >= 0)).all():
            raise AdogpError(f"{flag(name)}: a delay model must return `size` finite delays of 0 or more.")
        return delays

    return draw


def rank_and_numbers(name: str, text: str, form: str, learners: int) -> tuple[int, list[float]]:
    """Read an option such as RANK:FACTOR."""
    try:
        rank, *rest = text.split(":")
        numbers = [float(number) for number in rest]
        if len(rest) == form.count(":") and 0 <= int(rank) < learners and all(0 <= n < math.inf for n in numbers):
            return int(rank), numbers
    except ValueError:
        pass
    raise AdogpError(f"{flag(name)} must be the text {form}, with a rank from 0 to {learners - 1}; found {text!r}.")


def slowness(learners: int, stragglers: Sequence[str], speeds: tuple[str, ...] = ()) -> np.ndarray:
    """The factor on each learner's delays."""
    try:
        given = np.array(split_commas(speeds) or ["1"], float)
    except ValueError:
        given = np.zeros(1)
    if not (np.isfinite(given) & (given > 0)).all():
        raise AdogpError(f"--speeds must be positive numbers; found {','.join(speeds)!r}.")
    factors = 1 / np.resize(given, learners)
    for text in split_commas(tuple(stragglers)):
        rank, (factor,) = rank_and_numbers("straggler", text, "RANK:FACTOR", learners)
        if not factor:
            raise AdogpError(f"--straggler needs a factor above 0; found {text!r}.")
        factors[rank] *= factor
    return factors
