"""Small labelling jobs of each kind that can be reviewed, and people who review them."""

import csv
import json
from typing import NamedTuple

from PIL import Image, ImageDraw

from meritnet.tables.csv_output import csv_text
from tests.support.data import write_config, write_csv

TEXT = "😀👍🏽 Zoë paid <b>$5</b>\nin Köln 🎉 today"
ODD = '<a href="x">&$text'
HEADER = ["id", "answer", "agreement", "agreed", "round", "confidence"]
CONFIDENCES = {"sure": 0.99, "=odd": 0.6, "worst": 0.3, "edge": 0.9, "gap": None}


class Job(NamedTuple):
    labels: list
    answer: object  # the network's, to every row
    keys: dict = {}


def span(word, label):
    return {"start": TEXT.index(word), "end": TEXT.index(word) + len(word), "label": label}


def box(x, label):
    return {"x": x, "y": 30, "width": 70, "height": 45.5, "label": label}


JOBS = {
    "classification": Job(["$5", "=good", ODD], "=good"),
    "probability": Job([True, False], True),
    "multilabel": Job([["$5"], ["a;=b", ODD]], ["$5", "a;=b"]),
    "text": Job(["one", "two"], "=1+1\n-x; @y 'z' $text <i>"),
    "spans": Job([[span("Zoë", "$who")], [span("Köln", ODD)]], [span("Zoë", "$who"), span("Köln", ODD)]),
    "boxes": Job(
        [[box(1, "$cat")], [box(2, "dog")]], [box(20, "$cat"), box(200, "dog")], {"files": ["photo"]}
    ),
}


def write_job(folder, kind, **keys):
    """Its data, configuration and consensus file."""
    job = JOBS[kind]
    cells = [json.dumps(one) if isinstance(one, list) else one for one in job.labels * 20]
    rows = [
        *((f"known-{place}", cell) for place, cell in enumerate(cells)),
        *((one, "") for one in CONFIDENCES),
    ]
    header, table = ["key", "$note", "size", "y"], []
    for place, (name, cell) in enumerate(rows):
        table.append([name, f"{TEXT}, as row {place} says", place, cell])
        if "files" in job.keys:
            image = Image.new("RGB", (300, 150), (200, 220, place))
            for x in (20, 200):
                ImageDraw.Draw(image).ellipse((x, 30, x + 70, 75), "black")
            image.save(folder / f"{place}.png")
            table[-1].append(f"{place}.png")
    write_csv(folder / "data.csv", header + job.keys.get("files", []), table)
    task = {"name": "t", "data": "data.csv", "id": "key", "label": "y", "kind": kind}
    write_config(folder, task | {"consensus_file": "answers.csv"} | job.keys | keys)
    lines = [
        [name, sure and job.answer, 0.5 if sure else 0.0, False, 1, sure]
        for name, sure in CONFIDENCES.items()
    ]
    (folder / "answers.csv").write_text(csv_text([HEADER, *lines]), newline="")


def tasks_in(folder):
    """By the ids of their rows."""
    return {one["data"]["meritnet"]["id"]: one for one in json.loads((folder / "tasks.json").read_text())}


def annotation(result, by=1, minute=0, **more):
    return {"completed_by": by, "updated_at": f"2030-01-01T10:{minute:02}:00Z", "result": result, **more}


def chose(name, **more):
    return annotation([{"from_name": "answer", "type": "choices", "value": {"choices": [name]}}], **more)


def write_export(path, tasks, annotations):
    """`annotations` has a list for each id."""
    rows = enumerate(annotations.items(), start=1)
    path.write_text(
        json.dumps([tasks[name] | {"id": number, "annotations": own} for number, (name, own) in rows])
    )
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}
