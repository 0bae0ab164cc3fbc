"""Everything that decides how a round is scored. Its hash is announced before any answer exists."""

from typing import Annotated, Final, Literal, Self

import pydantic

from meritnet.protocol.records.schema import Since, Stored
from meritnet.protocol.records.signing import canonical_hash

NEWEST_VERSION: Final = 3
PayFor = Literal["skill", "contribution"]


class PrivateRules(Stored):
    epsilon: float
    delta: float
    budget: float  # each label's budget, as the rho of zCDP
    rho: float  # what one round takes from each of its labels
    nodes: int
    sigma: float  # the noise on a statistic of sensitivity 1
    bounds: tuple[float, float] | None = None


class LossRules(Stored):
    epsilon_weight: float
    alpha: float
    beta: float
    max_epsilon: float
    training_rows: int
    metered: bool = False


class Rules(Stored):
    """The fields of the kind are stored beside these."""

    model_config = pydantic.ConfigDict(extra="allow")

    version: Literal[1, 2, 3] = NEWEST_VERSION
    kind: str
    loss: Annotated[str | None, Since(2)] = None  # the hash of the operator's function
    pay_by: dict[str, float]
    pay_for: Annotated[PayFor, Since(2)] = "skill"
    # Only in version 2; see scoring/earlier_pool.
    pool_rows: Annotated[int | None, Since(2)] = None
    skill: bool = True
    smoothing: float = 0.2
    luck_sigmas: float = 3.0
    power: float = 1.0
    top: int | None = None
    max_weight: float | None = None
    reward: int = 1_000_000
    stakes: dict[str, float] | None = None
    # The keys of each member's account that has several.
    accounts: Annotated[list[list[str]] | None, Since(3)] = None
    # Nodes with a standing that are no longer members. They lose it, and are left out of the result.
    removed: Annotated[list[str] | None, Since(2)] = None
    # Nodes that checks had taken off the route when the round opened. They are scored, and not paid.
    suspended: Annotated[list[str] | None, Since(3)] = None
    revisions: Annotated[int, Since(2)] = 0
    discount_duplicates: bool = True
    peer_scored: bool = False  # the task has no labels
    delayed_labels: bool = False
    private: PrivateRules | None = None
    privacy_loss: LossRules | None = None

    @pydantic.model_validator(mode="after")
    def _has_no_later_rule(self) -> Self:
        # Such a rule would be outside the hash, and could be changed after the answers were in.
        for name in self.added_after(self.version):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"version {self.version} of the rules has no {name}")
        if self.pool_rows is not None and self.version != 2:
            raise ValueError(f"version {self.version} of the rules has no pool_rows")
        return self

    @property
    def pays_contribution(self) -> bool:
        return self.pay_for == "contribution"

    def dump(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude=self.added_after(self.version)).encode()

    def digest(self) -> str:
        # A rule that is off is left out too, so that adding an optional rule changes no earlier hash.
        later = self.added_after(self.version)
        return canonical_hash(self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=later))
