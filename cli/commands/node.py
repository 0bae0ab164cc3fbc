"""`meritnet node`."""

from pathlib import Path
from typing import Any

from meritnet.cli.running import exit_on_signals, run
from meritnet.node import Node
from meritnet.node.models.loading import ModelOptions, default_name, load_model


def run_node(
    reference: str, options: ModelOptions, name: str | None, rounds: int | None, keywords: dict[str, Any]
) -> None:
    exit_on_signals()
    model = load_model(reference, options)
    run(Node(model, name=name or default_name(reference, options), **keywords).run(rounds))


def run_trial(reference: str, options: ModelOptions, data: Path, keys: dict[str, Any]) -> None:
    from meritnet.cli.commands.trial import try_model

    exit_on_signals()
    run(try_model(load_model(reference, options), data, keys))
