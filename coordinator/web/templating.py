"""The templates and styles, which the dashboard and the reports share."""

from pathlib import Path

import jinja2

from meritnet.coordinator.web import charts, formats
from meritnet.protocol.records.signing import in_utc
from meritnet.protocol.text import counted, printable, short

STATIC = Path(__file__).parent / "static"
FILTERS = (
    formats.number,
    formats.percent,
    formats.tick,
    formats.percent_tick,
    formats.countdown,
    formats.moment,
    formats.span,
    in_utc,
    short,
    counted,
    printable,
    charts.scale,
    charts.fitted,
    charts.rounds_axis,
    charts.against_diagonal,
)


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(STATIC.with_name("templates")),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {function.__name__: function for function in FILTERS}
    return environment
