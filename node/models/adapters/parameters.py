"""What the owner of a language model says about its requests, with `--param NAME=VALUE`."""

import json
from collections.abc import Iterable
from typing import Any

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted

_FIXED = {"model": "use --llm", "messages": "use --prompt", "stream": "a reply is read whole"}


def read_parameters(entries: Iterable[str]) -> dict[str, Any]:
    """A value is JSON, or else text. None stands for a parameter that is to be left out."""
    parameters = {}
    for entry in entries:
        name, equals, value = map(str.strip, entry.partition("="))
        if not (equals and name.isidentifier()):
            raise UsageError(f"--param takes NAME=VALUE, as in temperature=0.6, not {quoted(entry)}")
        if name in _FIXED:
            raise UsageError(f"--param cannot set {name}: {_FIXED[name]}")
        try:
            parameters[name] = json.loads(value.lower() if value in ("True", "False") else value or "null")
        except (ValueError, RecursionError):
            if value[0] in "{[":
                raise UsageError(f"--param {name} is not valid JSON; put it in single quotes") from None
            parameters[name] = value
    return parameters
