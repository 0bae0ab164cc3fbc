"""What passes between the connection and the socket-free protocol logic."""

from dataclasses import dataclass
from enum import Enum

BUSY_SECONDS = 1.0  # for how long a `Link.BUSY` holds


@dataclass(frozen=True, slots=True)
class Packet:
    topic: str
    payload: bytes
    retain: bool = False
    bulk: bool = False  # may wait behind other packets or be dropped, since it will be asked for again
    # A packet for one party is not sent while a packet for all, with the same subject, is still on its way.
    subject: str | None = None
    for_all: bool = False


class Link(Enum):
    UP = "up"
    DOWN = "down"
    BUSY = "busy"  # packets are moving slowly, so a reply that has not come is not yet lost


Event = Packet | Link
