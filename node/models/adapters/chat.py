"""A language model behind an OpenAI-compatible chat server, such as vLLM, Ollama or llama.cpp."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.in_job import IN_JOB
from meritnet.node.models.adapters.http import Calls, ModelServer, Refused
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
from meritnet.node.models.errors import ServerError
from meritnet.protocol.wire.answer_form import PROBABILITIES, TAGS, TEXT, AnswerForm

log = logging.getLogger("meritnet.node")

LIKELIEST_TOKENS = 20  # the most that OpenAI, vLLM and Ollama give
FEW_TOKENS = 5  # enough for a confidence, and the most that some models give
MOST_CLASSES_IN_A_SCHEMA = 1000  # OpenAI's limit
MOST_REFUSALS_AT_FIRST = 50  # after so many without one reply, the rows are not the cause

# The parameters that a request can do without, and the words by which a server refuses them.
_OPTIONAL = {
    "response_format": (
        "response_format",
        "response format",
        "schema",
        "grammar",
        "structured output",
        "guided",
    ),
    "logprobs": ("logprob", "log prob"),
    "temperature": ("temperature",),
}
_ABOUT_THE_ROW = re.compile(
    r"context[ _](?:length|size|window)|too long|content[ _](?:filter|policy|management)", re.I
)

Parameters = Mapping[str, Any]


class ChatModel:
    def __init__(self, url: str, name: str, prompt: Path, parameters: Parameters) -> None:
        self._server, self._name, self._prompt = ModelServer(url), name, Prompt(prompt)
        self._own = parameters
        self._accepted: dict[str, Parameters] = {}  # of our defaults, for each form of answer

    async def predict(self, batch: Batch) -> Any:
        prompts, reader = self._prompt.for_rows(batch), ReplyReader(batch._form)
        stop = stop_time(batch, time.monotonic())
        in_job = IN_JOB.get()  # what a customer's row makes the server refuse must not change a round
        form, defaults = repr((batch._form, in_job)), self._defaults(batch._form)
        replies = refusals = 0

        async def answer(rows: slice) -> list[Answer | Gap]:
            nonlocal replies, refusals
            if stop and time.monotonic() >= stop:
                return [OUT_OF_TIME]
            try:
                async with asyncio.timeout(stop and stop - time.monotonic()):
                    reply = await self._ask(calls, prompts[rows.start], form, defaults)
            except TimeoutError:
                return [OUT_OF_TIME]
            except ServerError as error:
                refusals += 1
                refuses_all = not in_job and refusals >= min(len(batch), MOST_REFUSALS_AT_FIRST)
                if (refuses_all or not isinstance(error, Refused)) and not replies:
                    raise ServerError(str(error)) from None
                return [Gap("that the server did not give", str(error))]
            replies += 1
            return [reply if isinstance(reply, Gap) else await asyncio.to_thread(reader.read, reply)]

        async with self._server.connect(batch) as calls:
            outcomes = await calls.in_parts(answer, 1)
        if outcomes and not replies and not (in_job and refusals):
            raise ServerError(f"{self._server.name} answered no row before the deadline")
        return as_predictions(outcomes, batch)

    def _defaults(self, form: AnswerForm) -> Parameters:
        """There is no token limit: none suits every model, and the deadline ends a reply that never would."""
        defaults: dict[str, Any] = {"temperature": 0}
        if schema := _schema(form):
            named = {"name": "answer", "strict": True, "schema": schema}
            defaults["response_format"] = {"type": "json_schema", "json_schema": named}
        if form.classes and form.type != TAGS and self._own.get("logprobs", True):
            likeliest = LIKELIEST_TOKENS if form.type == PROBABILITIES else FEW_TOKENS
            defaults |= {"logprobs": True, "top_logprobs": likeliest}
        return {name: value for name, value in defaults.items() if name not in self._own}

    async def _ask(self, calls: Calls, prompt: str, form: str, defaults: Parameters) -> Reply | Gap:
        """It asks for less while the server refuses, and keeps to what the server took."""
        tried = self._accepted.get(form, defaults)
        while True:
            body = {"model": self._name, "messages": [{"role": "user", "content": prompt}], **tried}
            body |= {name: value for name, value in self._own.items() if value is not None}
            words = [word for name in _OPTIONAL.keys() & tried for word in _OPTIONAL[name]]
            try:
                reply = await calls.request("/chat/completions", body, _read_reply, words)
                break
            except Refused as refusal:
                fewer = _fewer(tried, refusal.said, may_guess=form not in self._accepted)
                if fewer is None:
                    raise
                tried = fewer
        before = self._accepted.get(form, defaults)
        self._accepted[form] = {name: tried[name] for name in before if name in tried}
        if dropped := [name for name in _OPTIONAL if name in before and name not in tried]:
            log.info("%s refuses %s, so requests go without", self._server.name, " and ".join(dropped))
        return reply


def _fewer(tried: Parameters, refusal: str, *, may_guess: bool) -> Parameters | None:
    """What to try next, or None if the parameters are not the cause."""
    optional, refusal = [name for name in _OPTIONAL if name in tried], refusal.lower()
    if "top_logprobs" in refusal and tried.get("top_logprobs", 0) > FEW_TOKENS:
        return {**tried, "top_logprobs": FEW_TOKENS}
    named = [name for name in optional if any(word in refusal for word in _OPTIONAL[name])]
    if _ABOUT_THE_ROW.search(refusal) or not (named or (may_guess and optional)):
        return None
    cause = (named or optional)[0]
    return {name: value for name, value in tried.items() if name.removeprefix("top_") != cause}


def _schema(form: AnswerForm) -> dict[str, Any] | None:
    """In the part of JSON Schema that OpenAI's strict mode takes, which other servers take too."""
    if form.type == TEXT or len(form.classes or ()) > MOST_CLASSES_IN_A_SCHEMA:
        return None
    fields: dict[str, Any] = {name: {"type": "number"} for name in form.column_names or ["answer"]}
    if form.classes:
        one = {"type": "string", "enum": list(map(str, form.classes))}
        fields = {"answer": {"type": "array", "items": one} if form.type == TAGS else one}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _read_reply(reply: Any) -> Reply | Gap:
    """Reasoning that comes in a field of its own is passed over."""
    choice = reply["choices"][0]
    message, ending = choice["message"], choice.get("finish_reason")
    content = message.get("content")
    if message.get("refusal") or ending == "content_filter":
        return Gap("that the model or its filter refused", str(message.get("refusal") or ""))
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    if content is None and ending != "length":
        return Gap("empty")
    try:
        tokens = list(map(_read_token, choice["logprobs"]["content"]))
    except (LookupError, TypeError, ValueError, AttributeError):  # the answer is of use without them
        tokens = []
    return Reply("" if content is None else str(content), tokens, ending == "length")


def _read_token(entry: Any) -> Token:
    def weighed(one: Any) -> tuple[bytes, float]:
        # JSON has no -inf, so that comes as null.
        probability = 0.0 if one["logprob"] is None else math.exp(min(0, one["logprob"]))
        return bytes(one.get("bytes") or one["token"].encode()), probability

    likeliest = list(map(weighed, entry.get("top_logprobs") or ()))
    written = weighed(entry) if "token" in entry else likeliest[0]
    # Without any alternative, every answer would seem certain.
    return Token(
        written[0], likeliest if not likeliest or written[0] in dict(likeliest) else [*likeliest, written]
    )
