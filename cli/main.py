"""The commands and their options. Each imports its work only when it runs, so that --help is quick."""

import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from meritnet.cli import options
from meritnet.cli.logs import report_failure, start_logging
from meritnet.cli.options import ClientOptions, ConfigFile, ConnectionOptions, End, Json, Start, option
from meritnet.protocol.errors import MeritnetError, UsageError, hide_passwords


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """The parser's own errors quote the argument that they are about."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = hide_passwords(message)
            raise


app = typer.Typer(
    cls=_Commands,
    help="Pay independent AI models for how good they really are. Start with: meritnet demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def command(
    *name: str, without: Collection[str] = (), **settings: Any
) -> Callable[[Callable[..., None]], object]:
    return lambda function: app.command(*name, **settings)(options.flatten_option_groups(function, without))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"meritnet {version('meritnet')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
    log_json: Annotated[bool, option("--log-json", "Log one JSON object a line.")] = False,
) -> None:
    start_logging(log_json)


@command()
def demo(
    rounds: Annotated[
        int | None, option("--rounds", "Rounds of each task; 5, or with --web no end.", "N", min=1)
    ] = None,
    web: Annotated[bool, typer.Option("--web", help="Keep it running behind the dashboard.")] = False,
    *,
    connect: ConnectionOptions,
    json: Json = False,
) -> None:
    """Run a whole network on this machine: grade models, serve a customer, and drop a broken node."""
    from meritnet.cli.demo.run import run_demo

    run_demo(rounds, web, connect, json)


@command()
def coordinator(
    config: ConfigFile,
    rounds: Annotated[
        int | None, option("--rounds", "Exit after this many more rounds of each task.", "N", min=1)
    ] = None,
    web: Annotated[str | None, option("--web", "Serve the dashboard here.", "HOST:PORT")] = None,
    check: Annotated[
        bool, option("--check", "Read everything, describe the run, and change nothing.")
    ] = False,
    *,
    connect: ConnectionOptions,
    json: Json = False,
) -> None:
    """Run rounds on your data, and publish what each node has earned."""
    # Before numpy is imported. Its idle threads would spin after each product, and slow the rounds.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from meritnet.cli.commands.coordinator import run_coordinator

    run_coordinator(config, connect, rounds, web, check, json)


@command()
def reload(config: ConfigFile) -> None:
    """Have a running coordinator take up its changed configuration, members and customers."""
    from meritnet.cli.commands.coordinator import run_reload

    run_reload(config)


@command()
def members(
    config: ConfigFile,
    action: Annotated[str, typer.Argument(metavar="list|add|remove")],
    node: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The node's id, for add and remove.")
    ] = None,
    stake: Annotated[float | None, option("--stake", "With add, its stake.", "S")] = None,
    account: Annotated[str | None, option("--account", "With add, where its pay goes.", "A")] = None,
    json: Json = False,
) -> None:
    """List the members and who has asked to join, or add or remove one at once."""
    from meritnet.cli.commands.members import run_members

    run_members(config, action, node, stake, account, json)


@command()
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
    rounds: Annotated[int | None, option("--rounds", "Exit after this many rounds.", "N", min=1)] = None,
    capacity: Annotated[
        int, option("--capacity", "How many jobs of customers the model may work on at once.", "N", min=0)
    ] = 1,
    price: Annotated[float, option("--price", "Its fee for each row of a job.", "UNITS", min=0)] = 0,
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
            "For a language model, sets a parameter; null removes it. May be repeated.",
            "NAME=VALUE",
        ),
    ] = None,
    *,
    table: options.TableOptions,
    connect: ClientOptions,
) -> None:
    """Answer rounds and customers' jobs with your model."""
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
        for_rounds = [
            "name",
            "key",
            "task",
            "rounds",
            "capacity",
            "revise",
            "epsilon",
            "delta",
            *vars(connect),
        ]
        options.refuse_flags(context, for_rounds, "has no effect with --try")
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


@command()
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


@command()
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


@command()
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


@command()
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
    """Follow the results: verified, in order, each once."""
    from meritnet.cli.commands.watch import run_watch

    run_watch(connect, task, start, count, cursor, json)


