"""`meritnet demo`: a coordinator, six nodes, a subscriber and a customer, on a real broker."""

import asyncio
import logging
import sys
import tempfile
from collections.abc import Coroutine
from contextlib import ExitStack, aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from meritnet.cli.options import ConnectionOptions
from meritnet.cli.output import print_json
from meritnet.cli.running import exit_on_signals, run
from meritnet.coordinator import Coordinator
from meritnet.coordinator.broker.local import free_port, local_broker
from meritnet.coordinator.config.file import as_config
from meritnet.coordinator.web.serving.operator_link import OperatorLink
from meritnet.node import Node
from meritnet.protocol import subscribe
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import missing_extra
from meritnet.protocol.records.result import Result

DEFAULT_ROUNDS = 5
OWN_NETWORK = "demo"
WATCHABLE_PACE = {"interval": 4, "deadline": 3, "close_early": False}


def run_demo(rounds: int | None, web: bool, connect: ConnectionOptions, as_json: bool) -> None:
    is_endless, rounds = web and not rounds, rounds or DEFAULT_ROUNDS
    exit_on_signals()
    # Nine parties share this terminal. The failures are intended, and the story tells of them.
    logging.getLogger("meritnet").setLevel(logging.ERROR)
    logging.getLogger("meritnet.node").setLevel(logging.CRITICAL)
    logging.getLogger("meritnet.web").setLevel(logging.INFO)
    _progress("Training models on scikit-learn's digits, diabetes and cancer data ...")
    try:
        from meritnet.cli.demo.models import SERVED, prepare
        from meritnet.cli.demo.story import BUDGET, Story
    except ImportError:
        raise missing_extra("demo", "the demo") from None
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="meritnet-demo-")))
        demo = prepare()
        if connect.urls:  # where no real node or subscriber may take this coordinator for its own
            connect = replace(connect, network=connect.network or OWN_NETWORK)
        else:
            connect = replace(connect, urls=[stack.enter_context(local_broker(free_port()))])
        pace = WATCHABLE_PACE if web else {"interval": 0, "deadline": 10}
        pace = pace | {"min_nodes": len(demo.models)} | ({} if is_endless else {"max_rounds": rounds})
        customer = Identity.load(key := folder / "customer.key").id
        serving = {"customers": {"id": [customer], "feedback": ["true"]}, "budget_per_row": BUDGET}
        settings = {
            "task": [task | pace | (serving if task["name"] == SERVED else {}) for task in demo.tasks],
            "state": folder / "state",
            "members": "anyone",
        }
        address = f"127.0.0.1:{free_port()}" if web else None
        coordinator = Coordinator(settings, web=address, **connect.keywords())
        keywords: dict[str, Any] = connect.keywords() | {"coordinator": coordinator.id}
        nodes = [
            Node(model, name=name, key=folder / f"{name}.key", price=model.price, **keywords)
            for name, model in demo.models.items()
        ]
        say = _progress if as_json else partial(print, flush=True)
        story = Story(demo, as_config(settings), keywords | {"task": SERVED, "key": key}, say)
        _progress(f"A coordinator has other rows. {len(nodes)} nodes answer it over {connect.broker()} ...")

        async def play() -> None:
            graded = asyncio.Queue[Result]()

            async def follow() -> None:
                async with aclosing(subscribe(start=1, **keywords)) as stream:
                    async for record in stream:
                        if as_json:
                            print_json(record)
                        if not (result := Result.parse(record)).fees and result.round <= rounds:
                            graded.put_nowait(result)

            async def tell() -> None:
                await story.tell([await graded.get() for _ in range(rounds * len(demo.tasks))])
                if is_endless:
                    link = OperatorLink(folder / "state").at(f"http://{address}/")
                    _progress(f"\nThe rounds go on until Ctrl-C. See the dashboard as its operator:\n{link}")
                    await asyncio.Event().wait()

            await _until_one_ends(tell(), follow(), coordinator.run(), *(node.run() for node in nodes))

        run(play())


async def _until_one_ends(*work: Coroutine[Any, Any, object]) -> None:
    parties = list(map(asyncio.create_task, work))
    try:
        done, _ = await asyncio.wait(parties, return_when=asyncio.FIRST_COMPLETED)
        for party in done:
            party.result()
    finally:
        for party in parties:
            party.cancel()
        await asyncio.gather(*parties, return_exceptions=True)


def _progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
