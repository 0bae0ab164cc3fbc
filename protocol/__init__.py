"""What every party shares. Only the names exported here are public."""

from meritnet.protocol.errors import ChainError, MeritnetError
from meritnet.protocol.merging import merge_weights
from meritnet.protocol.subscriber import subscribe
from meritnet.protocol.weights_follower import follow_weights

__all__ = ["ChainError", "MeritnetError", "follow_weights", "merge_weights", "subscribe"]
