"""Running a model as a node. Only the names exported here are public."""

from meritnet.node.batch import Batch
from meritnet.node.node import Node
from meritnet.node.privacy.meter import Histogram, Meter, QueryRefused
from meritnet.node.trial import try_model

__all__ = ["Batch", "Histogram", "Meter", "Node", "QueryRefused", "try_model"]
