"""`meritnet node`."""

from pathlib import Path

from meritnet.cli.options import Connect
from meritnet.cli.running import exit_on_signals, run
from meritnet.node import Node
from meritnet.node.loading import default_name, load_code


def run_node(
    reference: str, name: str | None, key: Path | None, tasks: list[str], rounds: int | None, connect: Connect
) -> None:
    exit_on_signals()
    node = Node(
        load_code(reference), name=name or default_name(reference), key=key, tasks=tasks, **connect.keywords()
    )
    run(node.run(rounds))
