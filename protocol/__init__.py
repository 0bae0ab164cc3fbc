"""What every party shares. Only the names exported here are public."""

from typing import TYPE_CHECKING

from meritnet.protocol.exports import lazy_exports

if TYPE_CHECKING:
    from meritnet.protocol.clients.catalogue import list_tasks
    from meritnet.protocol.clients.customer_calls import ask, send_feedback
    from meritnet.protocol.clients.subscriber import subscribe
    from meritnet.protocol.clients.weights import follow_weights
    from meritnet.protocol.errors import ChainError, MeritnetError
    from meritnet.protocol.records.merging import merge_weights

__all__ = [
    "ChainError",
    "MeritnetError",
    "ask",
    "follow_weights",
    "list_tasks",
    "merge_weights",
    "send_feedback",
    "subscribe",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "ChainError": ".errors",
        "MeritnetError": ".errors",
        "ask": ".clients.customer_calls",
        "follow_weights": ".clients.weights",
        "list_tasks": ".clients.catalogue",
        "merge_weights": ".records.merging",
        "send_feedback": ".clients.customer_calls",
        "subscribe": ".clients.subscriber",
    },
)
