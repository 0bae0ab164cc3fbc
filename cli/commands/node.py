"""`meritnet node`."""

from pathlib import Path
from typing import Any

from meritnet.cli.running import exit_on_signals, run
from meritnet.node import Node, try_model
from meritnet.node.models.loading import ModelOptions, default_name, load_model
from meritnet.protocol.text import counted, listed


def run_node(
    reference: str,
    options: ModelOptions,
    name: str | None,
    rounds: int | None,
    revise: bool,
    keywords: dict[str, Any],
) -> None:
    exit_on_signals()
    model = load_model(reference, options)
    run(Node(model, name=name or default_name(reference, options), **keywords).run(rounds, revise=revise))


def run_trial(reference: str, options: ModelOptions, data: Path, keys: dict[str, Any]) -> None:
    from meritnet.cli.output import number

    async def report(model: object) -> None:
        trial = await try_model(model, data, **keys)
        rows, seconds = trial["rows"], trial["seconds"]
        print(f"{counted(rows, 'row')} in {seconds:.3f} s ({rows / seconds:,.0f} a second)")
        if trial["answered"] < 1:
            print(f"{counted(round(rows * (1 - trial['answered'])), 'row')} without an answer")
        if "metrics" not in trial:
            print(f"predictions: {listed(trial['predictions'].tolist(), 5)}")
            print("name the label column with --label to see its metrics")
            return
        print(", ".join(f"{name} {number(value)}" for name, value in (trial["metrics"] or {}).items()))
        score = f"round score {number(trial['round_score'])}, where guessing is 0 and perfect is 1"
        print(trial["void"] or score)

    exit_on_signals()
    run(report(load_model(reference, options)))
