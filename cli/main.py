"""The program `meritnet`. Its commands are declared in `declared/`, and do their work in `commands/`."""

import os
import sys
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from meritnet.cli import options
from meritnet.cli.declared import accounts, comparing, labelling, operating, taking_part
from meritnet.cli.logs import report_failure, start_logging
from meritnet.cli.options import option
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
    epilog="`meritnet COMMAND --help` lists a command's options. Each option is also an environment variable: "
    "--ca-file is MERITNET_CA_FILE.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _add(command: Callable[..., None], *name: str, without: Collection[str] = (), **settings: Any) -> None:
    summary = (command.__doc__ or "").partition("\n")[0]  # by default it would be cut to the width of a line
    app.command(*name, short_help=summary, **settings)(options.flatten_option_groups(command, without))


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


# In the order of --help.
_add(operating.demo)
_add(operating.coordinator)
_add(operating.reload)
_add(operating.members)
_add(taking_part.node)
_add(taking_part.ask)
_add(taking_part.feedback)
_add(taking_part.serve)
_add(taking_part.watch)
_add(taking_part.tasks)
_add(operating.show_id, "id")
_add(comparing.init)
_add(comparing.score, without=["files", "date_order"])
_add(comparing.report)
_add(labelling.review)
_add(operating.routes)
_add(accounts.payouts)
_add(accounts.usage)
_add(accounts.export)
_add(accounts.audit)
_add(taking_part.merge_weights, "merge-weights", context_settings={"allow_extra_args": True})
_add(operating.backup)
_add(operating.restore)
_add(operating.load)


def main() -> None:
    try:
        app(prog_name="meritnet")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has left, as `head` does
    except (MeritnetError, OSError) as error:
        report_failure(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
