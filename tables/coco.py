"""COCO's annotations, and its list of a model's results, as a table with a row for each image."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.tables.image_paths import find_images
from meritnet.tables.json_values import is_number, json_text, number_at, objects
from meritnet.tables.marked_cells import ID, IMAGE, LABEL
from meritnet.tables.table import Catalog, Origin, ReadOptions, Table

Boxes = dict[str, list[dict[str, Any]]]  # by the image's id


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and all(
        isinstance(content.get(key), list) for key in ("images", "categories")
    )


def is_results(content: Any, options: ReadOptions) -> bool:
    """Only as predictions. A table of boxes may have the same columns."""
    if options.truth is None or not isinstance(content, list):
        return False
    if not content:
        return options.truth.catalog is not None
    return isinstance(content[0], dict) and content[0].keys() >= {"image_id", "category_id", "bbox"}


def read_coco(content: dict[str, Any], path: Path, options: ReadOptions) -> Table:
    files = _by_id(content, "images", "file_name", path)
    if not files:
        raise UsageError(f"{path} lists no images")
    catalog = Catalog(list(files), _by_id(content, "categories", "name", path), _in_order(content["images"]))
    boxes: Boxes = {image: [] for image in files}
    crowded = set()
    for number, entry in enumerate(
        objects(content.get("annotations", []), f"{path}: `annotations`"), start=1
    ):
        place, image = f"{path}, annotation {number}", _id(entry.get("image_id"))
        if image not in boxes:
            raise UsageError(f"{place}: its image_id, {quoted(image)}, is not among the `images`")
        if entry.get("iscrowd") not in (None, 0, "0"):
            crowded.add(image)
        else:
            boxes[image].append(_box(entry, catalog, place, with_score=options.truth is not None))
    # COCO ignores what a model finds in a crowd. A label cannot say that, and a right box must not cost pay.
    unlabelled = set() if options.truth else crowded if "annotations" in content else set(files)
    names = list(files.values())
    table = _table(boxes, unlabelled, path)
    images = pl.Series(IMAGE, names if options.labels_only else find_images(names, path), pl.String)
    table.columns = {ID: table.columns[ID], IMAGE: images, LABEL: table.columns[LABEL]}
    if not (options.labels or options.labels_only):  # in a task without labels, it would be a feature
        del table.columns[LABEL]
    table.catalog, table.path_columns = catalog, [] if options.labels_only else [IMAGE]
    if crowded & unlabelled:
        reason = "since the objects in a crowd (iscrowd) have no boxes, and finding one would count as false"
        table.notes.append(f"{counted(len(crowded), 'image')} left without a label, {reason}")
    return table


def read_results(content: list[Any], path: Path, options: ReadOptions) -> Table:
    """An image that the list does not mention is one in which the model found nothing."""
    if not (catalog := options.truth and options.truth.catalog):
        problem = "is a list of COCO results, which has only the numbers of its categories"
        raise UsageError(f"{path} {problem}; score it against the COCO file that names them")
    boxes: Boxes = {image: [] for image in catalog.images}
    for number, entry in enumerate(objects(content, str(path)), start=1):
        box = _box(entry, catalog, f"{path}, result {number}", with_score=True)
        boxes.setdefault(_id(entry.get("image_id")), []).append(box)
    if content and not any(boxes[image] for image in catalog.images):
        others = listed(list(boxes)[len(catalog.images) :], 3)
        raise UsageError(
            f"{path} is about the images {others}, and the truth has {listed(catalog.images, 3)}"
        )
    return _table(boxes, set(), path)


def _table(boxes: Boxes, unlabelled: set[str], path: Path) -> Table:
    for image, own in boxes.items():
        if len(own) > limits.MAX_MARKS and image not in unlabelled:
            problem = f"has {len(own):,} boxes, and the limit is {limits.MAX_MARKS:,}"
            raise UsageError(f"{path}: the image with the id {quoted(image)} {problem}")
    cells = [None if image in unlabelled else json_text(own) for image, own in boxes.items()]
    columns = pl.Series(ID, list(boxes), pl.String), pl.Series(LABEL, cells, pl.String)
    origin = Origin(path, np.arange(1, len(boxes) + 1), "image")
    return Table({column.name: column for column in columns}, origin, answer_column=LABEL)


def _in_order(images: list[dict[str, Any]]) -> dict[str, int]:
    ids = [one["id"] for one in images]
    ordered = sorted(ids) if all(map(is_number, ids)) else sorted(map(_id, ids))
    return {_id(one): place for place, one in enumerate(ordered)}


def _id(value: Any) -> str:
    return _text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _text(value: Any) -> str:
    return str(value).encode(errors="replace").decode()


def _by_id(content: dict[str, Any], key: str, field: str, path: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for number, entry in enumerate(objects(content[key], f"{path}: `{key}`"), start=1):
        if entry.get("id") is None or entry.get(field) in (None, ""):
            raise UsageError(f"{path}: entry {number} of `{key}` needs an `id` and a `{field}`")
        if (own := _id(entry["id"])) in found:
            raise UsageError(f"{path}: two of its `{key}` have the id {quoted(own)}")
        found[own] = _text(entry[field])
    return found


def _box(entry: dict[str, Any], catalog: Catalog, place: str, with_score: bool) -> dict[str, Any]:
    sides, category = entry.get("bbox"), _id(entry.get("category_id"))
    if not (isinstance(sides, list) and len(sides) == 4 and all(map(is_number, sides))):
        raise UsageError(f"{place}: its bbox must be the four numbers x, y, width and height")
    if category not in catalog.categories:
        known = listed(f"{number} ({name})" for number, name in catalog.categories.items())
        raise UsageError(f"{place}: its category_id is {quoted(category)}, and the categories are {known}")
    box = dict(zip(("x", "y", "width", "height"), sides, strict=True)) | {
        "label": catalog.categories[category]
    }
    has_score = with_score and entry.get("score") is not None
    return box | {"score": number_at(entry, "score", place)} if has_score else box
