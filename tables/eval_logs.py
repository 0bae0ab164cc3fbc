"""The per-sample logs of lm-evaluation-harness and of Inspect."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import printable
from meritnet.tables.decoding import TextFile, check_size
from meritnet.tables.zip_members import read_members

_START_BYTES = 4096
_HARNESS_START = re.compile(rb'\s*\{\s*"doc_id":\s*\d+,\s*"doc":')
_INSPECT_START = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":')
_HARNESS_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_OLD_METRICS = ("acc", "acc_norm", "exact_match")  # for logs that do not list theirs
_INSPECT_VALUES = {"C": 1, "I": 0, "N": 0, "P": 0.5, "yes": 1, "no": 0, "true": 1, "false": 0}


@dataclass(frozen=True)
class Judged:
    answer: str
    score: object  # the tool's own: 1 if it is right, and 0 if it is wrong


@dataclass(frozen=True)
class Sample:
    id: str
    epoch: int
    target: str  # as the log has it
    label: str  # the target, spelt as the answers are
    judged: Mapping[str, Judged]  # by metric or scorer
    fields: Mapping[str, Any]  # what else the log says about it


@dataclass(frozen=True)
class EvalLog:
    path: Path
    model: str | None
    task: str
    created: str
    samples: list[Sample]
    accuracy: Mapping[str, float]  # by scorer, if the log states it


def is_eval_log(path: Path) -> bool:
    return _reader_of(path) is not None


def logs_in(path: Path) -> list[Path]:
    """The file itself, or those of a folder. The harness puts them in a subfolder that is named for the model."""
    with suppress(OSError):
        files = sorted([*path.glob("*"), *path.glob("*/*")]) if path.is_dir() else [path]
        return [
            file
            for file in files
            if (file == path or file.suffix in (".eval", ".json", ".jsonl")) and is_eval_log(file)
        ]
    return []


def read_eval_log(path: Path) -> EvalLog:
    read = _reader_of(path)
    assert read
    with file_errors(f"cannot read {path}"):
        check_size(path, path.stat().st_size)
        try:
            log = read(path)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise UsageError(
                f"{path} is a damaged or incomplete log ({printable(repr(error), 100)})"
            ) from None
    if not log.samples:
        raise UsageError(f"{path} holds no samples")
    return log


def _reader_of(path: Path) -> Callable[[Path], EvalLog] | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_START_BYTES)
            if path.suffix == ".eval" or _INSPECT_START.match(start):
                return _read_inspect
            if _HARNESS_START.match(start):
                return _read_harness
    return None


def _read_harness(path: Path) -> EvalLog:
    records = [json.loads(line) for line in TextFile(path).lines() if line.strip()]
    # A target such as 2 may be the place of a choice, or its text. The harness's verdicts show which.
    find = max((_by_place, _by_text), key=lambda find: sum(_agrees(record, find) for record in records))
    samples = []
    for record in records:
        target, gold = _text(record["target"]), find(record) if _is_choice(record) else None
        metrics = record.get("metrics") or [name for name in _OLD_METRICS if name in record]
        judged = {name: Judged(_harness_answer(record, name), record[name]) for name in metrics}
        doc = record["doc"] if isinstance(record["doc"], dict) else {}
        fields = _plain(doc) | {"doc_id": record["doc_id"], "filter": record.get("filter", "none")}
        label = target if gold is None else str(gold)
        samples.append(Sample(str(record["doc_id"]), 1, target, label, judged, fields))
    if named := _HARNESS_NAME.fullmatch(path.name):
        return EvalLog(path, path.absolute().parent.name, named[1], named[2], samples, {})
    return EvalLog(path, None, "", "", samples, {})


def _is_choice(record: Any) -> bool:
    answers = record["filtered_resps"]
    return len(answers) > 1 and all(isinstance(one, list) and len(one) == 2 for one in answers)


def _choices(record: Any) -> list[str]:
    given = record["arguments"]
    texts = [one["arg_1"] for one in given.values()] if isinstance(given, dict) else [one[1] for one in given]
    return [text.strip() for text in texts]


def _by_place(record: Any) -> int | None:
    target = str(record["target"])
    return int(target) if target.isdecimal() and int(target) < len(record["filtered_resps"]) else None


def _by_text(record: Any) -> int | None:
    target, choices = str(record["target"]).strip(), _choices(record)
    return choices.index(target) if choices.count(target) == 1 else None


def _agrees(record: Any, find: Callable[[Any], int | None]) -> bool:
    if not _is_choice(record) or (gold := find(record)) is None:
        return False
    return "acc" not in record or (_harness_answer(record, "acc") == str(gold)) == bool(record["acc"])


def _harness_answer(record: Any, metric: str) -> str:
    answers = record["filtered_resps"]
    if not _is_choice(record):
        return answers[0] if answers and isinstance(answers[0], str) else ""
    chances = [float(one[0]) for one in answers]
    if metric == "acc_norm":
        chances = [one / max(1, len(text)) for one, text in zip(chances, _choices(record), strict=True)]
    return str(chances.index(max(chances)))


def _read_inspect(path: Path) -> EvalLog:
    header: Any = {}
    samples: dict[tuple[str, int], Sample] = {}
    for is_sample, record in _inspect_records(path):
        if not is_sample:
            header |= record
            continue
        target, scores = _text(record["target"]), record.get("scores") or {}
        judged = {
            name: Judged(str(one.get("answer") or ""), _value(value))
            for name, one in scores.items()
            if (value := one["value"]) is not None and value == value  # NaN is a sample without a score
        }
        key = str(record["id"]), int(record["epoch"])  # a sample that was tried again replaces the first try
        samples[key] = Sample(*key, target, target, judged, _plain(record.get("metadata") or {}))
    stated = (header.get("results") or {}).get("scores", [])
    accuracy = {
        one["name"]: float(one["metrics"]["accuracy"]["value"])
        for one in stated
        if "accuracy" in one["metrics"]
    }
    run = header["eval"]
    return EvalLog(
        path, str(run["model"]), str(run["task"]), str(run["created"]), [*samples.values()], accuracy
    )


def _inspect_records(path: Path) -> Iterator[tuple[bool, Any]]:
    if path.suffix != ".eval":
        header = json.loads(path.read_bytes())
        yield from ((True, sample) for sample in header.pop("samples", None) or ())
        yield False, header
        return
    # A run that has not ended has only the first of these two.
    for name, content in read_members(
        path, re.compile(r"samples/.+\.json|_journal/start\.json|header\.json")
    ):
        yield name.startswith("samples/"), json.loads(content)


def _value(value: object) -> object:
    return (
        _INSPECT_VALUES.get(value, _INSPECT_VALUES.get(value.lower(), value))
        if isinstance(value, str)
        else value
    )


def _text(target: object) -> str:
    is_many = isinstance(target, Sequence) and not isinstance(target, str)
    return " | ".join(map(str, target)) if is_many else str(target)  # type: ignore[call-overload]


def _plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if isinstance(value, str | int | float)}
