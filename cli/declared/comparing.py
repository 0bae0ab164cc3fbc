"""The commands that look at tables, and compare models."""

from pathlib import Path
from typing import Annotated

import typer

from meritnet.cli import options
from meritnet.cli.options import ConfigFile, Json, option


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
        option(
            "--baseline", "A model to beat, or the truth's column with a naive prediction.", "COLUMN_OR_MODEL"
        ),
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
