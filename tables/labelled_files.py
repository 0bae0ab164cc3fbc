"""Telling the files of labelling tools from plain tables."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.tables import coco, label_studio
from meritnet.tables.conll import is_conll, read_conll
from meritnet.tables.decoding import TextFile
from meritnet.tables.json_values import parse_json
from meritnet.tables.label_studio_table import annotator_column, read_tasks
from meritnet.tables.marked_cells import holds_marks
from meritnet.tables.source import Source
from meritnet.tables.table import ReadOptions, Table
from meritnet.tables.type_inference import TypeInferrer

_SAMPLE_LINES = 100
_LIST = re.compile(r'\s*\[\s*(\]\s*$|\{.*?"(annotations|bbox)"\s*:)', re.DOTALL)
_OBJECT = re.compile(r'\s*\{.*?"(images|annotations|categories|licenses)"\s*:', re.DOTALL)


def read_labelled(file: TextFile, inferrer: TypeInferrer) -> Table | None:
    """None for a file in any other format."""
    start, options = file.start(), inferrer.options
    if _LIST.match(start) or (_OBJECT.match(start) and not _is_json_lines(start)):
        content = parse_json(file.whole(), file)
        if label_studio.is_export(content):
            return read_tasks(label_studio.tasks_of(content, file.path), file.path, inferrer)
        if coco.is_coco(content):
            return coco.read_coco(content, file.path, options)
        return coco.read_results(content, file.path, options) if coco.is_results(content, options) else None
    if not is_conll(file, start):
        return None
    table = read_conll(file, options)
    return replace(table, last_line_hash=file.last_line_hash, skipped_last_line=file.skipped_last_line)


def usual_label(source: Source) -> str | None:
    """The column of labels, in a format that says which it is."""
    with suppress(OSError, UsageError):  # it is reported when the table is read
        if file := _text_file(source):
            table = read_labelled(file, TypeInferrer(ReadOptions(labels_only=True)))
            if table is not None:
                return table.answer_column
            return _marks_key(file.start())
    return None


def annotators_in(source: Source) -> list[str]:
    """Their columns, if it is an export of Label Studio."""
    with suppress(OSError, UsageError):  # it is reported when the table is read
        if (file := _text_file(source)) and _LIST.match(start := file.start()) and '"annotations"' in start:
            tasks = label_studio.read_export(file.path)
            return sorted({annotator_column(one) for task in tasks for one in task.annotations})
    return []


def _marks_key(start: str) -> str | None:
    """The one key of JSON Lines that holds spans or boxes."""
    rows = []
    for line in start.split("\n")[:_SAMPLE_LINES]:
        with suppress(ValueError, RecursionError):
            row = json.loads(line)
            rows.append(row[-1] if isinstance(row, list) and row else row)
    rows = [row for row in rows if isinstance(row, dict)]
    keys = [key for key in {key for row in rows for key in row} if holds_marks(row.get(key) for row in rows)]
    return keys[0] if len(keys) == 1 else None


def _text_file(source: Source) -> TextFile | None:
    is_small = (
        isinstance(source, Path) and source.is_file() and source.stat().st_size <= limits.MAX_WHOLE_FILE_BYTES
    )
    return TextFile(source) if isinstance(source, Path) and is_small else None


def _is_json_lines(start: str) -> bool:
    first, end, rest = start.lstrip().partition("\n")
    with suppress(ValueError, RecursionError):
        return bool(end and json.loads(first) and rest.strip())
    return False
