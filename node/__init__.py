"""Running a model as a node. Only the names exported here are public."""

from meritnet.node.batch import Batch
from meritnet.node.meter import Histogram, Meter, QueryRefused
from meritnet.node.node import Node

__all__ = ["Batch", "Histogram", "Meter", "Node", "QueryRefused"]
