"""Plays a person in Label Studio, so that the example runs without it. It knows the right answers."""

import json
from pathlib import Path

from make_data import make_note

tasks = json.loads(Path("review/tasks.json").read_text(encoding="utf-8"))
for task in tasks:
    names = make_note(int(task["data"]["meritnet"]["id"][1:]))["names"]
    values = ({"start": one["start"], "end": one["end"], "labels": [one["label"]]} for one in names)
    result = [{"from_name": "answer", "type": "labels", "value": value} for value in values]
    task["annotations"] = [{"completed_by": 1, "result": result}]
Path("export.json").write_text(json.dumps(tasks))
