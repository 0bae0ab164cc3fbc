"""Models that answer with text: speech recognition and question answering."""

from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import find_column
from meritnet.node.models.adapters.huggingface.inputs import as_audio, media, text_columns
from meritnet.node.models.threads import FairLock
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, printable
from meritnet.protocol.wire.answer_form import TEXT

WINDOWS_AT_ONCE = 8
ANSWER_TOKENS = 30  # in a span of a context
WINDOW_TOKENS, OVERLAP_TOKENS, QUESTION_TOKENS = 384, 128, 64  # as such models are trained


class Transcriber:
    def __init__(self, name: str) -> None:
        import transformers

        self._name, self._lock = name, FairLock()
        self._pipeline: Any = transformers.pipeline(
            "automatic-speech-recognition", name, trust_remote_code=False
        )

    def predict(self, batch: Batch) -> list[str]:
        _require_text(batch, self._name)
        # Whisper needs timestamps to go past 30 seconds.
        options = {"return_timestamps": True} if self._pipeline.type == "seq2seq_whisper" else {}
        heard = []
        for clip in media(batch, self._name, "audio"):
            with self._lock:
                heard.append(self._pipeline(as_audio(clip), **options))
        return [one["text"].strip()[: limits.MAX_TEXT_CHARS] for one in heard]


class Reader:
    """Finds the answer to a question in a context."""

    def __init__(self, name: str) -> None:
        import transformers

        self._name, self._lock = name, FairLock()
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self._model: Any = transformers.AutoModelForQuestionAnswering.from_pretrained(
            name, trust_remote_code=False
        )

    def predict(self, batch: Batch) -> list[str]:
        """The columns are those named question and context, or else the shortest and the longest."""
        _require_text(batch, self._name)
        columns = text_columns(batch, self._name)
        if len(columns) < 2:
            raise UsageError(
                f"hf:{self._name} needs a column of questions and one of contexts, not only {listed(columns)}"
            )
        by_length = sorted(columns, key=lambda name: sum(map(len, columns[name])))
        question = find_column(batch, "question") or by_length[0]
        context = find_column(batch, "context") or next(name for name in by_length[::-1] if name != question)
        answers = []
        for pair in zip(columns[question], columns[context], strict=True):
            with self._lock:
                answers.append(self._answer(*pair))
        return answers

    def _answer(self, question: str, context: str) -> str:
        if not context.strip():
            return ""
        limit = {
            "truncation": "only_second",
            "max_length": WINDOW_TOKENS,
            "stride": OVERLAP_TOKENS,
            "padding": True,
        }
        extras = {"return_overflowing_tokens": True, "return_offsets_mapping": True, "return_tensors": "pt"}
        windows = self._tokenizer(self._shortened(question), context, **limit, **extras)
        count = len(windows["input_ids"])
        parts = (
            range(start, min(start + WINDOWS_AT_ONCE, count)) for start in range(0, count, WINDOWS_AT_ONCE)
        )
        _, start, end = max((self._best_span(windows, part) for part in parts), key=lambda span: span[0])
        return context[start:end]

    def _shortened(self, question: str) -> str:
        """Its end is kept, since a long question usually asks last."""
        places = self._tokenizer(
            question, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        offsets = places["offset_mapping"]
        return question[offsets[-QUESTION_TOKENS][0] :] if len(offsets) > QUESTION_TOKENS else question

    def _best_span(self, windows: Any, part: range) -> tuple[float, int, int]:
        """Its score, and its place in the context."""
        import torch

        inputs = {name: windows[name][part.start : part.stop] for name in self._tokenizer.model_input_names}
        with torch.inference_mode():
            logits = self._model(**inputs)
        inside = np.array([[sequence == 1 for sequence in windows.sequence_ids(window)] for window in part])
        starts, ends = (
            np.where(inside, one.float().numpy(), -np.inf) for one in (logits.start_logits, logits.end_logits)
        )
        size = inside.shape[1]
        is_span = np.tri(size, k=ANSWER_TOKENS - 1, dtype=bool) & ~np.tri(size, k=-1, dtype=bool)
        spans = np.where(is_span, starts[:, :, None] + ends[:, None, :], -np.inf)
        window, first, last = np.unravel_index(spans.argmax(), spans.shape)
        offsets = windows["offset_mapping"][part[window]]
        return float(spans.max()), int(offsets[first][0]), int(offsets[last][1])


def _require_text(batch: Batch, model: str) -> None:
    if batch._form.type != TEXT:
        raise UsageError(
            f"hf:{model} gives text, and task {batch.task} is of the kind {printable(batch.kind)}"
        )