@command()
def tasks(
    save: Annotated[
        Path | None, option("--save", "Keep each open round's rows in this folder.", "FOLDER")
    ] = None,
    download: Annotated[
        Path | None,
        option("--download", "Keep each task's public data, to train on, in this folder.", "FOLDER"),
    ] = None,
    key: Annotated[Path | None, option("--key", "A member's key file, for --save.", "FILE")] = None,
    name: Annotated[
        str | None, option("--name", "A member whose key is kept under its name.", "NAME")
    ] = None,
    *,
    connect: ClientOptions,
    json: Json = False,
) -> None:
    """Show what is on offer."""
    from meritnet.cli.commands.tasks import run_tasks

    run_tasks(connect, save, download, key, name, json)


@command("id")
def show_id(
    key: Annotated[Path | None, option("--key", "A node's key file.", "FILE")] = None,
    name: Annotated[str | None, option("--name", "A node whose key is kept under its name.", "NAME")] = None,
    config: Annotated[Path | None, option("--config", "A coordinator's TOML file.", "CONFIG")] = None,
) -> None:
    """Print an id, making the key if there is none."""
    from meritnet.cli.commands.identity import print_id

    print_id(key, name, config)


@command()
def init(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A table with labels, or a folder with one subfolder a class."),
    ],
    label: Annotated[
        list[str] | None, option("--label", "The column to predict; may be repeated.", "COLUMN")
    ] = None,
    holdout: Annotated[
        float | None,
        option(
            "--holdout", "Score on this share, and write a starter model that trains on the rest.", "SHARE"
        ),
    ] = None,
    out: Annotated[Path, option("--out", "The configuration to write.", "CONFIG")] = Path("meritnet.toml"),
    contains_label: Annotated[
        list[str] | None,
        option(
            "--contains-label", "A column in which nodes are to find the label; may be repeated.", "COLUMN"
        ),
    ] = None,
    *,
    table: options.TableOptions,
) -> None:
    """Look at a data file, and write a configuration for it."""
    from meritnet.cli.commands.init import run_init

    run_init(data, table.keys(label=label, contains_label=contains_label), holdout, out)


@command(without=["files", "date_order"])
def score(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A table with the labels.")],
    predictions: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PREDICTIONS]...", help="A table or folder for each model that is no column of TRUTH."
        ),
    ] = None,
    *,
    label: Annotated[
        list[str] | None, option("--label", "The truth file's column of labels; may be repeated.", "COLUMN")
    ] = None,
    prediction: Annotated[
        list[str] | None,
        option("--prediction", "The column to score; repeat it for several values or models.", "COLUMN"),
    ] = None,
    pay_by: Annotated[
        str | None, option("--pay-by", "The paid metrics, such as auc=1,brier=1.", "METRIC=WEIGHT,...")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        option("--baseline", "The truth file's column with a naive prediction; may be repeated.", "COLUMN"),
    ] = None,
    pay_for: Annotated[str | None, option("--pay-for", "skill or contribution.", "WHAT")] = None,
    average: Annotated[
        str | None, option("--average", "binary, macro, micro or weighted.", "AVERAGE")
    ] = None,
    consensus: Annotated[
        Path | None,
        option("--consensus", "Write the files' joint answer to the unlabelled rows here.", "FILE"),
    ] = None,
    prices: Annotated[
        str | None,
        option("--prices", "Each model's price for a row, to see what a budget buys.", "NAME=PRICE,..."),
    ] = None,
    budget_per_row: Annotated[
        float | None, option("--budget-per-row", "The most that a row may cost, on average.", "UNITS")
    ] = None,
    where: Annotated[
        list[str] | None,
        option("--where", "Keep only the rows with these values; may be repeated.", "COLUMN=A,B"),
    ] = None,
    by: Annotated[
        list[str] | None, option("--by", "Also score each value of this column; may be repeated.", "COLUMN")
    ] = None,
    cluster: Annotated[
        str | None, option("--cluster", "Rows with the same value here are not independent.", "COLUMN")
    ] = None,
    time: Annotated[str | None, option("--time", "When each forecast was made.", "COLUMN")] = None,
    known_at: Annotated[str | None, option("--known-at", "When each label became known.", "COLUMN")] = None,
    report: Annotated[
        Path | None, option("--report", "Write a page that compares the models.", "FILE.html")
    ] = None,
    table: options.TableOptions,
    json: Json = False,
) -> None:
    """Rank prediction files as a round would, with no broker."""
    from meritnet.cli.commands.score import run_score

    keys = table.keys(
        label=label,
        id=table.id,
        prediction=prediction,
        baseline=baseline,
        average=average,
        where=where and options.parse_filters(where),
        by=by,
        cluster=cluster,
        time=time,
        known_at=known_at,
        report=report,
        pay_for=pay_for,
        pay_by=pay_by and options.parse_weights(pay_by),
    )
    keys |= {
        "prices": None if prices is None else options.parse_prices(prices),
        "budget_per_row": budget_per_row,
    }
    if not run_score(truth, predictions or [], keys, consensus, json):
        raise typer.Exit(1)


