"""Rules of the architecture that are not about imports, and so are beyond import-linter."""

import ast
import re
from functools import cache

from meritnet.coordinator.scoring.kinds import KINDS
from tests.support.processes import ROOT

SOURCES = [
    path
    for name in ("protocol", "tables", "node", "coordinator", "cli")
    for path in (ROOT / name).rglob("*.py")
]


@cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text())))


def outside(folder):
    """Every syntax node in the other folders, with its place."""
    for path in SOURCES:
        if not path.is_relative_to(ROOT / folder):
            name = path.relative_to(ROOT)
            for node in nodes_of(path):
                yield f"{name}:{getattr(node, 'lineno', 0)}", node


def test_nothing_outside_the_kinds_folder_asks_which_kind_it_has():
    def asks(node):
        if not isinstance(node, ast.Compare | ast.Dict | ast.MatchValue):
            return False
        # These two also name a type of column and keys of a task.
        is_about_a_kind = isinstance(node, ast.Compare) and re.search(
            r"(?<!dtype)\.kind\b", ast.unparse(node)
        )
        names = KINDS.keys() - (set() if is_about_a_kind else {"text", "quantiles"})
        names_a_kind = any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
        return names_a_kind or bool(
            re.fullmatch(r".*(rules|kind|dataset)\.classes is (not )?None", ast.unparse(node))
        )

    places = [place for place, node in outside("coordinator/scoring/kinds") if asks(node)]
    # The demo states its tasks' kinds, as any configuration does.
    assert [place for place in places if not place.startswith("cli/demo/models.py")] == []


def test_only_the_ledger_knows_sql_and_its_file():
    def knows(node):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return bool(re.match(r"(SELECT|INSERT|UPDATE|DELETE|PRAGMA) |.*sqlite", node.value))
        return isinstance(node, ast.Attribute) and node.attr == "database"

    assert [place for place, node in outside("coordinator/ledger") if knows(node)] == []
