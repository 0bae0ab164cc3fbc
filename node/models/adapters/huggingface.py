"""A Hugging Face pipeline that classifies text, images or audio."""

import functools
import io
import logging
import re
import threading
from collections import defaultdict
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import listed, printable
from meritnet.protocol.wire.columns import ClassName, File, type_of

log = logging.getLogger("meritnet.node")

ROWS_AT_ONCE = 16


class HuggingFaceModel:
    def __init__(self, name: str) -> None:
        log.info("loading %s; the first time, it is downloaded", name)
        try:
            import torch  # noqa: F401
            import transformers
        except ImportError:
            raise missing_extra("huggingface", "a Hugging Face model") from None
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            self._task = _task_of(config, name)
            self._pipeline: Any = transformers.pipeline(self._task, name, trust_remote_code=False)
        except (OSError, ValueError, ImportError) as error:
            raise UsageError(f"cannot load hf:{name}: {printable(' '.join(str(error).split()))}") from None
        self._name, self._labels = name, [config.id2label[index] for index in sorted(config.id2label)]
        self._lock = threading.Lock()  # a tokenizer cannot serve two rounds at once
        self._matches = functools.cache(self._match_labels)

    def predict(self, batch: Batch) -> list[ClassName]:
        if not batch.classes:
            raise UsageError(f"hf:{self._name} gives classes, and task {batch.task} has none")
        inputs, classes = self._inputs(batch), tuple(batch.classes)
        judges_entailment = any(label.casefold().startswith("entail") for label in self._labels)
        is_zero_shot = judges_entailment and not any(map(_names_of(self._labels).get, map(_plain, classes)))
        answers = []
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = inputs[start : start + ROWS_AT_ONCE]
            with self._lock:
                answers += self._zero_shot(rows, classes) if is_zero_shot else self._classify(rows, classes)
        return answers

    def _classify(self, rows: list[Any], classes: tuple[ClassName, ...]) -> list[ClassName]:
        """The best-scored of the labels that are among the task's classes."""
        matches, options = self._matches(classes), dict[str, Any](top_k=len(self._labels))
        if self._task == "text-classification":
            rows = [
                {"text": row[0], "text_pair": row[1]} if len(row) == 2 else "\n".join(row) for row in rows
            ]
            options |= {
                "truncation": True,
                "batch_size": len(rows) if self._pipeline.tokenizer.pad_token else 1,
            }
        elif self._task == "image-classification":
            rows = list(map(_as_image, rows))
        else:
            rows = [row.data if isinstance(row, File) else np.asarray(row, np.float32) for row in rows]
        try:
            scored = self._pipeline(rows, **options)
        except ValueError as error:
            if "ffmpeg" in str(error):
                raise UsageError("reading audio files needs the program ffmpeg; install it") from None
            raise
        return [next(matches[one["label"]] for one in row if one["label"] in matches) for row in scored]

    def _zero_shot(self, rows: list[list[str]], classes: tuple[ClassName, ...]) -> list[ClassName]:
        import transformers

        pipeline: Any = transformers.ZeroShotClassificationPipeline(
            model=self._pipeline.model, tokenizer=self._pipeline.tokenizer
        )
        names = {str(name).replace("_", " "): name for name in classes}
        ranked = pipeline(
            ["\n".join(row).strip() or "-" for row in rows], list(names), batch_size=ROWS_AT_ONCE
        )
        return [names[row["labels"][0]] for row in ranked]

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

    def _inputs(self, batch: Batch) -> list[Any]:
        """For text, each row's texts. For images and audio, the first column of files or tensors."""
        columns = [batch[name] for name in batch.columns]
        files = [values for values in columns if type_of(values) == "file"]
        if self._task == "text-classification":
            texts: list[Any] = [values for values in columns if type_of(values) == "text" and values.any()]
            texts = texts or [
                [file and file.data.decode(errors="replace") for file in values]
                for values in files
                if all(not file or file.suffix == ".txt" for file in values)
            ]
            found = [[text or "" for text in row] for row in zip(*texts, strict=True)]
        else:
            found = list(next(iter(files or [values for values in columns if values.ndim > 1]), ()))
        if not found:
            wanted = self._task.removesuffix("-classification")
            raise UsageError(
                f"hf:{self._name} needs a column of {wanted} data, and task {batch.task} has {listed(batch.columns)}"
            )
        if any(entry is None for entry in found):
            raise UsageError(f"hf:{self._name} cannot answer a row of task {batch.task} that has no file")
        return found


def _task_of(config: Any, name: str) -> Any:
    import transformers

    head = "".join(config.architectures or ())
    if "ForImageClassification" in head:
        return "image-classification"
    if "Classification" in head and type(config) in transformers.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING:
        return "audio-classification"
    if "ForSequenceClassification" in head:
        return "text-classification"
    raise UsageError(f"hf:{name} is a {head or config.model_type}, not a classifier of text, images or audio")


def _plain(name: object) -> str:
    return " ".join(re.sub(r"_|(?<=\w)-", " ", str(name)).split()).casefold()


def _names_of(labels: list[str]) -> dict[str, list[str]]:
    """The labels that each name can mean. A label may list several names, as in "tabby, tabby cat"."""
    names = defaultdict(list)
    for label in labels:
        for name in {label, *label.split(",")}:
            names[_plain(name)].append(label)
    return dict(names)


def _as_image(entry: Any) -> Any:
    from PIL import Image

    if isinstance(entry, File):
        return Image.open(io.BytesIO(entry.data)).convert("RGB")
    pixels = entry * 255 if entry.dtype.kind == "f" and entry.max() <= 1 else entry
    if pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[-1]:  # channels come first
        pixels = np.moveaxis(pixels, 0, -1)
    return Image.fromarray(pixels.squeeze().clip(0, 255).astype(np.uint8)).convert("RGB")
