"""The command that brings people into a labelling job."""

from pathlib import Path
from typing import Annotated

from meritnet.cli.options import ConfigFile, option


def review(
    config: ConfigFile,
    task: Annotated[str, option("--task", "The task whose consensus file is reviewed.", "NAME")],
    out: Annotated[Path, option("--out", "The project's folder, or with --merge the file to write.", "PATH")],
    below: Annotated[
        float | None, option("--below", "Send the rows with a lower confidence, such as 0.9.", "CONFIDENCE")
    ] = None,
    merge: Annotated[
        list[Path] | None, option("--merge", "Label Studio's export; may be repeated.", "EXPORT.json")
    ] = None,
    column: Annotated[
        str | None, option("--column", "The text or image that spans or boxes lie on.", "COLUMN")
    ] = None,
    again: Annotated[
        bool, option("--again", "Also send the rows that were skipped or never merged.")
    ] = False,
) -> None:
    """Send the doubtful answers to people in Label Studio, or merge what they said."""
    from meritnet.cli.commands.review import run_review

    run_review(config, task, out, below, merge or [], column, again)