@command()
def report(
    config: ConfigFile,
    task: Annotated[str, option("--task", "The task whose models are compared.", "NAME")],
    out: Annotated[Path, option("--out", "The page to write.", "FILE.html")],
    since: Annotated[str | None, option("--since", "The first day or moment, in UTC.", "DATE")] = None,
    until: Annotated[
        str | None, option("--until", "The first day or moment that is left out.", "DATE")
    ] = None,
) -> None:
    """Write a page that compares a running task's models, and reveals no label."""
    from meritnet.cli.commands.report import run_report

    run_report(config, task, out, since, until)


@command()
def routes(
    config: ConfigFile,
    task: Annotated[str | None, option("--task", "Only this task.", "NAME")] = None,
    json: Json = False,
) -> None:
    """Show which nodes answer customers, how well, and what other budgets would buy."""
    from meritnet.cli.commands.routes import run_routes

    run_routes(config, task, json)


@command()
def payouts(
    config: ConfigFile,
    since: Annotated[str | None, option("--since", "The first day or moment, in UTC.", "DATE")] = None,
    until: Annotated[
        str | None, option("--until", "The first day or moment that is left out.", "DATE")
    ] = None,
    start: Start = None,
    end: End = None,
    by_task: Annotated[bool, option("--by-task", "Print a line for each node and task.")] = False,
    json: Json = False,
) -> None:
    """Print what each node is owed, as CSV."""
    from meritnet.cli.commands.accounts import run_payouts

    run_payouts(config, {"since": since, "until": until, "start": start, "end": end}, by_task, json)


@command()
def usage(
    config: ConfigFile, since: options.Since = None, until: options.Until = None, json: Json = False
) -> None:
    """Print how many rows were answered for each customer, as CSV."""
    from meritnet.cli.commands.accounts import run_usage

    run_usage(config, since, until, json)


@command()
def export(
    config: ConfigFile,
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A file to make.")],
    start: Start = None,
    end: End = None,
    force: Annotated[
        bool, option("--force", "Also reveal labels that are private or may be asked again.")
    ] = False,
) -> None:
    """Write results, with their labels and answers, for anyone to audit."""
    from meritnet.cli.commands.accounts import run_export

    run_export(config, bundle, start, end, force)


@command()
def audit(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A file from `meritnet export`.")],
    receipts: Annotated[
        Path | None, option("--receipts", "A node's receipts, which must all be honoured.", "FILE")
    ] = None,
    loss: Annotated[
        list[str] | None, option("--loss", "The operator's loss, which is run; may be repeated.", "FILE:NAME")
    ] = None,
) -> None:
    """Check a bundle, and recompute every number in it."""
    from meritnet.cli.commands.accounts import run_audit

    run_audit(bundle, receipts, loss or [])


@command("merge-weights", context_settings={"allow_extra_args": True})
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


@command()
def backup(
    config: ConfigFile, folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder to make.")]
) -> None:
    """Copy a coordinator's key and ledger, also while it runs."""
    from meritnet.cli.commands.backup import run_backup

    run_backup(config, folder)


@command()
def restore(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A backup.")], config: ConfigFile
) -> None:
    """Put a backup into the ledger that a configuration names, unless that is newer."""
    from meritnet.cli.commands.backup import run_restore

    run_restore(folder, config)


@command()
def load(
    nodes: Annotated[int, option("--nodes", "How many clients answer.", "N", min=1, max=10_000)] = 100,
    rows: Annotated[int, option("--rows", "Rows a round.", "N", min=10, max=1_000_000)] = 1000,
    rounds: Annotated[int, option("--rounds", "How many rounds to time.", "N", min=1, max=100)] = 3,
    kind: Annotated[str, option("--kind", "The kind of task.", "KIND")] = "classification",
    *,
    connect: ConnectionOptions,
    json: Json = False,
) -> None:
    """Time rounds with many made-up nodes, to size a broker of your own."""
    from meritnet.cli.commands.load import Load, run_load

    run_load(Load(nodes, rows, rounds, kind), connect, json)


def main() -> None:
    try:
        app(prog_name="meritnet")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has left, as `head` does
    except (MeritnetError, OSError) as error:
        report_failure(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
