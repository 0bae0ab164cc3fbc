"""Errors, told apart by whose mistake they are."""

from collections.abc import Iterator
from contextlib import contextmanager


class MeritnetError(Exception):
    """The work could not go on. The message names the cause and, where there is one, the way out."""


class UsageError(MeritnetError):
    """Our user's arguments, configuration or files cannot be used."""


class BadOption(UsageError):
    """One argument of a function is wrong. On the command line, it goes by its flag."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"`{name}` {problem}")
        self.with_flag = f"--{name.replace('_', '-')} {problem}"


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
    way_out = f"in the meritnet folder, run pip install -e '.[{extra}]'"
    return UsageError(f"{purpose} needs the '{extra}' extra: {way_out}")


@contextmanager
def file_errors(what: str) -> Iterator[None]:
    """Report an OSError as the user's to mend. `what` is such as "cannot read data.csv"."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{what}: {error.strerror or error}") from None
