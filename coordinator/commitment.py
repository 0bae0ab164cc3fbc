"""What a round's announcement commits to, in the form that is hashed."""

from dataclasses import dataclass

from meritnet.coordinator.ledger.rounds import dump_keys, load_keys
from meritnet.coordinator.scoring.luck import Keys
from meritnet.coordinator.scoring.marking import Truth
from meritnet.coordinator.scoring.rules import Frozen, Rules
from meritnet.protocol.columns import Column, decode_column, encode_column
from meritnet.protocol.encoding import Wire, pack, unpack
from meritnet.protocol.records import canonical_hash


def rules_hash(rules: Rules) -> str:
    # A rule that is off is left out, so that adding an optional rule changes no earlier hash.
    return canonical_hash(rules.model_dump(mode="json", exclude_none=True))


class _Packed(Wire):
    salt: bytes
    keys: bytes
    labels: Column


@dataclass(frozen=True)
class Secret:
    """The coordinator's side of a round. Only its hash is announced; the salt keeps that from being tried."""

    salt: bytes
    keys: Keys
    truth: Truth

    def dump(self) -> bytes:
        return pack(
            _Packed(
                salt=self.salt, keys=dump_keys(self.keys), labels=encode_column(self.truth.labels)
            ).fields()
        )

    @classmethod
    def load(cls, content: bytes) -> "Secret":
        packed = _Packed.parse(unpack(content))
        return cls(packed.salt, load_keys(packed.keys), Truth(decode_column(packed.labels)))


class Opening(Frozen):
    """What else was fixed when a round opened. It is kept until the round settles."""

    deadline: float
    close_early: bool
    expected: list[str]
    served: dict[str, str]  # the names of the nodes that were live
    epsilon_spent: float = 0.0
    meter_account: str | None = None
