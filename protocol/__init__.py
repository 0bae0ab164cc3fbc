"""What every party shares. Only the names exported here are public."""

from meritnet.protocol.errors import ChainError, MeritnetError
from meritnet.protocol.subscriber import subscribe

__all__ = ["ChainError", "MeritnetError", "subscribe"]
