"""A language model behind an OpenAI-compatible chat server, such as vLLM, Ollama or llama.cpp."""

import math
from pathlib import Path
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.http import ModelServer
from meritnet.node.models.adapters.prompt import Prompt
from meritnet.node.models.adapters.replies import Reply, answers_in
from meritnet.protocol.wire.answer_form import PROBABILITIES

MAX_TOKENS = 512
LIKELIEST_TOKENS = 20


class ChatModel:
    def __init__(self, url: str, name: str, prompt: Path) -> None:
        self._server, self._name, self._prompt = ModelServer(url), name, Prompt(prompt)

    async def predict(self, batch: Batch) -> Any:
        prompts = self._prompt.for_rows(batch)
        settings = {"model": self._name, "temperature": 0, "max_tokens": MAX_TOKENS}
        if batch._form.type == PROBABILITIES:
            settings |= {"logprobs": True, "top_logprobs": LIKELIEST_TOKENS}
        async with self._server.connect(batch) as calls:

            async def call(rows: slice) -> list[Reply]:
                body = settings | {"messages": [{"role": "user", "content": prompts[rows.start]}]}
                return [await calls.request("/chat/completions", body, _read_reply)]

            return answers_in(await calls.in_parts(call, 1), batch)


def _read_reply(reply: Any) -> Reply:
    choice = reply["choices"][0]
    tokens = (choice.get("logprobs") or {}).get("content") or [{}]
    likeliest = {
        str(one["token"]): math.exp(min(0, one["logprob"])) for one in tokens[0].get("top_logprobs") or ()
    }
    return Reply(str(choice["message"]["content"] or ""), likeliest)
