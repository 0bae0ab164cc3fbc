"""Errors, told apart by whose mistake they are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# A path keeps one of a URL's two slashes. A password may hold any sign, so it ends at the last @.
_USER_AND_PASSWORD = re.compile(
    r"(?<=\w\w:[/\\])([/\\]?+)(?!\[?user:password@)"  # that is how messages show the form
    r"(?:[^\s:@/]{0,256}+:(?!\d+\b)[^\n]{0,1024}|\S{1,1024})@"
)
_SECRET_SETTING = re.compile(
    r"(?i)(password|passwd|pwd|secret|token|sig|signature|[?&_-](?:api)?key)=[^\s&'\"]+"
)
_URL = re.compile(r"(?i)(?:[a-z][a-z0-9+.-]{1,30}:){1,2}[/\\]")


def hide_passwords(text: str) -> str:
    if "@" in text:
        text = _USER_AND_PASSWORD.sub(r"\1***@", text)
    return _SECRET_SETTING.sub(r"\1=***", text) if "=" in text else text


class MeritnetError(Exception):
    """The work could not go on. The message names the cause and, where there is one, the way out."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(hide_passwords(one) if isinstance(one, str) else one for one in args))


class UsageError(MeritnetError):
    """Our user's arguments, configuration or files cannot be used."""


class BadOption(UsageError):
    """One argument of a function is wrong. On the command line, it goes by its flag."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"`{name}` {problem}")
        self.with_flag = hide_passwords(f"--{name.replace('_', '-')} {problem}")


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


def is_url(path: object) -> bool:
    return bool(_URL.match(str(path)))


def refuse_url(path: object) -> None:
    if is_url(path):
        scheme = str(path).partition(":")[0]
        raise UsageError(f"a path on this machine is needed, not a URL ({scheme}://…)")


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
