"""The file that a report goes to."""

import os
from pathlib import Path

from meritnet.coordinator.web.report.content import Report
from meritnet.coordinator.web.report.page import whole_page
from meritnet.protocol.errors import BadOption, UsageError
from meritnet.protocol.files import refuse_if_taken, write_new


def check_report_file(path: Path, option: str) -> None:
    """Before the work, which may be long."""
    refuse_if_taken(path)
    if path.is_dir():
        raise BadOption(option, f"must be a file, such as {path / 'report.html'}, and not a folder")
    if path.exists() and not path.is_file():  # a pipe or a device
        return
    if path.suffix.lower() not in (".html", ".htm"):
        raise BadOption(option, f"writes HTML, so name it {path.with_suffix('.html')}")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: permission denied")


def write_report(path: Path, report: Report) -> None:
    write_new(path, whole_page(report))
