"""Small tasks whose labels follow from their features, and models of a chosen quality."""

import csv

import numpy as np

from meritnet.protocol.crypto.identity import Identity


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_task(path, rows=2000, start=0):
    """`y` is a class and `z` a number; both follow from `x`."""
    xs = range(start, start + rows)
    return write_csv(path, ["x", "y", "z"], [(x, x % 2, x % 17 + 0.5) for x in xs])


def write_members(folder, stakes):
    """Returns their keys. The setting that names the table is `MEMBERS`."""
    keys = [Identity() for _ in stakes]
    write_csv(folder / "members.csv", ["id", "stake"], zip((key.id for key in keys), stakes, strict=True))
    return keys


def perfect(batch):
    return batch["x"] % 2 if batch.kind == "classification" else batch["x"] % 17 + 0.5


def wrong_on(every, offset=0):
    """A model that errs on one row in `every`."""

    def predict(batch):
        right, errs = perfect(batch), (batch["x"] // 2 + offset) % every == 0
        return np.where(errs, 1 - right if batch.kind == "classification" else right + 3, right)

    return predict


def write_config(folder, *tasks, name="meritnet.toml", **settings):
    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {value(entry)}" for key, entry in item.items()) + "}"
        if isinstance(item, list):
            return "[" + ", ".join(map(value, item)) + "]"
        return str(item).lower() if isinstance(item, bool) else repr(item)

    lines = [f"{key} = {value(item)}" for key, item in settings.items()]
    for task in tasks:
        lines += ["[[task]]", *(f"{key} = {value(item)}" for key, item in task.items() if item is not None)]
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


TASK = {
    "name": "t",
    "data": "data.csv",
    "label": "y",
    "drop": ["z"],
    "rows": 100,
    "interval": 0,
    "deadline": 10,
}
MEMBERS = {"members": "members.csv"}
NUMBERS = TASK | {"name": "n", "label": "z", "drop": ["y"]}


def by_name(result):
    return {line["name"]: line for line in result["nodes"]}


def append(path, text):
    with path.open("a") as file:
        file.write(text)
