"""Who is let in, and how often. Members and nodes that are earning have reserved places."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.network.rates import RateLimit
from meritnet.coordinator.network.roster import Roster
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.topics import role_of
from meritnet.protocol.wire.envelope import ANY, Envelope, Signed
from meritnet.protocol.wire.messages import EarlierRequest, Echo, Fetch, Hello, Message, Parcel, StatusRequest

MUST_UPGRADE = (
    "it is too old to read the rows, which are encrypted for the members; upgrade meritnet, and keep its key"
)


class Applicant(NamedTuple):
    name: str
    asked_at: float


class Admission:
    def __init__(self) -> None:
        self.members: Set[str] = frozenset()  # none if anyone may take part
        self._table: Members | None = None
        self.applicants: dict[str, Applicant] = {}  # keys that were turned away, by id, the latest last
        self._former: Set[str] = frozenset()
        self.roster = Roster()
        self.earning: dict[str, Set[str]] = {}  # by task; whoever settles rounds keeps it up to date
        self._strangers = RateLimit(limits.STRANGER_MESSAGES_PER_SECOND, limits.STRANGER_MESSAGES_BURST)
        keys = 2 * limits.MAX_NODES
        self._requests = RateLimit(limits.KEY_REQUESTS_PER_SECOND, limits.KEY_REQUESTS_BURST, keys)

    def set_members(self, members: Members | None, ever: Set[str]) -> list[str]:
        """`ever` are all keys that have been members. Returns the live nodes that are now shut out."""
        self.members = members.accounts.keys() if members else frozenset()
        self._table, self._former = members, ever
        self.applicants = {node: one for node, one in self.applicants.items() if not self.admits(node)}
        shut_out = [node for node in self.roster.nodes if not self.admits(node) or self._is_outdated(node)]
        for node in shut_out:
            self.roster.remove(node)
        return shut_out

    def with_members(self, rules: Rules, known: Iterable[str]) -> Rules:
        """For a round that opens now. `known` are the nodes that have a standing in its task."""
        stakes, accounts = (
            (self._table.stakes, self._table.shared_accounts()) if self._table else (None, None)
        )
        removed = sorted(node for node in known if not self.admits(node))
        return rules.model_copy(
            update={"stakes": stakes, "accounts": accounts or None, "removed": removed or None}
        )

    def admits(self, node: str) -> bool:
        return not self.members or node in self.members

    def why_refused(self, node: str) -> str:
        if self.admits(node):
            return MUST_UPGRADE
        if node in self._former:
            return "its key has been removed from the members"
        return f"its key is not a member; ask the operator to add its id, {node}. It then joins by itself"

    def reserved(self, task: str) -> Set[str]:
        return self.members or self.earning[task]

    def is_reserved(self, node: str) -> bool:
        return any(node in self.reserved(task) for task in self.earning)

    def open_packet(self, packet: Packet, own_id: str, network: str, now: float) -> Signed:
        """The message in a packet, if it is authentic, meant for this coordinator, and one that its sender may send."""
        envelope = Envelope.read(packet.payload)
        # This comes before the signature is checked, so that a flood of new keys costs little.
        is_stranger = envelope.sender != own_id and not self.is_reserved(envelope.sender)
        if is_stranger and not self._strangers.allow(now):
            raise BadMessage("keys that are neither members nor earning are sending too much", "rate")
        signed = envelope.open(network)
        if signed.coordinator != (ANY if isinstance(signed.message, StatusRequest) else own_id):
            raise BadMessage("it was made for another coordinator", "misdirected")
        if (signed.sender == own_id) != isinstance(signed.message, Echo):
            raise BadMessage("its sender may not send it")
        if role_of(packet.topic) == "reader" and not isinstance(
            signed.message, StatusRequest | Fetch | EarlierRequest | Parcel
        ):
            raise BadMessage("only nodes may send it")
        return signed

    def allows_request(self, sender: str, message: Message, now: float) -> bool:
        # Each type has its own limit, and a first answer has none, so that replays cannot silence a node.
        cost = max(1, len(message.chunks)) / limits.CHUNKS_PER_FETCH if isinstance(message, Fetch) else 1
        return self._requests.allow(now, (sender, type(message)), cost)

    def allows_repeat(self, customer: str, size: int, now: float) -> bool:
        """Of a stored answer, which anyone who replays its request could call forth."""
        return self._requests.allow(now, (customer, Parcel), 0.1 + size / limits.MB)

    def check_member(self, node: str) -> None:
        if not self.admits(node):
            raise BadMessage(self.why_refused(node), "not_a_member")

    def check_version(self, node: str) -> None:
        if self._is_outdated(node):
            raise BadMessage(MUST_UPGRADE, "version")

    def _is_outdated(self, node: str) -> bool:
        presence = self.roster.nodes.get(node)
        return bool(self.members) and presence is not None and not presence.decrypts

    def register(self, node: str, hello: Hello, now: float) -> None:
        if not self.admits(node):
            self.applicants.pop(node, None)
            self.applicants[node] = Applicant(hello.name, now)
            if len(self.applicants) > limits.MAX_APPLICANTS:
                del self.applicants[next(iter(self.applicants))]
        self.check_member(node)
        if self.members and not hello.decrypts:  # it is heard with no task, so that no round waits for it
            hello = hello.model_copy(update={"tasks": []})
        if not self.roster.hear(node, hello, self.is_reserved):
            raise BadMessage(f"the network is full, with {limits.MAX_NODES:,} live nodes", "full")
        self.check_version(node)
