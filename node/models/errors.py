"""Failures of a model that need no traceback."""

from meritnet.protocol.errors import UsageError


class ServerError(UsageError):
    """A model's server cannot be reached, or does not answer as it should."""
