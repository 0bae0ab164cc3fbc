"""A Hugging Face model that generates text."""

import bisect
import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.huggingface.inputs import text_rows
from meritnet.node.models.adapters.prompt import Prompt
from meritnet.node.models.adapters.replies import (
    OUT_OF_TIME,
    Answer,
    Gap,
    Reply,
    ReplyReader,
    Token,
    as_predictions,
    stop_time,
)
from meritnet.node.models.threads import FairLock
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import TAGS, TEXT, AnswerForm

log = logging.getLogger("meritnet.node")

ROWS_AT_ONCE = 8
MAX_PROMPT_TOKENS = 8192
REPLY_TOKENS = 8192
CONTINUATION_TOKENS = 128  # a model that only continues text does not stop by itself
LIKELIEST_TOKENS = 20

Shortened = Callable[[int | None], str]  # a row's prompt, with each value cut to so many characters


class Generator:
    """Continues or answers a prompt. Without one, it gets the row's text."""

    def __init__(self, name: str, config: Any, prompt: Prompt | None, parameters: dict[str, Any]) -> None:
        import transformers

        self._name, self._prompt, self._lock = name, prompt, FairLock()
        self._settings = {key: value for key, value in parameters.items() if value is not None}
        self._template_settings = self._settings.pop("chat_template_kwargs", {})
        asked = self._settings.pop("max_tokens", self._settings.pop("max_new_tokens", None))
        if unknown := self._settings.keys() - vars(transformers.GenerationConfig()).keys():
            raise UsageError(f"--param {min(unknown)} is no generation setting of hf:{name}")
        if asked is not None and not (type(asked) is int and asked > 0):
            raise UsageError("--param max_tokens must be a whole number above 0")
        if self._settings.get("temperature") == 0:
            del self._settings["temperature"]
        self._settings.setdefault("do_sample", "temperature" in self._settings)

        self._has_one_window = not config.is_encoder_decoder  # for the prompt and the reply together
        model: Any = (
            transformers.AutoModelForCausalLM if self._has_one_window else transformers.AutoModelForSeq2SeqLM
        )
        self._model = model.from_pretrained(name, trust_remote_code=False)
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            name, padding_side="left" if self._has_one_window else "right", trust_remote_code=False
        )
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._only_continues = self._has_one_window and not self._tokenizer.chat_template
        positions = getattr(config.get_text_config(), "max_position_embeddings", None) or math.inf
        self._window = int(min(self._tokenizer.model_max_length, positions))
        self._reply_tokens = asked or (CONTINUATION_TOKENS if self._only_continues else REPLY_TOKENS)
        kept_free = min(self._reply_tokens, self._window // 4) if self._has_one_window else 0
        self._prompt_tokens = min(self._window - kept_free, MAX_PROMPT_TOKENS)

    def predict(self, batch: Batch) -> Any:
        stop, reader = stop_time(batch, time.monotonic()) or math.inf, ReplyReader(batch._form)
        with self._lock:
            prompts = self._prompts(batch)
        outcomes: list[Answer | Gap] = []
        for start in range(0, len(prompts), ROWS_AT_ONCE):
            part = prompts[start : start + ROWS_AT_ONCE]
            with self._lock:
                replies = self._generate(part, batch._form, stop) if time.monotonic() < stop else []
            is_late = time.monotonic() >= stop
            read = [
                OUT_OF_TIME if is_late and (reply.is_cut_off or self._only_continues) else reader.read(reply)
                for reply in replies
            ]
            outcomes += read or [OUT_OF_TIME] * len(part)
        return as_predictions(outcomes, batch)

    def _prompts(self, batch: Batch) -> list[list[int]]:
        """A long row's values are shortened, so that the instructions and the chat template stay whole."""
        rows: list[Shortened] = (
            [functools.partial(self._prompt.fill, values) for values in self._prompt.values(batch)]
            if self._prompt
            else [functools.partial(_joined, texts) for texts in text_rows(batch, self._name)]
        )
        prompts = [self._encode(row(None)) for row in rows]
        long_rows = [place for place, tokens in enumerate(prompts) if len(tokens) > self._prompt_tokens]
        for place in long_rows:
            prompts[place] = self._longest_that_fits(rows[place])
        if long_rows:
            problem = f"{len(long_rows):,} of {len(rows):,} rows are over the model's {self._prompt_tokens:,} tokens"
            log.warning("%s: %s, so it gets only the start of their text", batch.task, problem)
        return prompts

    def _longest_that_fits(self, row: Shortened) -> list[int]:
        lengths = range(min(len(row(None)), 20 * self._prompt_tokens))
        too_long = bisect.bisect(
            lengths, self._prompt_tokens, key=lambda chars: len(self._encode(row(chars)))
        )
        if too_long <= 1:
            room = f"hf:{self._name} takes {self._prompt_tokens:,} tokens"
            raise UsageError(f"{room}, and the prompt leaves no room for a row's text; shorten it")
        return self._encode(row(too_long - 1))

    def _encode(self, prompt: str) -> list[int]:
        tokenizer, is_chat = self._tokenizer, bool(self._tokenizer.chat_template)
        if is_chat:
            chat = [{"role": "user", "content": prompt}]
            prompt = tokenizer.apply_chat_template(
                chat, add_generation_prompt=True, tokenize=False, **self._template_settings
            )
        return list(tokenizer(prompt or " ", add_special_tokens=not is_chat, verbose=False)["input_ids"])

    def _generate(self, prompts: list[list[int]], form: AnswerForm, stop: float) -> list[Reply]:
        tokenizer = self._tokenizer
        inputs = tokenizer.pad({"input_ids": prompts}, return_tensors="pt", verbose=False)
        used = (
            inputs["input_ids"].shape[1] if self._has_one_window else 1
        )  # a decoder has a token to start it
        steps: list[Any] = []

        def note_likeliest(_: Any, scores: Any) -> Any:
            steps.append(scores.float().softmax(-1).topk(LIKELIEST_TOKENS))
            return scores

        # A beam search has no one sequence of alternatives.
        beams = self._settings.get("num_beams") or self._model.generation_config.num_beams or 1
        settings = {
            "max_new_tokens": min(self._reply_tokens, self._window - used),
            "max_time": None if stop == math.inf else stop - time.monotonic(),
            "pad_token_id": tokenizer.pad_token_id,
            "logits_processor": [note_likeliest]
            if form.classes and form.type != TAGS and beams == 1
            else None,
        }
        written = self._model.generate(**inputs, **settings | self._settings)[:, used:].tolist()
        return [
            self._reply(ids, [(step.indices[row], step.values[row]) for step in steps], form)
            for row, ids in enumerate(written)
        ]

    def _reply(self, ids: list[int], steps: list[tuple[Any, Any]], form: AnswerForm) -> Reply:
        ends = self._model.generation_config.eos_token_id
        ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.pad_token_id}
        length = next((place + 1 for place, one in enumerate(ids) if one in ends), None)
        text = self._tokenizer.decode(ids[:length], skip_special_tokens=True)
        is_cut_off = length is None
        if self._only_continues:  # after its answer, it goes on to make up more rows
            line, has_ended, _ = text.lstrip().partition("\n")
            text, is_cut_off = (text, False) if form.type == TEXT else (line, is_cut_off and not has_ended)
        spelt = functools.cache(self._spelling)
        tokens = [
            Token(spelt(one), list(zip(map(spelt, likeliest.tolist()), chances.tolist(), strict=True)))
            for one, (likeliest, chances) in zip(ids[:length], steps, strict=False)
        ]
        return Reply(text, tokens, is_cut_off)

    def _spelling(self, token: int) -> bytes:
        # Alone, a token of SentencePiece loses the space before it.
        begins_word = (self._tokenizer.convert_ids_to_tokens(token) or "").startswith("▁")
        return (" " * begins_word + str(self._tokenizer.decode([token], skip_special_tokens=True))).encode()


def _joined(texts: tuple[str, ...], most_chars: int | None) -> str:
    return "\n".join(text[:most_chars] for text in texts)
