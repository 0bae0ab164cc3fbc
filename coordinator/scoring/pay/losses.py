"""What a node's privacy spend takes off its round score."""

import math
from dataclasses import dataclass

from meritnet.coordinator.domain.privacy import Spend
from meritnet.coordinator.domain.rules import LossRules


@dataclass(frozen=True)
class PrivacyLosses:
    """These are fields of a node's line. They are all null for a node that was not scored."""

    epsilon: float | None = None
    delta: float | None = None
    epsilon_loss: float | None = None
    delta_loss: float | None = None


def delta_loss(delta: float, rules: LossRules) -> float:
    """Near 0 while delta is well under 1/n, and near 1 once a whole row may be given away."""
    return float((-math.expm1(-rules.alpha * delta * rules.training_rows)) ** rules.beta)


def privacy_losses(spend: Spend | None, rules: LossRules) -> PrivacyLosses:
    if spend is None:  # declaring nothing costs the most
        return PrivacyLosses(rules.max_epsilon, None, rules.epsilon_weight * rules.max_epsilon, 1.0)
    epsilon, delta = spend.epsilon, spend.delta
    return PrivacyLosses(epsilon, delta, rules.epsilon_weight * epsilon, delta_loss(delta, rules))
