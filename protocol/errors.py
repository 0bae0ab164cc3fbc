"""Errors, told apart by whose mistake they are."""


class MeritnetError(Exception):
    """The work could not go on. The message names the cause and, where there is one, the way out."""


class UsageError(MeritnetError):
    """Our user's arguments, configuration or files cannot be used."""


class BadMessage(MeritnetError):
    """A peer sent something that cannot be accepted. `kind` is one of a few fixed words, for counting."""

    def __init__(self, reason: str, kind: str = "malformed") -> None:
        super().__init__(reason)
        self.kind = kind


class ChainError(MeritnetError):
    """A coordinator signed two results that cannot both be true. `records` holds them as proof."""

    def __init__(self, message: str, records: tuple[dict[str, object], ...] = ()) -> None:
        super().__init__(message)
        self.records = records


def missing_extra(extra: str, purpose: str) -> UsageError:
    return UsageError(
        f"{purpose} needs the '{extra}' extra: in the meritnet folder, run pip install -e '.[{extra}]'"
    )
