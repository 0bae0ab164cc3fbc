"""Who is let in, and how often. Members and nodes that are earning have reserved places."""

from collections.abc import Collection, Set

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.network.rates import RateLimit
from meritnet.coordinator.network.roster import Roster
from meritnet.coordinator.rounds.settler import Books
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.messages import Hello, Message


class Admission:
    def __init__(self, members: Members | None, books: Books, tasks: Collection[str]) -> None:
        self.members: Set[str] = members.accounts.keys() if members else frozenset()
        self.roster = Roster()
        self._books = books
        self._tasks = tasks
        self._strangers = RateLimit(limits.STRANGER_MESSAGES_PER_SECOND, limits.STRANGER_MESSAGES_BURST)
        self._requests = RateLimit(
            limits.KEY_REQUESTS_PER_SECOND, limits.KEY_REQUESTS_BURST, keys=2 * limits.MAX_NODES
        )

    def reserved(self, task: str) -> Set[str]:
        return self.members or self._books.account(task).earning

    def is_reserved(self, node: str) -> bool:
        return any(node in self.reserved(task) for task in self._tasks)

    def check_rate(self, claimed_sender: str, now: float) -> None:
        """Comes before the signature is checked, so that a flood of new keys costs little."""
        if not self.is_reserved(claimed_sender) and not self._strangers.allow(now):
            raise BadMessage("keys that are neither members nor earning are sending too much", "rate")

    def allows_request(self, sender: str, message: Message, now: float) -> bool:
        # By type, and never for a first answer: replaying a node's messages must not silence it.
        return self._requests.allow(now, (sender, type(message)))

    def check_member(self, node: str) -> None:
        if self.members and node not in self.members:
            raise BadMessage(
                "its key is not a member; ask the operator to add its id to the members file", "not_a_member"
            )

    def enrol(self, node: str, hello: Hello) -> None:
        self.check_member(node)
        if not self.roster.hear(node, hello, self.is_reserved):
            raise BadMessage(f"the network is full, with {limits.MAX_NODES:,} live nodes", "full")
