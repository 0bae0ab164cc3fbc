"""Failures of a model that need no traceback."""

from meritnet.node.salvage import RowsFailed
from meritnet.protocol.errors import UsageError


class ServerError(UsageError):
    """A model's server cannot be reached, or does not answer as it should."""


class UnfitRows(UsageError, RowsFailed):
    """An adapter cannot give some rows to its model."""
