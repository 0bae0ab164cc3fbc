"""A pipeline that classifies text, images or audio."""

import functools
import logging
from collections import defaultdict
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.class_order import stated_order
from meritnet.node.models.adapters.huggingface.inputs import (
    as_audio,
    as_image,
    limit_length,
    media,
    text_rows,
)
from meritnet.node.models.adapters.scores import normalised
from meritnet.node.models.confidence import CONFIDENCE, PREDICTION
from meritnet.node.models.marks import plain_name
from meritnet.node.models.threads import FairLock
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, printable
from meritnet.protocol.wire.answer_form import LIST, PROBABILITIES, TAGS
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, class_key
from meritnet.protocol.wire.columns import ClassName

log = logging.getLogger("meritnet.node")

ROWS_AT_ONCE = 16


class Classifier:
    def __init__(self, name: str, config: Any, medium: str) -> None:
        import transformers

        self._name, self._medium = name, medium
        self._pipeline: Any = transformers.pipeline(f"{medium}-classification", name, trust_remote_code=False)
        self._labels = [config.id2label[index] for index in sorted(config.id2label)]
        if medium == "text":
            limit_length(self._pipeline.tokenizer, config)
        self._lock = FairLock()  # a tokenizer cannot serve two batches at once
        self._matches = functools.cache(self._match_labels)

    def predict(self, batch: Batch) -> Any:
        if not batch.classes:
            raise UsageError(f"hf:{self._name} gives classes, and task {batch.task} has none")
        if batch._form.type == LIST:
            kind = printable(batch.kind)
            raise UsageError(f"hf:{self._name} gives classes, and task {batch.task} is of the kind {kind}")
        inputs = (
            text_rows(batch, self._name) if self._medium == "text" else media(batch, self._name, self._medium)
        )
        classes, wanted = tuple(batch.classes), batch._form.type
        judges_entailment = any(label.casefold().startswith("entail") for label in self._labels)
        is_zero_shot = judges_entailment and not any(
            map(_names_of(self._labels).get, map(plain_name, classes))
        )
        stated, parts = tuple(stated_order(batch) or ()), []
        is_zero_shot = is_zero_shot and not stated
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = inputs[start : start + ROWS_AT_ONCE]
            with self._lock:
                parts += (
                    self._zero_shot(rows, classes, wanted == TAGS)
                    if is_zero_shot
                    else self._classify(rows, classes, self._matches(classes, stated))
                )
        scores = np.array(parts)
        if wanted in (PROBABILITIES, TAGS):
            return scores > 0.5 if wanted == TAGS else normalised(scores)
        return {PREDICTION: [classes[best] for best in scores.argmax(axis=1)], CONFIDENCE: scores.max(axis=1)}

    def _classify(
        self, rows: list[Any], classes: tuple[ClassName, ...], matches: dict[str, ClassName]
    ) -> list[list[float]]:
        """A class's score is the sum of its labels'."""
        options = dict[str, Any](top_k=len(self._labels))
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
        texts = ["\n".join(row).strip() or "-" for row in rows]
        names = [str(one).replace("_", " ") for one in classes]
        ranked = pipeline(texts, names, batch_size=ROWS_AT_ONCE, multi_label=several)
        return [[row["scores"][row["labels"].index(name)] for name in names] for row in ranked]

    def _match_labels(
        self, classes: tuple[ClassName, ...], stated: tuple[ClassName, ...]
    ) -> dict[str, ClassName]:
        """The task's class for each of the model's labels that has one."""
        names = _names_of(self._labels)
        matches = {label: name for name in classes for label in names.get(plain_name(name), ())}
        matches |= {
            str(name): name for name in classes if str(name) in self._labels
        }  # an exact name comes first
        if stated:
            if len(stated) != len(self._labels):
                raise UsageError(f"--class-order needs a class for each of {listed(self._labels)}")
            codes = zip(self._labels, map(ClassIndex(classes).code, stated), strict=True)
            matches = {label: classes[code] for label, code in codes if code != UNKNOWN}
        by_number = {class_key(name): name for name in classes}
        if not (matches or stated) and by_number.keys() == set(map(str, range(len(self._labels)))):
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
                raise UsageError(
                    f"{problem}. Give each label's class with --class-order, or use a zero-shot model"
                )
            log.warning("%s", problem)
        return matches


def _names_of(labels: list[str]) -> dict[str, list[str]]:
    """The labels that each name can mean. A label may list several names, as in "tabby, tabby cat"."""
    names = defaultdict(list)
    for label in labels:
        for name in {label, *label.split(",")}:
            names[plain_name(name)].append(label)
    return dict(names)
