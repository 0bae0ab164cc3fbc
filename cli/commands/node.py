"""`meritnet node`."""

from pathlib import Path
from typing import Any

from meritnet.cli.running import exit_on_signals, run
from meritnet.node import Node
from meritnet.node.models.code import default_name
from meritnet.node.models.loading import load_model


def run_node(
    reference: str, name: str | None, rounds: int | None, keywords: dict[str, Any], keys: dict[str, Any]
) -> None:
    exit_on_signals()
    model = load_model(reference, keys["label"], keys["id"])
    run(Node(model, name=name or default_name(reference), **keywords).run(rounds))


def run_trial(reference: str, data: Path, keys: dict[str, Any]) -> None:
    from meritnet.cli.commands.trial import try_model

    exit_on_signals()
    run(try_model(load_model(reference, keys["label"], keys["id"]), data, keys))
