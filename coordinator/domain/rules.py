"""Everything that decides how a round is scored. Its hash is announced before any answer exists."""

from typing import Literal

import pydantic

Kind = Literal["classification", "regression"]
Average = Literal["binary", "macro", "micro", "weighted"]
ClassName = bool | int | float | str


class Frozen(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", defer_build=True)


class PrivateRules(Frozen):
    epsilon: float
    delta: float
    budget: float  # the same in zCDP, for each label
    rho: float  # what a round takes from each of its labels
    nodes: int
    sigma: float  # the noise on a statistic of sensitivity 1
    bounds: tuple[float, float] | None = None


class LossRules(Frozen):
    epsilon_weight: float
    alpha: float
    beta: float
    max_epsilon: float
    training_rows: int
    metered: bool = False


class Rules(Frozen):
    version: Literal[1] = 1  # of the formulas in this package
    kind: Kind
    classes: list[ClassName] | None = None
    positive: int | None = None  # an index into `classes`
    average: Average = "macro"
    pay_by: dict[str, float]
    skill: bool = True
    smoothing: float = 0.2
    luck_sigmas: float = 3.0
    power: float = 1.0
    top: int | None = None
    max_weight: float | None = None
    reward: int = 1_000_000
    stakes: dict[str, float] | None = None
    discount_duplicates: bool = True
    peer_scored: bool = False  # there are no labels
    delayed_labels: bool = False
    private: PrivateRules | None = None
    privacy_loss: LossRules | None = None
