"""What passes between the connection and the socket-free protocol logic."""

from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True, slots=True)
class Packet:
    topic: str
    payload: bytes
    retain: bool = False
    bulk: bool = False  # may wait behind other packets or be dropped, since it will be asked for again


class Link(Enum):
    UP = "up"
    DOWN = "down"


Event = Packet | Link
