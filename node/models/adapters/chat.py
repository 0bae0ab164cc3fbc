"""A language model behind an OpenAI-compatible chat server, such as vLLM, Ollama or llama.cpp."""

import logging
import re
import statistics
from pathlib import Path
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import as_text, find_column
from meritnet.node.models.adapters.http import ModelServer
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import listed, printable, quoted
from meritnet.protocol.wire.columns import type_of

log = logging.getLogger("meritnet.node")

MAX_TOKENS = 512
NO_CLASS = "(no class)"
_PLACEHOLDER = re.compile(r"\{([^{}\n\"]+)\}")
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|-?\.\d+")


class ChatModel:
    def __init__(self, url: str, name: str, prompt: Path) -> None:
        self._server, self._name, self._prompt = ModelServer(url), name, prompt
        with file_errors(f"cannot read {prompt}"):
            if prompt.stat().st_size > limits.MAX_CONFIG_BYTES:
                raise UsageError(f"{prompt} is over the limit of 1 MB for a prompt")
            try:
                self._template = prompt.read_text("utf-8-sig").strip()
            except UnicodeDecodeError:
                raise UsageError(f"{prompt} is not UTF-8 text; save it as UTF-8") from None
        self._names = dict.fromkeys(_PLACEHOLDER.findall(self._template))
        if not self._names.keys() - {"classes"}:
            raise UsageError(f"{prompt} names no column; write a column's name in braces, as in {{review}}")

    async def predict(self, batch: Batch) -> list[Any]:
        cells = self._cells(batch)
        async with self._server.connect(batch) as calls:

            async def call(rows: slice) -> list[str]:
                # In one pass, so that braces in a row's text are never filled in.
                prompt = _PLACEHOLDER.sub(lambda found: _spell(cells[found[1]][rows.start]), self._template)
                body = {"model": self._name, "messages": [{"role": "user", "content": prompt}]}
                return [
                    await calls.request(
                        "/chat/completions", body | {"temperature": 0, "max_tokens": MAX_TOKENS}, _read_reply
                    )
                ]

            replies = await calls.in_parts(call, 1)
        return _answers_in(replies, batch)

    def _cells(self, batch: Batch) -> dict[str, Any]:
        cells: dict[str, Any] = {"classes": [", ".join(map(str, batch.classes or ()))] * len(batch)}
        for name in self._names:
            if column := find_column(batch, name):
                cells[name] = as_text(batch, column)
            if name not in cells or (column and type_of(batch[column]) == "file"):
                problem = (
                    f"{self._prompt} has {{{printable(name, 60)}}}, which is no column of text or numbers"
                )
                raise UsageError(f"{problem}; task {batch.task} has {listed(batch.columns, 30)}")
        return cells


def _spell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _read_reply(reply: Any) -> str:
    """Without the reasoning that some models put first."""
    return str((reply["choices"][0]["message"]["content"] or "").rpartition("</think>")[2])


def _answers_in(replies: list[str], batch: Batch) -> list[Any]:
    """The first class, or the first number, in each reply."""
    found: list[Any]
    if batch.classes:
        names = {_words(str(name)): name for name in reversed(batch.classes)} | {
            str(name): name for name in batch.classes
        }
        choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![\w-])(?:{choices})(?!\w|\.\d)")
        matches = (pattern.fullmatch(reply.strip()) or pattern.search(_words(reply)) for reply in replies)
        found = [match and names[match[0]] for match in matches]
    else:
        found = [match and float(match[0].replace(",", "")) for match in map(_NUMBER.search, replies)]
    given, wanted = [answer for answer in found if answer is not None], "class" if batch.classes else "number"
    if len(given) == len(found):
        return found
    example = quoted(replies[found.index(None)])
    problem = f"{len(found) - len(given):,} of {len(found):,} replies hold no {wanted}, such as {example}"
    if not given:
        raise UsageError(f"{problem}; make the prompt ask for only the {wanted}")
    log.warning(
        "%s: %s; those count as %s", batch.task, problem, "wrong" if batch.classes else "the others' median"
    )
    filler = NO_CLASS if batch.classes else statistics.median(given)
    return [filler if answer is None else answer for answer in found]


def _words(text: str) -> str:
    return " ".join(text.replace("_", " ").split()).casefold()
