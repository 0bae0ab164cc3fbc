"""The text of the files that `meritnet init` writes."""

import json
from typing import Any

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.tables.table import family

_COMMENTS = {
    "positive": "the class that is sought",
    "label": "never sent to nodes",
    "id": "identifies a row; never a feature",
    "contains_label": "columns in which nodes are meant to find the label",
    "files": "columns of paths, whose bytes are sent",
    "missing": "words for a missing value, besides an empty cell",
    "text": "columns to keep exactly as written",
    "rows": "per round; each row is asked once",
    "interval": "least seconds between the starts of two rounds",
    "deadline": "seconds to answer",
    "reward": "whole units paid per round",
    "smoothing": "the latest round's share of a node's score; high, since the rounds are few",
}

_MODEL = '''\
"""A starter model. It trains when the node starts; improve on it."""

{imports}from pathlib import Path

import numpy as np
import pandas as pd
from {module} import {estimator}
from sklearn.feature_extraction.text import TfidfVectorizer

HERE = Path(__file__).parent
LABEL = {label!r}
{classes}NUMBERS = {numbers!r}
DATES = {dates!r}
TEXTS = {texts!r}
FILES = {files!r}

{load}
words = {{name: TfidfVectorizer(max_features=300, token_pattern=r"\\w+|^$|\\S") for name in TEXTS}}


def strings(values):
    return ["" if pd.isna(value) else str(value) for value in values]


def read_training_file(entry):
    return entry["bytes"] if isinstance(entry, dict) else (HERE / {folder!r} / entry).read_bytes()


def features(table, read_file):
    """One row of numbers for each row of the training table, or of a batch."""
    parts = [np.asarray(table[name], dtype=float) for name in NUMBERS]
    parts += [(pd.DatetimeIndex(table[name]) - pd.Timestamp(0)).total_seconds() for name in DATES]
    parts += [words[name].transform(strings(table[name])).toarray() for name in TEXTS]
    for name in FILES:  # only how often each byte occurs: decode your format here to do better
        contents = (b"" if pd.isna(entry) else read_file(entry) for entry in table[name])
        parts.append([np.bincount(np.frombuffer(data, np.uint8), minlength=256) for data in contents])
    return np.hstack([np.reshape(part, (len(part), -1)) for part in parts]).clip(-1e30, 1e30)


for name, vectorizer in words.items():
    vectorizer.fit(strings(train[name]))
x, y = features(train, read_training_file), {labels}
model = {estimator}({starter.arguments})
model.fit(x, {starter.labels})
{starter.helpers}

def predict(batch):
    x = features(batch, lambda file: file.data)
    return {starter.predictions}
'''


def config_text(keys: dict[str, Any], leaking: list[str], training_file: str | None) -> str:
    lines = ['broker = "local"  # start one on 127.0.0.1:1883, or give a URL', "", "[[task]]"]
    for key, value in keys.items():
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        setting = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        lines.append(f"{setting:24}  # {_COMMENTS[key]}" if key in _COMMENTS else setting)
    if leaking:
        lines.append(f"# drop = {json.dumps(leaking, ensure_ascii=False)}  # these give the label away")
    if training_file:
        name = json.dumps(training_file, ensure_ascii=False)
        lines.append(f"# public_data = {name}  # lets anyone download these labelled rows")
    lines.append('# customers = "anyone"  # lets anyone on this machine use `meritnet ask`')
    lines.append('# description = "What nodes are to predict."')
    return "\n".join(lines) + "\n"


def model_text(dataset: Dataset, training_file: str, folder: str, leaking: list[str]) -> str:
    labels, starter = dataset.fingerprint.labels, dataset.kind.starter
    module, _, estimator = starter.estimator.rpartition(".")
    files = list(filter(dataset.holds_files, dataset.features))
    # Without the leaking columns, so that the model still runs once they are dropped.
    used = [name for name in dataset.features if name not in leaking] or dataset.features
    families = {name: family(dataset.table.columns[name]) for name in used if name not in files}
    texts = [name for name, kind in families.items() if kind == "text"]
    if training_file.endswith(".npz"):
        load = f"train = np.load(HERE / {training_file!r})"
    elif training_file.endswith(".parquet"):
        load = f"import polars\n\ntrain = polars.read_parquet(HERE / {training_file!r})"
    else:
        are_words = len(labels) == 1 and dataset.labels.dtype.kind != "f"
        as_text = "[*TEXTS, *FILES, LABEL]" if are_words else "[*TEXTS, *FILES]"
        options = 'dtype=as_text, keep_default_na=False, na_values=[""]'
        load = f"as_text = dict.fromkeys({as_text}, str)\n"
        load += f"train = pd.read_csv(HERE / {training_file!r}, {options})"
        for name, form in dataset.table.date_formats.items():
            if name in families:
                spelling = form.replace("%-", "%").replace("%3f", "%f").replace("%6f", "%f")
                parsed = f"pd.to_datetime(train[{name!r}], format={spelling!r}, utc=True)"
                load += f"\ntrain[{name!r}] = {parsed}.dt.tz_localize(None)"
    return _MODEL.format(
        imports="".join(
            f"import {name}\n"
            for name in ("ast", "json", "re")
            if f"{name}." in starter.labels + starter.helpers
        ),
        module=module,
        estimator=estimator,
        starter=starter,
        label=labels if len(labels) > 1 else labels[0],
        labels="np.column_stack([train[name] for name in LABEL])" if len(labels) > 1 else "train[LABEL]",
        classes=f"CLASSES = {dataset.kind.form.column_names!r}\n" * ("CLASSES" in starter.labels),
        numbers=[name for name, kind in families.items() if kind in ("numbers", "booleans", "tensors")],
        dates=[name for name, kind in families.items() if kind == "dates"],
        texts=texts,
        files=files,
        load=load,
        folder=folder,
    )
