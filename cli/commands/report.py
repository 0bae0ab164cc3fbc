"""`meritnet report`: a running task's models, compared on one page."""

from pathlib import Path

from meritnet.coordinator.api.reports import report_on_task
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.web.report.conclusion import headline
from meritnet.coordinator.web.report.file import check_report_file, write_report


def run_report(config: Path, task: str, out: Path, since: str | None, until: str | None) -> None:
    check_report_file(out, "out")
    report = report_on_task(load_config(config), task, since, until)
    write_report(out, report)
    print(f"{report.title}. {headline(report)}\nThe report is in {out}.")
