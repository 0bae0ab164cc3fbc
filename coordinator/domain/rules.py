"""Everything that decides how a round is scored. Its hash is announced before any answer exists."""

from typing import Annotated, Literal, Self

import pydantic

from meritnet.protocol.records.schema import Since, Stored, key
from meritnet.protocol.records.signing import canonical_hash
from meritnet.protocol.wire.columns import ClassName

Average = Literal["binary", "macro", "micro", "weighted"]
PayFor = Literal["skill", "contribution"]


class PrivateRules(Stored):
    epsilon: Annotated[float, key("epsilon")]
    delta: Annotated[float, key("delta")]
    budget: Annotated[float, key("budget")]  # each label's budget, as the rho of zCDP
    rho: Annotated[float, key("rho")]  # what one round takes from each of its labels
    nodes: Annotated[int, key("nodes")]
    sigma: Annotated[float, key("sigma")]  # the noise on a statistic of sensitivity 1
    bounds: Annotated[tuple[float, float] | None, key("bounds")] = None


class LossRules(Stored):
    epsilon_weight: Annotated[float, key("epsilon_weight")]
    alpha: Annotated[float, key("alpha")]
    beta: Annotated[float, key("beta")]
    max_epsilon: Annotated[float, key("max_epsilon")]
    training_rows: Annotated[int, key("training_rows")]
    metered: Annotated[bool, key("metered")] = False


class Rules(Stored):
    version: Annotated[Literal[1, 2, 3], key("version")] = 3  # a new round has the newest
    kind: Annotated[str, key("kind")]
    classes: Annotated[list[ClassName] | None, key("classes")] = None
    positive: Annotated[int | None, key("positive")] = None  # an index into `classes`
    average: Annotated[Average, key("average")] = "macro"
    quantiles: Annotated[list[float] | None, key("quantiles"), Since(2)] = None
    outputs: Annotated[list[str] | None, key("outputs"), Since(2)] = None
    separator: Annotated[str | None, key("separator"), Since(2)] = None
    loss: Annotated[str | None, key("loss"), Since(2)] = None  # the hash of the operator's function
    pay_by: Annotated[dict[str, float], key("pay_by")]
    pay_for: Annotated[PayFor, key("pay_for"), Since(2)] = "skill"
    # Set in a round that carries customers' rows. Its checks are judged once this many have gathered.
    pool_rows: Annotated[int | None, key("pool_rows"), Since(2)] = None
    skill: Annotated[bool, key("skill")] = True
    smoothing: Annotated[float, key("smoothing")] = 0.2
    luck_sigmas: Annotated[float, key("luck_sigmas")] = 3.0
    power: Annotated[float, key("power")] = 1.0
    top: Annotated[int | None, key("top")] = None
    max_weight: Annotated[float | None, key("max_weight")] = None
    reward: Annotated[int, key("reward")] = 1_000_000
    stakes: Annotated[dict[str, float] | None, key("stakes")] = None
    # The keys of each member's account that has several.
    accounts: Annotated[list[list[str]] | None, key("accounts"), Since(3)] = None
    # Nodes with a standing that are no longer members. They lose it, and are left out of the result.
    removed: Annotated[list[str] | None, key("removed"), Since(2)] = None
    revisions: Annotated[int, key("revisions"), Since(2)] = 0
    discount_duplicates: Annotated[bool, key("discount_duplicates")] = True
    peer_scored: Annotated[bool, key("peer_scored")] = False  # the task has no labels
    delayed_labels: Annotated[bool, key("delayed_labels")] = False
    private: Annotated[PrivateRules | None, key("private")] = None
    privacy_loss: Annotated[LossRules | None, key("privacy_loss")] = None

    @pydantic.model_validator(mode="after")
    def _has_no_later_rule(self) -> Self:
        # Such a rule would be outside the hash, and could be changed after the answers were in.
        for name in self.added_after(self.version):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"version {self.version} of the rules has no {name}")
        return self

    @property
    def pays_contribution(self) -> bool:
        return self.pay_for == "contribution"

    @property
    def limits_outliers(self) -> bool:
        """In what later rounds are paid by."""
        return self.version >= 3

    def dump(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude=self.added_after(self.version)).encode()

    def digest(self) -> str:
        # A rule that is off is left out too, so that adding an optional rule changes no earlier hash.
        later = self.added_after(self.version)
        return canonical_hash(self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=later))
