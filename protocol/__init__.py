"""What every party shares. Only the names exported here are public."""

from meritnet.protocol.clients.customer import ask
from meritnet.protocol.clients.listing import list_tasks
from meritnet.protocol.clients.subscriber import subscribe
from meritnet.protocol.clients.weights import follow_weights
from meritnet.protocol.errors import ChainError, MeritnetError
from meritnet.protocol.records.merging import merge_weights

__all__ = ["ChainError", "MeritnetError", "ask", "follow_weights", "list_tasks", "merge_weights", "subscribe"]
