"""The paper's regret bound (supplement, Appendix E), and the step that is tuned around."""

import math
from typing import NamedTuple

import numpy as np


class Delays(NamedTuple):
    """As measured in a simulation: `D_proc` in updates, `D_msg` and `Γ` in events, over `updates` updates."""

    d_proc: float
    d_msg: float
    gamma: float
    updates: float


def log10_regret_bound(
    delays: Delays, learners: int, graph_diameter: int, set_diameter: float, gradient_bound: float = 1.0
) -> float:
    """`log₁₀ (2 F G √C)`, the bound `m F² / (2η) + 2 η G² C / m` at its best step.

    `C = D_proc + T + (8/α⁵ + 1/α) B T`, `B = (diameter + 1)(D_msg + Γ)` and `α = m^-B`, which underflows.
    """
    b = max(1.0, (graph_diameter + 1) * (delays.d_msg + delays.gamma))
    log_inverse_alpha = b * math.log(learners)
    log_mixing = np.logaddexp(math.log(8) + 5 * log_inverse_alpha, log_inverse_alpha) + math.log(b * delays.updates)
    log_c = np.logaddexp(math.log(delays.d_proc + delays.updates), log_mixing)
    return float(math.log(2 * set_diameter * gradient_bound) + log_c / 2) / math.log(10)


def base_step(d_proc: float, rows: float, learners: int, set_diameter: float, gradient_bound: float = 1.0) -> float:
    """`m F / (2 G √(D_proc + T))`: the theory's step without the mixing term, which would make it zero."""
    return learners * set_diameter / (2 * gradient_bound * math.sqrt(d_proc + rows))
