"""A report as HTML."""

from meritnet.coordinator.web import formats
from meritnet.coordinator.web.report import conclusion, grids, plots
from meritnet.coordinator.web.report.content import Report
from meritnet.coordinator.web.templating import STATIC, templates


def whole_page(report: Report) -> bytes:
    """It has its styles inside, and no script."""
    styles = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("style.css", "report.css"))
    page = templates().get_template("report/page.html")
    helpers = {"conclusion": conclusion, "grids": grids, "plots": plots, "formats": formats}
    return page.render(report=report, styles=styles, **helpers).encode(errors="replace")


def notebook_table(report: Report) -> str:
    """It has no styles, which would change the rest of a notebook."""
    table = templates().get_template("report/notebook.html")
    return table.render(report=report, conclusion=conclusion, formats=formats)
