"""The commands of nodes, customers and subscribers."""

from pathlib import Path
from typing import Annotated

import typer

from meritnet.cli import options
from meritnet.cli.options import ClientOptions, ConnectionOptions, Json, option


def node(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="file.py:name, module:name, hf:NAME, a server's URL, or a .joblib, .pkl, .onnx or table file.",
        ),
    ],
    name: Annotated[
        str | None, option("--name", "A name to show; the model file's by default.", "NAME")
    ] = None,
    key: Annotated[
        Path | None, option("--key", "The node's key; by default it is kept under its name.", "FILE")
    ] = None,
    task: Annotated[
        list[str] | None, option("--task", "Serve only this task; may be repeated.", "NAME")
    ] = None,
    rounds: Annotated[
        int | None, option("--rounds", "Exit after this many rounds, of all tasks together.", "N", min=1)
    ] = None,
    capacity: Annotated[
        int,
        option(
            "--capacity",
            "How many customers' jobs the model may work on at once; 0 for only rounds.",
            "N",
            min=0,
        ),
    ] = 1,
    price: Annotated[
        float, option("--price", "Its fee for each row of a job, in whole units.", "UNITS", min=0)
    ] = 0,
    revise: Annotated[bool, option("--revise", "Replace this key's answer to an open round.")] = False,
    epsilon: Annotated[float | None, option("--epsilon", "The privacy that training spent.", "E")] = None,
    delta: Annotated[float | None, option("--delta", "Its delta; 0 by default.", "D")] = None,
    trial: Annotated[
        Path | None, option("--try", "Run the model on this table instead, and exit.", "DATA")
    ] = None,
    label: Annotated[
        list[str] | None,
        option("--label", "With --try, the column to score against; may be repeated.", "COLUMN"),
    ] = None,
    class_order: Annotated[
        str | None,
        option(
            "--class-order", "The classes of the model's unnamed columns: task, sorted or a list.", "A,B,..."
        ),
    ] = None,
    llm: Annotated[str | None, option("--llm", "With a chat server, its model.", "NAME")] = None,
    prompt: Annotated[
        Path | None, option("--prompt", "For a language model, the prompt, with {column}s.", "FILE")
    ] = None,
    param: Annotated[
        list[str] | None,
        option(
            "--param",
            "A parameter of a language model, such as max_tokens=2000; null removes it. An hf: model that marks "
            "spans takes labels and column, and one that marks boxes takes labels and threshold. May be repeated.",
            "NAME=VALUE",
        ),
    ] = None,
    *,
    table: options.TableOptions,
    connect: ClientOptions,
) -> None:
    """Answer rounds and customers' jobs with your model.

    The options from --id to --loss say how the table of --try is read and scored. --id, --missing and --decimal
    also apply to a MODEL that is a table. A server's token goes in MERITNET_MODEL_TOKEN.
    """
    from meritnet.cli.commands.node import run_node, run_trial
    from meritnet.node.models.loading import ModelOptions

    settings = ModelOptions(
        label[0] if label else None,
        table.only_id,
        llm,
        prompt,
        None if trial else table.missing,
        table.decimal,
        param or (),
    )
    if trial is not None:
        for_rounds = ["name", "key", "task", "rounds", "capacity", "price", "revise", "epsilon", "delta"]
        options.refuse_flags(context, [*for_rounds, *vars(connect)], "has no effect with --try")
        run_trial(model, settings, trial, table.keys(label=label) | {"class_order": class_order})
        return
    # These three also say how a table of predictions is read.
    for_trials = [name for name in vars(table) if name not in ("id", "missing", "decimal")]
    options.refuse_flags(context, for_trials, "has no effect without --try")
    keywords = connect.keywords() | {"key": key, "tasks": task or (), "epsilon": epsilon, "delta": delta}
    keywords |= {
        "class_order": class_order,
        "capacity": capacity,
        "price": int(price) if price % 1 == 0 else price,
    }
    run_node(model, settings, name, rounds, revise, keywords)


