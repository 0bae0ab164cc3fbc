"""Models that answer with text: speech recognition, question answering and text generation."""

import threading
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import find_column
from meritnet.node.models.adapters.huggingface.inputs import as_audio, media, text_columns, text_rows
from meritnet.node.models.adapters.prompt import Prompt
from meritnet.node.models.adapters.replies import Reply, answers_in
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, printable
from meritnet.protocol.wire.answer_form import TEXT

ROWS_AT_ONCE = 8
MAX_NEW_TOKENS = 128
ANSWER_TOKENS = 30  # in a span of a context
WINDOW_TOKENS, OVERLAP_TOKENS, QUESTION_CHARS = 384, 128, 200


class Transcriber:
    def __init__(self, name: str) -> None:
        import transformers

        self._name, self._lock = name, threading.Lock()
        self._pipeline: Any = transformers.pipeline(
            "automatic-speech-recognition", name, trust_remote_code=False
        )

    def predict(self, batch: Batch) -> list[str]:
        _require_text(batch, self._name)
        # Whisper needs timestamps to go past 30 seconds.
        options = {"return_timestamps": True} if self._pipeline.type == "seq2seq_whisper" else {}
        with self._lock:
            heard = [self._pipeline(as_audio(clip), **options) for clip in media(batch, self._name, "audio")]
        return [one["text"].strip()[: limits.MAX_TEXT_CHARS] for one in heard]


class Reader:
    """Finds the answer to a question in a context."""

    def __init__(self, name: str) -> None:
        import transformers

        self._name, self._lock = name, threading.Lock()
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
        with self._lock:
            return list(map(self._answer, columns[question], columns[context]))

    def _answer(self, question: str, context: str) -> str:
        import torch

        if not context.strip():
            return ""
        limit = {
            "truncation": "only_second",
            "max_length": WINDOW_TOKENS,
            "stride": OVERLAP_TOKENS,
            "padding": True,
        }
        extras = {"return_overflowing_tokens": True, "return_offsets_mapping": True, "return_tensors": "pt"}
        windows = self._tokenizer(question[:QUESTION_CHARS], context, **limit, **extras)
        with torch.inference_mode():
            logits = self._model(**{name: windows[name] for name in self._tokenizer.model_input_names})
        inside = np.array(
            [[part == 1 for part in windows.sequence_ids(n)] for n in range(len(logits.start_logits))]
        )
        starts, ends = (
            np.where(inside, one.float().numpy(), -np.inf) for one in (logits.start_logits, logits.end_logits)
        )
        size = inside.shape[1]
        is_span = np.tri(size, k=ANSWER_TOKENS - 1, dtype=bool) & ~np.tri(size, k=-1, dtype=bool)
        spans = np.where(is_span, starts[:, :, None] + ends[:, None, :], -np.inf)
        window, first, last = np.unravel_index(spans.argmax(), spans.shape)
        offsets = windows["offset_mapping"][window]
        return context[int(offsets[first][0]) : int(offsets[last][1])]


class Generator:
    """Continues or answers a prompt. Without one, it gets the row's text."""

    def __init__(self, name: str, config: Any, prompt: Prompt | None) -> None:
        import transformers

        self._name, self._prompt, self._lock = name, prompt, threading.Lock()
        self._continues = not config.is_encoder_decoder
        model: Any = (
            transformers.AutoModelForCausalLM if self._continues else transformers.AutoModelForSeq2SeqLM
        )
        self._model = model.from_pretrained(name, trust_remote_code=False)
        side = "left" if self._continues else "right"
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            name, padding_side=side, truncation_side=side, trust_remote_code=False
        )
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

    def predict(self, batch: Batch) -> Any:
        prompts = (
            self._prompt.for_rows(batch)
            if self._prompt
            else list(map("\n".join, text_rows(batch, self._name)))
        )
        texts = []
        for start in range(0, len(prompts), ROWS_AT_ONCE):
            with self._lock:
                texts += self._generate([prompt or " " for prompt in prompts[start : start + ROWS_AT_ONCE]])
        return answers_in(list(map(Reply, texts)), batch)

    def _generate(self, prompts: list[str]) -> list[str]:
        tokenizer, is_chat = self._tokenizer, bool(self._tokenizer.chat_template)
        if is_chat:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        room = min(tokenizer.model_max_length, 8192) - MAX_NEW_TOKENS * self._continues
        limit = {"padding": True, "truncation": True, "max_length": room}
        inputs = tokenizer(prompts, add_special_tokens=not is_chat, return_tensors="pt", **limit)
        tokens = self._model.generate(
            **inputs, max_new_tokens=MAX_NEW_TOKENS, do_sample=False, pad_token_id=tokenizer.pad_token_id
        )
        new = tokens[:, inputs["input_ids"].shape[1] :] if self._continues else tokens
        return list(tokenizer.batch_decode(new, skip_special_tokens=True))


def _require_text(batch: Batch, model: str) -> None:
    if batch._form.type != TEXT:
        raise UsageError(
            f"hf:{model} gives text, and task {batch.task} is of the kind {printable(batch.kind)}"
        )
