"""The manual's links, and its worked examples."""

import re

import numpy as np
import pytest

from tests.support.data import perfect, write_csv
from tests.support.processes import ROOT
from tests.support.scoring import Series, class_rules

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_three_nodes_of_the_scoring_page_are_paid_what_it_says():
    example = (ROOT / "docs/scoring.md").read_text().split("\n## ")[1]
    rows = [line.strip("|").split("|") for line in example.splitlines() if re.match(r"\| \d\.", line)]
    right, *table = ([float(cell.replace(",", "")) for cell in row[-3:]] for row in rows)
    labels, names = np.arange(400) % 2, ("careful", "simple", "coin")
    orders = (np.random.default_rng(seed).permutation(400) for seed in range(3))
    answers = {
        name: labels ^ (order >= count) for name, count, order in zip(names, right, orders, strict=True)
    }
    result = Series(class_rules(pay_by={"accuracy": 1})).play(labels, answers)
    threshold = result["pay_threshold"]
    computed = [
        [
            line["metrics"]["accuracy"],
            line["round_score"],
            line["task_score"],
            max(0, line["task_score"] - threshold),
            line["weight"],
            line["payout"],
        ]
        for line in result["nodes"]
    ]
    np.testing.assert_allclose(np.transpose(computed), table, atol=1e-12)
    assert f"a task score of {threshold:.2f}" in example


def test_a_rare_class_raises_the_threshold_as_the_scoring_page_says():
    labels = (np.arange(400) < 5).astype(int)
    rules = class_rules(pay_by={"f1": 1}, positive=1, average="binary")
    threshold = Series(rules).play(labels, {"a": labels})["pay_threshold"]
    assert f"the first threshold is {threshold:.2f} " in (ROOT / "docs/scoring.md").read_text()


@pytest.mark.parametrize("place", range(5))
def test_rounds_take_the_labelled_rows_that_the_work_page_says(network, tmp_path, place):
    pattern = r"\| ([\d,]+) \| ([\d,]+) \| (\d+) labelled, (\d+) of work"
    row = re.findall(pattern, (ROOT / "docs/work.md").read_text())[place]
    labelled, work, *taken = (int(cell.replace(",", "")) for cell in row)
    rows = [(x, x % 2 if x < labelled else "") for x in range(labelled + work)]
    write_csv(tmp_path / "data.csv", ["x", "y"], rows)
    net = network(folder=tmp_path, drop=[], rows=500, consensus_file="answers.csv")
    net.node("a", perfect)
    [result] = net.run_rounds(1)
    assert [result["rows"], result["consensus"]["rows"]] == taken