def ask(
    rows: Annotated[
        Path,
        typer.Argument(
            metavar="ROWS", help="A table with the task's columns, which the answering nodes see."
        ),
    ],
    task: options.AskedTask,
    out: Annotated[Path | None, option("--out", "Write the answers here.", "FILE")] = None,
    *,
    reading: options.ReadingOptions,
    asking: options.CustomerOptions,
    connect: ClientOptions,
    json: Json = False,
) -> None:
    """Get the network's joint answer to your own rows, as CSV."""
    from meritnet.cli.commands.ask import run_ask

    run_ask(rows, task, reading, out, asking, connect, json)


def feedback(
    labels: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table with the columns answer_id and label.")
    ],
    task: options.AskedTask,
    *,
    asking: options.CustomerOptions,
    connect: ClientOptions,
    json: Json = False,
) -> None:
    """Send the true labels of rows that the network has answered."""
    from meritnet.cli.commands.feedback import run_feedback

    run_feedback(labels, task, asking, connect, json)


def serve(
    task: options.AskedTask,
    listen: Annotated[
        str, option("--listen", "Beyond loopback, it needs the token MERITNET_SERVE_TOKEN.", "HOST:PORT")
    ] = "127.0.0.1:5000",
    *,
    asking: options.CustomerOptions,
    connect: ClientOptions,
) -> None:
    """Offer the network's answers over HTTP, as an MLflow model server."""
    from meritnet.cli.commands.serve import run_serve

    run_serve(task, listen, asking, connect)


def watch(
    task: Annotated[str | None, option("--task", "Show only this task's results.", "NAME")] = None,
    start: Annotated[
        int | None, option("--start", "Begin at this result, not the latest.", "SEQUENCE", min=1)
    ] = None,
    count: Annotated[int | None, option("--count", "Exit after this many results.", "N", min=1)] = None,
    cursor: Annotated[
        Path | None, option("--cursor", "Keep the position here, and carry on from it.", "FILE")
    ] = None,
    *,
    connect: ClientOptions,
    json: Json = False,
) -> None:
    """Follow the results: verified, in order, each once.

    In a terminal, and without --cursor, it shows a live table of each task's latest result.
    """
    from meritnet.cli.commands.watch import run_watch

    run_watch(connect, task, start, count, cursor, json)


def tasks(
    save: Annotated[
        Path | None,
        option(
            "--save",
            "Save each open round's rows as FOLDER/TASK-ROUND.csv, with the ids first. If none is open, "
            "it waits for one.",
            "FOLDER",
        ),
    ] = None,
    download: Annotated[
        Path | None,
        option(
            "--download",
            "Save each task's public data, to train on, as FOLDER/TASK.csv or .parquet.",
            "FOLDER",
        ),
    ] = None,
    key: Annotated[Path | None, option("--key", "With --save, a member's key file.", "FILE")] = None,
    name: Annotated[
        str | None, option("--name", "With --save, a member whose key is kept under its name.", "NAME")
    ] = None,
    *,
    connect: ClientOptions,
    json: Json = False,
) -> None:
    """Show each task's columns, classes, deadline and reward."""
    from meritnet.cli.commands.tasks import run_tasks

    run_tasks(connect, save, download, key, name, json)


def merge_weights(
    context: typer.Context,
    trust: Annotated[list[str], option("--trust", "Coordinators, each with its stake.", "ID=STAKE...")],
    kappa: Annotated[float, option("--kappa", "The share of the stake that must agree.", "SHARE")] = 0.51,
    max_age: Annotated[
        str, option("--max-age", "After this long without a round, a coordinator is quiet.", "TIME")
    ] = "1h",
    count: Annotated[int | None, option("--count", "Exit after this many merges.", "N", min=1)] = None,
    *,
    connect: ConnectionOptions,
    json: Json = False,
) -> None:
    """Follow several coordinators, and merge their weights by stake."""
    from meritnet.cli.commands.merge import run_merge

    run_merge([*trust, *context.args], kappa, max_age, count, connect, json)
