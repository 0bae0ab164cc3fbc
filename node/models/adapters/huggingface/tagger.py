"""A model that classifies tokens, and so marks spans in a text."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.huggingface.inputs import limit_length, marked_texts
from meritnet.node.models.adapters.huggingface.labels import Labels, read_renames
from meritnet.node.models.confidence import CONFIDENCE, PREDICTION
from meritnet.node.models.marks import Mark, Word, join_words, split_tag
from meritnet.node.models.threads import FairLock
from meritnet.protocol import limits
from meritnet.protocol.wire.classes import ClassName
from meritnet.protocol.wire.columns import Array

ROWS_AT_ONCE, WINDOWS_AT_ONCE = 16, 8
WINDOW_TOKENS = 512
# Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean, where a name may end without a blank.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af]")


@dataclass(frozen=True)
class Piece:
    start: int
    end: int
    chances: Array  # one for each of the model's tags
    context: int  # how many tokens its window had on its shorter side


class Tagger:
    """The pipeline's own grouping splits words, keeps blanks in spans, and trusts the edges of windows."""

    PARAMETERS = ("labels", "column")

    def __init__(self, name: str, config: Any, parameters: dict[str, Any]) -> None:
        import transformers

        tags = [config.id2label[index] for index in sorted(config.id2label)]
        renames = read_renames(parameters.get("labels"), [*(split_tag(tag)[1] for tag in tags), *tags], name)
        self._tags = [_renamed(tag, renames) for tag in tags]
        self._labels = Labels(name, "spans", (split_tag(tag)[1] for tag in self._tags))
        self._name, self._lock = name, FairLock()
        self._column = None if parameters.get("column") is None else str(parameters["column"])
        self._pipeline: Any = transformers.pipeline("token-classification", name, trust_remote_code=False)
        self._tokenizer = tokenizer = self._pipeline.tokenizer
        limit_length(tokenizer, config)
        tokenizer.padding_side = tokenizer.truncation_side = "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self._window = min(tokenizer.model_max_length, WINDOW_TOKENS)
        self._overlap = self._window // 4

    def predict(self, batch: Batch) -> dict[str, list[Any]]:
        classes, texts = self._labels.for_task(batch), marked_texts(batch, self._name, self._column)
        spans: list[list[Mark]] = [[] for _ in texts]
        confidence = [1.0] * len(texts)
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # so that little is padded
        for start in range(0, len(order), ROWS_AT_ONCE):
            rows = order[start : start + ROWS_AT_ONCE]
            for row, pieces in zip(rows, self._pieces([texts[row] for row in rows]), strict=True):
                spans[row], confidence[row] = self._answer(whole_words(texts[row], pieces), classes)
        return {PREDICTION: spans, CONFIDENCE: confidence}

    def _answer(self, words: list[Piece], classes: dict[str, ClassName]) -> tuple[list[Mark], float]:
        """The confidence is the chance that every word is right. Tags that mark nothing count as one."""
        is_unused = np.array([split_tag(tag)[1] not in classes for tag in self._tags])
        tagged, confidence = [], 1.0
        for word in words:
            best = word.chances.argmax()
            tagged.append(Word(word.start, word.end, self._tags[best]))
            confidence *= float(word.chances[is_unused if is_unused[best] else best].sum())
        spans = [span for span in join_words(tagged) if span["label"] in classes][: limits.MAX_MARKS]
        return [span | {"label": classes[span["label"]]} for span in spans], confidence

    def _pieces(self, texts: list[str]) -> list[list[Piece]]:
        """Windows overlap, and a token is judged by the one in which it is farthest from an edge."""
        limit = {"truncation": True, "max_length": self._window, "stride": self._overlap}
        with self._lock:
            windows = self._tokenizer(
                texts, **limit, return_overflowing_tokens=True, return_offsets_mapping=True
            )
        found: list[list[Piece]] = [[] for _ in texts]
        for window, chances in enumerate(self._chances(windows)):
            pieces = found[windows["overflow_to_sample_mapping"][window]]
            offsets = windows["offset_mapping"][window]
            places = [place for place, part in enumerate(windows.sequence_ids(window)) if part is not None]
            new = [
                Piece(
                    offsets[place][0], offsets[place][1], chances[place], min(count, len(places) - 1 - count)
                )
                for count, place in enumerate(places)
            ]
            shared = self._overlap if pieces else 0
            for back, piece in enumerate(new[:shared], -shared):
                pieces[back] = max(pieces[back], piece, key=lambda one: one.context)
            pieces += new[shared:]
        return found

    def _chances(self, windows: Any) -> Iterator[Array]:
        import torch

        for start in range(0, len(windows["input_ids"]), WINDOWS_AT_ONCE):
            part = {
                name: windows[name][start : start + WINDOWS_AT_ONCE]
                for name in self._tokenizer.model_input_names
            }
            with self._lock, torch.inference_mode():
                inputs = self._tokenizer.pad(part, return_tensors="pt").to(self._pipeline.device)
                chances = self._pipeline.model(**inputs).logits.float().softmax(-1).cpu().numpy()
            yield from chances


def whole_words(text: str, pieces: list[Piece]) -> list[Piece]:
    """A word has the chances of its first piece, since models are trained on that one."""
    words: list[Piece] = []
    for piece in pieces:
        spelt = text[piece.start : piece.end]  # some tokenizers count the blank before a word
        start, end = piece.end - len(spelt.lstrip()), piece.start + len(spelt.rstrip())
        if start >= end:
            continue
        while end < len(text) and unicodedata.combining(text[end]):  # an accent that the tokenizer removed
            end += 1
        if words and (start < words[-1].end or (start == words[-1].end and _is_in_word(text, start))):
            words[-1] = replace(words[-1], end=max(end, words[-1].end))
        else:
            words.append(replace(piece, start=start, end=end))
    return words


def _is_in_word(text: str, place: int) -> bool:
    pair = text[place - 1 : place + 1]
    return all(unicodedata.category(char)[0] in "LMN" for char in pair) and not _UNSPACED.search(pair)


def _renamed(tag: str, renames: dict[str, str]) -> str:
    place, label = split_tag(tag)
    return renames.get(tag) or (f"{place}-{renames[label]}" if label in renames else tag)
