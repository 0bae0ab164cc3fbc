"""The keys of a configuration file, with their defaults and ranges."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Optional, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    create_model,
    model_validator,
)

from meritnet.coordinator.config.values import (
    Bounds,
    Columns,
    DateTime,
    Location,
    Name,
    Positive,
    Seconds,
    Share,
    TableSource,
    Word,
    anyone_or_table,
    as_list,
    beside_the_file,
    database_url,
    function_beside_the_file,
    known_kind,
    row_count,
)
from meritnet.coordinator.domain.rules import PayFor
from meritnet.coordinator.ledger import LedgerLocation, locate
from meritnet.coordinator.scoring.kinds import KINDS, SETTING_TYPES
from meritnet.coordinator.scoring.kinds.base import KindSettings
from meritnet.coordinator.scoring.kinds.inference import stated_kind
from meritnet.coordinator.scoring.kinds.parts.class_names import Classes
from meritnet.protocol import limits
from meritnet.protocol.text import listed, share_a_name
from meritnet.tables.class_folders import LABEL, is_class_folder
from meritnet.tables.source import Source


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class PrivateScores(Section):
    epsilon: Annotated[float, Field(ge=0.001, le=10_000)]
    delta: Annotated[float, Field(ge=1e-30, le=0.1)] = 1e-6
    rounds: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    nodes: Annotated[int, Field(ge=1, le=limits.MAX_NODES)] = 50
    bounds: Bounds | None = None


class PrivacyLoss(Section):
    epsilon_weight: Annotated[float, Field(ge=0, le=1000)] = 0.01
    alpha: Annotated[float, Field(gt=0, le=1e6)] = 5
    beta: Annotated[float, Field(gt=0, le=1e6)] = 100
    max_epsilon: Annotated[float, Field(gt=0, le=10_000)] = 10
    training_rows: Positive | None = None
    training_file: TableSource | None = None
    bounds: dict[str, Bounds] = {}
    categories: dict[str, Annotated[Classes, Field(min_length=2)]] = {}
    max_delta: Annotated[float, Field(ge=0, le=0.1)] = 0.001
    table_epsilon: Annotated[float, Field(gt=0, le=1e6)] = 100
    table_delta: Annotated[float, Field(ge=0, le=0.1)] = 0.001

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if (self.training_rows is None) == (self.training_file is None):
            raise ValueError(
                "give either `training_rows`, for declared spends, or `training_file`, to meter them"
            )
        if bool(self.bounds or self.categories) != (self.training_file is not None):
            raise ValueError(
                "a `training_file` goes with `bounds` or `categories` for the columns that may be queried"
            )
        if both := self.bounds.keys() & self.categories.keys():
            raise ValueError(f"the column {min(both)} has both bounds and categories")
        if len(self.bounds) + len(self.categories) > limits.MAX_MESSAGE_ITEMS:
            raise ValueError(f"at most {limits.MAX_MESSAGE_ITEMS} columns can be queried")
        return self


class _FirstKeys(Section):
    name: Name
    data: TableSource
    label: Columns = []
    description: Annotated[str, Field(max_length=2000)] | None = None
    id: Word | None = None
    share_ids: bool = False
    drop: list[Word] = []
    contains_label: Annotated[list[Word], BeforeValidator(as_list)] = []
    kind: Annotated[str, AfterValidator(known_kind)] | None = None


# The settings that the kinds declare. Each is optional here, and a kind refuses those that it does not have.
_KIND_KEYS: dict[str, Any] = {key: (Optional[accepts], None) for key, accepts in SETTING_TYPES.items()}  # noqa: UP045
if TYPE_CHECKING:
    _KindKeys = _FirstKeys
else:
    _KindKeys = create_model("KindKeys", __base__=_FirstKeys, **_KIND_KEYS)


class TaskConfig(_KindKeys):
    loss: Annotated[str, BeforeValidator(function_beside_the_file)] | None = None

    files: Annotated[list[Word], BeforeValidator(as_list)] = []
    text: list[Word] = []
    missing: list[Word] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None

    keep_repeats: bool = False
    removed_rows: Annotated[int, Field(ge=0)] = 0
    public_data: TableSource | None = None
    rows: Annotated[int | Literal["all"], BeforeValidator(row_count)] = 500
    reuse: bool = False
    interval: Seconds = 60
    deadline: Annotated[Seconds, Field(gt=0)] = 30
    close_early: bool = True
    min_nodes: Annotated[int, Field(ge=0, le=limits.MAX_NODES)] = 1
    max_rounds: Positive | None = None
    opens_at: DateTime | None = None
    closes_at: DateTime | None = None
    revisions: Annotated[int, Field(ge=0, le=limits.MAX_REVISIONS)] = 0

    reward: Annotated[int, Field(ge=0, lt=2**53)] = 1_000_000
    pay_by: dict[str, Annotated[float, Field(ge=0, le=1e9)]] | None = None
    pay_for: PayFor = "skill"
    skill: bool = True
    smoothing: Share = 0.2
    luck_sigmas: Annotated[float, Field(ge=0, le=100)] = 3
    power: Annotated[float, Field(ge=0, le=100)] = 1
    top: Positive | None = None
    max_weight: Share | None = None

    discount_duplicates: bool = True
    consensus_file: Location | None = None
    labels_file: TableSource | None = None
    labels_timeout: Seconds | None = None
    settle_after: Seconds = 0
    time: Word | None = None
    known_at: Word | None = None
    baseline: Columns = []

    customers: Annotated[Source | Literal["anyone"], PlainValidator(anyone_or_table)] | None = None
    rows_per_day: Positive = 100_000
    check_share: Annotated[float, Field(ge=0, lt=1)] = 0.02
    checks_per_day: Annotated[int, Field(ge=0, le=limits.MAX_ROUND_ROWS)] = 500
    budget_per_row: Annotated[float, Field(ge=0, le=limits.MAX_PRICE_UNITS)] = 0

    private_scores: PrivateScores | None = None
    privacy_loss: PrivacyLoss | None = None

    @model_validator(mode="before")
    @classmethod
    def _label_of_class_folder(cls, keys: Any, info: ValidationInfo) -> Any:
        data = keys.get("data") if isinstance(keys, dict) and "label" not in keys else None
        is_path = isinstance(data, str | Path) and "\0" not in str(data)
        if is_path and is_class_folder(beside_the_file(data or ".", info)):
            return keys | {"label": LABEL}
        return keys

    @property
    def reuses_rows(self) -> bool:
        return self.reuse or bool(self.private_scores and self.private_scores.rounds > 1)

    @property
    def runs_to_closing(self) -> bool:
        """Whether a round stays open until `closes_at`, with no deadline of its own."""
        return self.closes_at is not None and not self.close_early and "deadline" not in self.model_fields_set

    @property
    def mixes_work(self) -> bool:
        """Whether rows without a label are asked, and asked again until they are agreed on."""
        return (self.consensus_file is not None or not self.label) and not (self.labels_file or self.time)

    @property
    def sends_checks(self) -> bool:
        """With `time` or rows = "all", each labelled row belongs to a certain round."""
        return bool(self.check_share and self.checks_per_day and not self.time and self.rows != "all")

    @property
    def kind_settings(self) -> KindSettings:
        keys = self.model_dump(include={*SETTING_TYPES}, exclude_none=True)
        return KindSettings(self.name, keys, self.label if len(self.label) > 1 else None)

    @property
    def _kind_keys(self) -> set[str]:
        has_bounds = bool(self.private_scores and self.private_scores.bounds)
        return {*self.kind_settings.keys, *["bounds"] * has_bounds}

    @property
    def stated_kind(self) -> str | None:
        """The kind, if the configuration alone says."""
        return stated_kind(self.kind, self._kind_keys, len(self.label) > 1)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.share_ids and self.id is None:
            raise ValueError("share_ids needs `id`, the column to share")
        if self.labels_file and not (self.id and self.label):
            raise ValueError("labels_file needs `id` and `label`, the two columns that it has")
        if self.labels_timeout is not None and not self.labels_file:
            raise ValueError("labels_timeout needs `labels_file`")
        if self.settle_after and not self.labels_file:
            raise ValueError("settle_after needs `labels_file`, since only the labels there can be revised")
        if self.known_at and not (self.time and self.label):
            raise ValueError("known_at needs `time` and `label`, since it says when each label is known")
        if self.reuse and (self.labels_file or self.time or not self.label):
            raise ValueError("`reuse` cannot go with `time`, `labels_file`, or a task without labels")
        if len(self.baseline) > 1 and len(self.baseline) != len(self.label):
            raise ValueError("`baseline` must be one column, or one for each column of `label`")
        if share_a_name(self.baseline, self.label or self.baseline):
            raise ValueError(
                "`baseline` is a naive prediction of the `label`, so there must be one, in another column"
            )
        inputs = (path.resolve() for path in (self.data, self.labels_file) if path)
        if self.consensus_file and self.consensus_file.resolve() in inputs:
            raise ValueError("consensus_file must be a file of its own")
        if self.opens_at and self.closes_at and self.opens_at >= self.closes_at:
            raise ValueError("`closes_at` must be after `opens_at`")
        if self.revisions and self.close_early:
            raise ValueError(
                "`revisions` needs close_early = false, or a round would close at the first answers"
            )
        if self.public_data and not self.label:
            raise ValueError("public_data needs `label`, the column that nodes are to learn")
        if self.private_scores:
            self._check_private_scores(self.private_scores)
        if self.pay_for == "contribution":
            self._refuse_with('pay_for = "contribution"', _NO_CONTRIBUTION)
        if self.customers:
            self._refuse_with("`customers`", _NO_CUSTOMERS)
        if self.budget_per_row and self.customers in (None, "anyone"):
            raise ValueError(
                "`budget_per_row` needs a table of `customers`, whom you can bill. "
                "If anyone may ask, a node's owner could ask only to earn fees"
            )
        return self

    def _refuse_with(self, what: str, conflicts: dict[str, str]) -> None:
        has = {
            "private scores": self.private_scores,
            "a task without a `label`": not self.label,
            "`loss`": self.loss,
            "`baseline`": self.baseline,
            "`privacy_loss`": self.privacy_loss,
            "skill = false": not self.skill,
        }
        for other, reason in conflicts.items():
            if has[other]:
                raise ValueError(f"{what} cannot go with {other}, since {reason}")

    def _check_private_scores(self, private: PrivateScores) -> None:
        for key in ("consensus_file", "labels_file", "time", "baseline", "loss", "transform"):
            if getattr(self, key):
                raise ValueError(f"`{key}` cannot go with private scores, whose guarantee does not cover it")
        if not self.label:
            raise ValueError("private scores need a `label` to keep private")
        needs = {name: kind.noise_model.public_setting for name, kind in KINDS.items() if kind.noise_model}
        if len(self.label) > 1 or self.stated_kind not in (*needs, None):
            what = "several labels" if len(self.label) > 1 else f"the kind {self.stated_kind}"
            reason = "no bound is set on what one label can change in the metrics"
            raise ValueError(
                f"private scores do not cover {what}, where {reason}; they cover {listed(needs)}"
            )
        if self._kind_keys & {*needs.values()} != {needs.get(self.stated_kind or "")}:
            choices = ", or ".join(f"`{key}` for a {name}" for name, key in needs.items())
            raise ValueError(
                f"private scores need the task's {choices}: taking them from the labels would leak"
            )
        if private.rounds > 1 and "reuse" in self.model_fields_set and not self.reuse:
            raise ValueError("private_scores.rounds plans for rows to be asked again, but `reuse` is false")


# What these two settings cannot go with, and why.
_NO_CONTRIBUTION = {
    "private scores": "weights that are fitted to the labels would reveal them",
    "a task without a `label`": "nothing shows what improves the joint answer",
    "`loss`": "contribution is measured by squared error, and not by that loss",
    "`baseline`": "it would pay a node for repeating the baseline",
    "skill = false": "guessers would count among the nodes with merit",
    "`privacy_loss`": "a node's privacy losses would not lower its share",
}
_NO_CUSTOMERS = {
    "private scores": "the joint answer would reveal what the labels show",
    "a task without a `label`": "only labels show which nodes to ask",
}


class Config(Section):
    network: Name = "default"
    broker: str | list[str] = Field(default="local", repr=False)
    ca_file: Location | None = None
    cert_file: Location | None = None
    key_file: Location | None = None
    max_packet: Annotated[int, Field(ge=limits.MIN_PACKET_BYTES, le=limits.MAX_PACKET_BYTES)] = (
        limits.DEFAULT_PACKET_BYTES
    )
    state: Location = Field(default="state", validate_default=True)
    ledger: Annotated[str, AfterValidator(database_url)] | None = Field(default=None, repr=False)
    web: str | None = None
    keep_answers: Seconds = 30 * 86_400
    members: Annotated[Source | Literal["anyone"], PlainValidator(anyone_or_table)] | None = None
    task: Annotated[list[TaskConfig], Field(min_length=1, max_length=limits.MAX_TASKS)]

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [task.name for task in self.task]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two tasks are named {name}; give each its own name")
        files = [task.consensus_file.resolve() for task in self.task if task.consensus_file]
        if len(set(files)) < len(files):
            raise ValueError("two tasks have the same consensus_file; give each its own")
        return self

    @property
    def members_table(self) -> Source | None:
        return None if isinstance(self.members, str) else self.members

    @property
    def party_files(self) -> list[Path]:
        """The tables of members and customers."""
        tables = [self.members, *(task.customers for task in self.task)]
        return [one for one in tables if isinstance(one, Path)]

    @property
    def key_path(self) -> Path:
        return self.state / "coordinator.key"

    @property
    def ledger_location(self) -> LedgerLocation:
        return locate(self.ledger or str(self.state))
