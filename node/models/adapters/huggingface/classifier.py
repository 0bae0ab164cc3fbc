"""A pipeline that classifies text, images or audio."""

import functools
import logging
import re
import threading
from collections import defaultdict
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.huggingface.inputs import as_audio, as_image, media, text_rows
from meritnet.node.models.adapters.scores import normalised
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import PROBABILITIES, TAGS
from meritnet.protocol.wire.columns import ClassName

log = logging.getLogger("meritnet.node")

ROWS_AT_ONCE = 16


class Classifier:
    def __init__(self, name: str, config: Any, medium: str) -> None:
        import transformers

        self._name, self._medium = name, medium
        self._pipeline: Any = transformers.pipeline(f"{medium}-classification", name, trust_remote_code=False)
        self._labels = [config.id2label[index] for index in sorted(config.id2label)]
        self._lock = threading.Lock()  # a tokenizer cannot serve two rounds at once
        self._matches = functools.cache(self._match_labels)

    def predict(self, batch: Batch) -> Any:
        if not batch.classes:
            raise UsageError(f"hf:{self._name} gives classes, and task {batch.task} has none")
        inputs = (
            text_rows(batch, self._name) if self._medium == "text" else media(batch, self._name, self._medium)
        )
        classes, wanted = tuple(batch.classes), batch._form.type
        judges_entailment = any(label.casefold().startswith("entail") for label in self._labels)
        is_zero_shot = judges_entailment and not any(map(_names_of(self._labels).get, map(_plain, classes)))
        parts = []
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = inputs[start : start + ROWS_AT_ONCE]
            with self._lock:
                parts += (
                    self._zero_shot(rows, classes, wanted == TAGS)
                    if is_zero_shot
                    else self._classify(rows, classes)
                )
        scores = np.array(parts)
        if wanted in (PROBABILITIES, TAGS):
            return scores > 0.5 if wanted == TAGS else normalised(scores)
        return [classes[best] for best in scores.argmax(axis=1)]

    def _classify(self, rows: list[Any], classes: tuple[ClassName, ...]) -> list[list[float]]:
        """A class's score is the sum of its labels'."""
        matches, options = self._matches(classes), dict[str, Any](top_k=len(self._labels))
        if self._medium == "text":
            rows = [
                {"text": row[0], "text_pair": row[1]} if len(row) == 2 else "\n".join(row) for row in rows
            ]
            options |= {
                "truncation": True,
                "batch_size": len(rows) if self._pipeline.tokenizer.pad_token else 1,
            }
        else:
            rows = list(map(as_image if self._medium == "image" else as_audio, rows))
        totals = [dict.fromkeys(classes, 0.0) for _ in rows]
        for total, scored in zip(totals, self._pipeline(rows, **options), strict=True):
            for one in (one for one in scored if one["label"] in matches):
                total[matches[one["label"]]] += one["score"]
        return [list(total.values()) for total in totals]

    def _zero_shot(self, rows: list[Any], classes: tuple[ClassName, ...], several: bool) -> list[list[float]]:
        import transformers

        parts = {"model": self._pipeline.model, "tokenizer": self._pipeline.tokenizer}
        pipeline: Any = transformers.ZeroShotClassificationPipeline(**parts)
        texts, names = (
            ["\n".join(row).strip() or "-" for row in rows],
            [str(one).replace("_", " ") for one in classes],
        )
        ranked = pipeline(texts, names, batch_size=ROWS_AT_ONCE, multi_label=several)
        return [[row["scores"][row["labels"].index(name)] for name in names] for row in ranked]

    def _match_labels(self, classes: tuple[ClassName, ...]) -> dict[str, ClassName]:
        """The task's class for each of the model's labels that has one."""
        names = _names_of(self._labels)
        matches = {label: name for name in classes for label in names.get(_plain(name), ())}
        by_number = {str(name): name for name in classes}
        if not matches and by_number.keys() == set(map(str, range(len(self._labels)))):
            matches = {label: by_number[str(index)] for index, label in enumerate(self._labels)}
            log.info(
                "hf:%s: going by its labels' numbers: %s",
                self._name,
                listed(f"{a} is {b}" for a, b in matches.items()),
            )
        if unmatched := [name for name in classes if name not in matches.values()]:
            problem = f"hf:{self._name} has no label for the classes {listed(unmatched)}"
            problem += f"; its labels are {listed(self._labels)}"
            if len(classes) - len(unmatched) < 2:
                raise UsageError(f"{problem}. Use a zero-shot model, or a function that translates them")
            log.warning("%s", problem)
        return matches


def _plain(name: object) -> str:
    return " ".join(re.sub(r"_|(?<=\w)-", " ", str(name)).split()).casefold()


def _names_of(labels: list[str]) -> dict[str, list[str]]:
    """The labels that each name can mean. A label may list several names, as in "tabby, tabby cat"."""
    names = defaultdict(list)
    for label in labels:
        for name in {label, *label.split(",")}:
            names[_plain(name)].append(label)
    return dict(names)
