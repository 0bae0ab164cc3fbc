"""What a node's privacy spend takes off its round score."""

import math
from dataclasses import dataclass

from meritnet.coordinator.domain.rules import LossRules


@dataclass(frozen=True, slots=True)
class Spend:
    epsilon: float = 0.0
    delta: float = 0.0


def delta_loss(delta: float, rules: LossRules) -> float:
    """Near 0 while delta is well under 1/n, and near 1 once a whole row may be given away."""
    return float((-math.expm1(-rules.alpha * delta * rules.training_rows)) ** rules.beta)


def privacy_losses(spend: Spend | None, rules: LossRules) -> dict[str, float | None]:
    """The fields of a node's line. Saying nothing costs the most."""
    epsilon = rules.max_epsilon if spend is None else spend.epsilon
    return {
        "epsilon": epsilon,
        "delta": None if spend is None else spend.delta,
        "epsilon_loss": rules.epsilon_weight * epsilon,
        "delta_loss": 1.0 if spend is None else delta_loss(spend.delta, rules),
    }
