"""The labelled rows that rounds leave to checks."""

import numpy as np
import pytest

from meritnet.coordinator.tasks.samplers import make_sampler
from meritnet.coordinator.tasks.summary import summarise_task
from tests.support.data import perfect, write_csv
from tests.support.requests import OPEN


def write_rows(folder, labelled, unlabelled=0):
    rows = [(x, x % 2 if x < labelled else "", 0) for x in range(labelled + unlabelled)]
    write_csv(folder / "own.csv", ["x", "y", "z"], rows)


@pytest.fixture
def start(network, tmp_path):
    def make(labelled, unlabelled=0, **task):
        write_rows(tmp_path, labelled, unlabelled)
        return network(OPEN | {"data": "own.csv", "rows": 100, "interval": 0} | task, folder=tmp_path)

    return make


def sampler_of(net):
    return net.coordinator.tasks["t"].sampler


@pytest.mark.parametrize(
    ("labelled", "task", "kept"),
    [
        (100, {}, 25),
        (300, {}, 50),
        (2000, {}, 200),
        (6000, {}, 500),
        (2000, {"checks_per_day": 0}, 0),
        (2000, {"rows": "all"}, 0),
        (2000, {"reuse": True}, 0),
    ],
    ids=str,
)
def test_rows_are_kept_only_where_checks_need_them(start, labelled, task, kept):
    sampler = sampler_of(start(labelled, **task))
    assert len(sampler.kept_rows()) == kept and sampler.fresh_rows() == labelled - kept
    summary = summarise_task(sampler)
    assert (f"rounds leave {kept} labelled rows to those checks" in summary.facts) == bool(kept)
    assert any("may never be suspended" in one for one in summary.warnings) == (kept == 25)


def test_a_task_without_customers_keeps_none(network):
    assert not len(sampler_of(network()).kept_rows())


@pytest.mark.parametrize("task", [{}, {"consensus_file": "answers.csv"}], ids=str)
def test_rounds_stop_at_the_kept_rows_as_foretold_also_after_a_restart_and_an_edit(start, tmp_path, task):
    net = start(1000, 5000, **task)
    node, foretold = net.node("a", perfect), sampler_of(net).rounds_left()
    net.run_rounds(2)
    net.restart()
    net.run_until(lambda: net.coordinator.tasks["t"].shortage)
    assert net.coordinator.tasks["t"].schedule.latest == foretold == (18 if task else 9)
    asked = {x for batch in node.batches for x in batch["x"].tolist()}
    left = sampler_of(net).draw_checks(np.random.default_rng(0), 1000)
    assert len(left) == 100 and asked.isdisjoint(left) and left.max() < 1000
    write_rows(tmp_path, 1000, 5001)
    net.reload(OPEN | {"data": "own.csv", "rows": 100} | task)
    assert sampler_of(net).rows_for_checks() == 100 and sampler_of(net).shortage()


def test_rows_that_rounds_use_while_an_edit_is_prepared_do_not_count_as_kept(start):
    net = start(1000)
    net.node("a", perfect)
    net.run_rounds(1)
    prepared = make_sampler(sampler_of(net).task, net.ledger)
    net.run_until(lambda: net.coordinator.tasks["t"].shortage)
    prepared.catch_up(net.ledger, sampler_of(net))
    assert len(prepared.kept_rows()) == 100 and not prepared.fresh_rows()
