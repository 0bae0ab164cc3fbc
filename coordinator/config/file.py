"""Reading a configuration file, with one clear message for whatever is wrong in it."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from meritnet.coordinator.config.key_lines import KeyLines
from meritnet.coordinator.config.schema import Config, PrivacyLoss, PrivateScores, Section, TaskConfig
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, hide_passwords, is_url
from meritnet.protocol.files import as_path
from meritnet.protocol.text import printable
from meritnet.tables.decoding import read_text
from meritnet.tables.source import is_frame

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

_SECTIONS: dict[str, type[Section]] = {
    "": Config,
    "task": TaskConfig,
    "private_scores": PrivateScores,
    "privacy_loss": PrivacyLoss,
}

# By pydantic's error type, filled in from the error's context.
_PROBLEMS = {
    "value_error": "{error}",
    "literal_error": "must be {expected}",
    "int_type": "must be a valid integer",
    "float_type": "must be a valid number",
    "finite_number": "must be a finite number",
    "bool_type": "must be a valid boolean",
    "string_type": "must be a valid string",
    "list_type": "must be a valid list",
    "dict_type": "must be a table of keys and values",
    "model_type": "must be a table of keys and values",
    "greater_than": "must be greater than {gt:.16g}",
    "greater_than_equal": "must be greater than or equal to {ge:.16g}",
    "less_than": "must be less than {lt:.16g}",
    "less_than_equal": "must be less than or equal to {le:.16g}",
}


def load_config(path: Path) -> Config:
    try:
        if path.stat().st_size > limits.MAX_CONFIG_BYTES:
            raise UsageError(f"{path} is too large to be a configuration; is it the data file?")
        text = read_text(path)
        settings = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; in a Windows path, write / for \\" if "\\" in text else ""
        raise UsageError(f"{path} is not valid TOML: {error}{hint}") from None
    if not isinstance(settings.get("task", []), list):
        raise UsageError(f"{path}: write [[task]], with double brackets, above each task")
    return _validate(settings, str(path), text, {"folder": path.parent, "is_file": True})


def as_config(config: ConfigSource) -> Config:
    """From a TOML file's path, or a dict with the same keys. Paths in a dict start at the current folder."""
    if isinstance(config, Mapping):
        return _validate(dict(config), "the configuration", "", {"folder": Path.cwd()})
    if not isinstance(config, str | os.PathLike):
        raise UsageError(f"a configuration is a TOML file's path or a dict, not a {type(config).__name__}")
    return load_config(as_path(config))


def _validate(settings: dict[str, Any], name: str, text: str, context: dict[str, Any]) -> Config:
    if url := os.environ.get("MERITNET_LEDGER"):
        settings["ledger"] = url
    try:
        return Config.model_validate(settings, context=context)
    except pydantic.ValidationError as error:
        # A misspelt key also makes the right one missing; the first says more.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        problem = _explain(first, settings)
        line = KeyLines(text).line_of(first["loc"], problem)
        raise UsageError(printable(f"{name}{f', line {line}' if line else ''}: {problem}", 600)) from None


def describe_problem(details: ErrorDetails) -> str:
    """What is wrong with a value, in words that can follow its name."""
    template = _PROBLEMS.get(details["type"])
    return template.format(**details.get("ctx", {})) if template else f"is wrong: {details['msg']}"


def _explain(details: ErrorDetails, settings: dict[str, Any]) -> str:
    keys, value, where = list[str](), settings, ""
    for step in details["loc"]:
        if keys == ["task"] and isinstance(step, int):
            value = settings["task"][step]
            where = f"task {value.get('name', step + 1) if isinstance(value, dict) else step + 1}: "
        elif isinstance(value, dict):  # beyond that, the steps name the branches of a union
            keys.append(str(step))
            value = value.get(str(step), ())
    key = ".".join(keys[1:] if where else keys)
    if details["type"] == "extra_forbidden":
        return f"{where}unknown key `{key}`; {_suggest(keys)}"
    if details["type"] == "missing":
        return "there is no [[task]]" if key == "task" else f"{where}the key `{key}` is missing"
    message = describe_problem(details)
    if not key or is_frame(value):
        return f"{where}{key + ': ' if key else ''}{message}"
    if key in ("broker", "ledger") or isinstance(value, list) or is_url(value):
        return f"{where}`{key}` {message}"
    return f"{where}`{key}` {message}, not {printable(hide_passwords(repr(value)), 60)}"


def _suggest(keys: list[str]) -> str:
    section, key = keys[-2] if len(keys) > 1 else "", keys[-1]
    for name, other in _SECTIONS.items():
        if key in other.model_fields:
            homes = {"": "above the first [[task]]", "task": "under [[task]]"}
            return "it belongs " + homes.get(name, f"under [task.{name}]")
    close = difflib.get_close_matches(key.lower(), _SECTIONS[section].model_fields, 1, cutoff=0.4)
    return f"did you mean `{close[0]}`?" if close else "docs/configuration.md lists the keys"
