"""What is fixed about a round, in the forms in which it is hashed and stored."""

from dataclasses import dataclass

from meritnet.coordinator.domain.rules import Frozen, Rules
from meritnet.coordinator.ledger.rounds import dump_keys, load_keys
from meritnet.coordinator.scoring.evaluation import Truth
from meritnet.coordinator.scoring.samples import Trace
from meritnet.protocol import limits
from meritnet.protocol.records.signing import canonical_hash
from meritnet.protocol.wire.columns import Column, decode_column, encode_column
from meritnet.protocol.wire.encoding import Wire, pack, unpack


def rules_hash(rules: Rules) -> str:
    # A rule that is off is left out, so that adding an optional rule changes no earlier hash.
    return canonical_hash(rules.model_dump(mode="json", exclude_none=True))


class _PackedSecret(Wire):
    salt: bytes
    keys: bytes
    labels: Column
    baseline: Column | None = None


@dataclass(frozen=True)
class Secret:
    """The coordinator's side of a round. Only its hash is announced; the salt keeps that from being tried."""

    salt: bytes
    truth: Truth

    def dump(self) -> bytes:
        truth = self.truth
        baseline = None if truth.baseline is None else encode_column(truth.baseline)
        return pack(
            _PackedSecret(
                salt=self.salt,
                keys=dump_keys(truth.row_keys),
                labels=encode_column(truth.labels),
                baseline=baseline,
            ).fields()
        )

    @classmethod
    def load(cls, content: bytes) -> "Secret":
        packed = _PackedSecret.parse(unpack(content))
        baseline = None if packed.baseline is None else decode_column(packed.baseline)
        return cls(packed.salt, Truth(decode_column(packed.labels), load_keys(packed.keys), baseline))


class Opening(Frozen):
    """What else was fixed when a round opened. It is kept until the round settles."""

    deadline: float
    close_early: bool
    expected: list[str]
    served: dict[str, str]  # the names of the nodes that were live
    epsilon_spent: float
    meter_account: str | None
    ids: list[str]  # of its rows, if it has work or awaits labels
    work: list[int]  # the rows whose consensus is wanted
    asks_again: bool
    delivers: bool
    awaits_labels: bool
    labels_timeout: float | None


class _PackedTrace(Wire):
    keys: bytes
    nodes: list[str]
    answers: Column
    baseline_losses: Column


def dump_trace(trace: Trace) -> bytes:
    answers, losses = encode_column(trace.answers), encode_column(trace.baseline_losses)
    return pack(
        _PackedTrace(
            keys=dump_keys(trace.keys), nodes=trace.nodes, answers=answers, baseline_losses=losses
        ).fields()
    )


def load_trace(content: bytes) -> Trace:
    packed = _PackedTrace.parse(unpack(content, 2 * limits.MAX_NODES))
    return Trace(
        load_keys(packed.keys),
        packed.nodes,
        decode_column(packed.answers),
        decode_column(packed.baseline_losses),
    )
