"""Which nodes are live, going by their replies to the roll call."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from meritnet.protocol import limits
from meritnet.protocol.wire.messages import Hello

MIN_BEAT_SECONDS = 2.0
HELLOS_PER_SECOND = 100  # the beat slows down so that a large network stays at this
MISSED_ROLL_CALLS = 3


@dataclass(slots=True)
class Presence:
    name: str
    tasks: frozenset[str]
    order: tuple[int, int]  # the roll call that it quoted, and its own count
    heard: int  # the roll call during which it was last heard
    has_served: bool  # if so, a hello with no tasks is a goodbye; otherwise it knows none of the tasks' kinds
    capacity: int  # for customers' jobs
    price: int
    decrypts: bool
    arrival: int  # another for each of its processes

    @property
    def has_left(self) -> bool:
        return self.has_served and not self.tasks


class Roster:
    def __init__(self) -> None:
        self.nodes: dict[str, Presence] = {}
        self.arrivals: Counter[str] = Counter()  # by task: how often a node has joined it, or has restarted
        self._nonces: deque[bytes] = deque(maxlen=MISSED_ROLL_CALLS + 2)
        self._roll_call = 0
        self._serving: dict[str, dict[str, str]] = {}

    @property
    def nonce(self) -> bytes:
        return self._nonces[0]

    @property
    def beat(self) -> float:
        return max(MIN_BEAT_SECONDS, len(self.nodes) / HELLOS_PER_SECOND)

    def call_roll(self, nonce: bytes) -> None:
        self._nonces.appendleft(nonce)
        self._roll_call += 1
        oldest = self._roll_call - MISSED_ROLL_CALLS
        for node in [node for node, seen in self.nodes.items() if seen.heard < oldest]:
            self.remove(node)

    def is_recent(self, nonce: bytes) -> bool:
        return nonce in self._nonces

    def hear(self, node: str, hello: Hello, is_reserved: Callable[[str], bool]) -> bool:
        """Take a current hello. False if there is no room for the node."""
        order = (self._roll_call - self._nonces.index(hello.nonce), hello.count)
        known = self.nodes.get(node)
        # A node that was upgraded a moment ago counts from 1 again.
        if known is not None and order <= known.order and (known.decrypts or not hello.decrypts):
            return True
        if known is None and len(self.nodes) >= limits.MAX_NODES:
            stranger = is_reserved(node) and next(
                (other for other in reversed(self.nodes) if not is_reserved(other)), None
            )
            if not stranger:
                return False
            self.remove(stranger)
        is_same_process = known is not None and hello.count > known.order[1]
        self.arrivals.update(set(hello.tasks) - (known.tasks if known and is_same_process else set()))
        self.remove(node)
        has_served = bool(hello.tasks) or bool(known and is_same_process and known.has_served)
        self.nodes[node] = Presence(
            hello.name,
            frozenset(hello.tasks),
            order,
            self._roll_call,
            has_served,
            hello.capacity or 0,
            hello.price or 0,
            bool(hello.decrypts),
            known.arrival if known and is_same_process else self.arrivals.total(),
        )
        for task in hello.tasks:
            self._serving.setdefault(task, {})[node] = hello.name
        return True

    def touch(self, node: str) -> None:
        if node in self.nodes:
            self.nodes[node].heard = self._roll_call

    def serving(self, task: str) -> dict[str, str]:
        """Names by id."""
        return self._serving.get(task, {})

    def online(self) -> dict[str, str]:
        """Names by id."""
        return {node: presence.name for node, presence in self.nodes.items() if not presence.has_left}

    def serves_only_other_tasks(self, node: str, task: str) -> bool:
        presence = self.nodes.get(node)
        return presence is not None and not presence.has_left and task not in presence.tasks

    def remove(self, node: str) -> None:
        presence = self.nodes.pop(node, None)
        for task in presence.tasks if presence else ():
            del self._serving[task][node]
            if not self._serving[task]:
                del self._serving[task]
