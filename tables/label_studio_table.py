"""An export of Label Studio as a table: each task's data, and the answer that its annotators agree on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, fold, listed, quoted, share_a_name
from meritnet.tables.agreement import same_boxes, same_items
from meritnet.tables.image_paths import find_images, is_image
from meritnet.tables.json_table import table_of_records
from meritnet.tables.label_studio import BOXES, SPANS, Annotation, Answer, ExportedTask
from meritnet.tables.marked_cells import ID, LABEL
from meritnet.tables.table import Table
from meritnet.tables.type_inference import TypeInferrer

GROUND_TRUTH = "ground_truth"  # a column of only those annotations that have the star
Cells = list[str | None]


def annotator_column(annotation: Annotation) -> str:
    name = annotation.annotator.encode(errors="replace").decode()
    return name if "@" in name else f"annotator_{name}".rstrip("_")


def read_tasks(tasks: list[ExportedTask], path: Path, inferrer: TypeInferrer) -> Table:
    """Only the answers that are asked for are columns. Any others would be features, and give the label away."""
    options, notes = inferrer.options, inferrer.notes
    done = [one for task in tasks for one in task.annotations]
    controls = list(dict.fromkeys(name for one in done for name in one.answers)) or [LABEL]
    annotators = list(dict.fromkeys(map(annotator_column, done)))
    wanted = [*options.labels, *(options.truth.labels if options.truth else ())]
    named = [name for name in controls if share_a_name([name], wanted)]
    usable = [name for name in controls if "other" not in _types(done, name)] or controls
    control = only[0] if len(only := named or usable) == 1 else None
    people = list(filter(options.is_label, [*annotators, GROUND_TRUTH]))
    if control is None and not named and (people or (options.labels and options.truth is None)):
        problem = f"its annotations answer {listed(map(quoted, usable))}"
        raise UsageError(f"{path}: {problem}; name the one to use as the label")
    answers: dict[str, Cells] = {}
    for name in people if control else ():
        answers[name] = _cells(tasks, control or "", name, notes)
    is_wanted = options.labels or options.labels_only
    for name in named or usable if is_wanted and not people else ():
        answers[name if named or control is None else LABEL] = _cells(tasks, name, None, notes)
    if notes and options.labels and not any(map(any, answers.values())):
        raise UsageError(f"{path}: {notes[0]}")
    data = [_data(task, [*answers, *controls, LABEL]) for task in tasks]
    images = [name for name in dict.fromkeys(key for one in data for key in one) if _are_images(data, name)]
    has_boxes = any(BOXES in _types(done, name) for name in controls)
    paths = []
    for name in [] if options.labels_only else images:
        given = [one.get(name) for one in data]
        found = find_images(given, path)
        if has_boxes or found != given or any((path.parent / one).is_file() for one in given[:1] if one):
            paths.append(name.strip())
        else:
            notes.append(f"the images of {quoted(name)} are not beside it, so nodes get only their names")
        for one, image in zip(data, found, strict=True):
            one[name] = image
    records = (
        ("task", number, one | {name: cells[number - 1] for name, cells in answers.items()})
        for number, one in enumerate(data, start=1)
    )
    table = table_of_records(records, path, inferrer, skips_nested=True)
    table.answer_column = next(iter(answers)) if len(answers) == 1 else None
    table.path_columns, table.annotators = paths, annotators
    return table


def _types(done: Sequence[Annotation], control: str) -> set[str]:
    return {one.answers[control].type for one in done if control in one.answers}


def _data(task: ExportedTask, answers: Sequence[str]) -> dict[str, Any]:
    """A label that was imported with the data is an earlier one. An imported id outlasts the project's own."""
    taken = set(map(fold, answers))
    data = {key: value for key, value in task.data.items() if fold(key) not in taken}
    return data if share_a_name(data, [ID]) else {ID: task.id} | data


def _are_images(data: list[dict[str, Any]], name: str) -> bool:
    values = [one[name] for one in data if one.get(name) is not None]
    return bool(values) and fold(name) != ID and all(map(is_image, values))


def _cells(tasks: list[ExportedTask], control: str, person: str | None, notes: list[str]) -> Cells:
    given = [one.answers[control] for task in tasks for one in task.annotations if control in one.answers]
    as_list = any(answer.type in (SPANS, BOXES) or len(answer.items) > 1 for answer in given)
    cells, disputed = [], []
    for task in tasks:
        starred = [one for one in task.annotations if one.is_ground_truth]
        if person in (None, GROUND_TRUTH):
            own = starred if person else starred or task.annotations
        else:
            own = [one for one in task.annotations if annotator_column(one) == person][-1:]
        agreed = next((one for one in own if all(_agree(one, other, control) for other in own)), None)
        disputed += [task.id] if own and not agreed else []
        cells.append(agreed.cell(control, as_list) if agreed else None)
    if disputed:
        people = listed(dict.fromkeys(annotator_column(one) for task in tasks for one in task.annotations))
        notes.append(
            f"{counted(len(disputed), 'task')} left without a label, since the annotations differ "
            f"(ids {listed(disputed, 5)}). "
            f"Star the right one as ground truth in Label Studio, or use one annotator's column: {people}"
        )
    return cells


def _agree(one: Annotation, other: Annotation, control: str) -> bool:
    first, second = (each.answers.get(control, Answer(BOXES, [])) for each in (one, other))
    same = same_boxes if first.type == second.type == BOXES else same_items
    return one is other or same(first.items, second.items)
