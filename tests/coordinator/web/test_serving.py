"""The page of serving and its JSON, over a simulated network: the figures, and who may see which."""

import asyncio
import json
from typing import get_args

import pytest
from aiohttp.test_utils import TestClient, TestServer

from meritnet.coordinator.audit.statement import used
from meritnet.coordinator.domain.routes import NETWORK, Quality
from meritnet.coordinator.domain.serving_counts import Alert, ServingCounts
from meritnet.coordinator.scoring.joint.curve import TOO_FEW_LABELS
from meritnet.coordinator.serving.stored_curve import CurveSource
from meritnet.coordinator.web.paging import Paging
from meritnet.coordinator.web.server import Site
from meritnet.coordinator.web.serving.operator_link import FILE_NAME, OperatorLink
from meritnet.coordinator.web.serving.public import HELD_SECONDS, STEP_ROWS, PublicStatus
from meritnet.coordinator.web.serving.views import CAUSES, ServingViews
from meritnet.protocol.text import short
from meritnet.protocol.wire.serving import Cause
from tests.support.processes import wait_for
from tests.support.vendors import Market, Vendors

KEY = "k" * 43
OPERATOR = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    """It has answered 400 rows with feedback, refused two requests, and paid the fees."""
    vendors = Vendors.generated({"small": 1, "medium": 10, "large": 30}, labelled=1200)
    with Market(tmp_path_factory.mktemp("market"), vendors, budget_per_row=12, check_share=0.1) as net:
        net.cost = int(net.ask(400, 50, feedback=True)[1].sum())
        net.asker.ask(x=[0.5])
        net.customer().ask(x=[1])
        net.run_for(65)
        yield net


@pytest.fixture(autouse=True)
def _no_curves(request, monkeypatch):
    """A curve takes seconds to draw, which would go on beside later tests."""
    if not request.node.get_closest_marker("long"):
        monkeypatch.setattr(CurveSource, "draw", lambda *_: TOO_FEW_LABELS)


def fetch(net, paths, headers=None, key=KEY, first=None):
    """`first` is the snapshot that the dashboard started with."""

    async def each():
        site = Site(net.ledger, first or net.snapshot(), True, key)
        site.update(net.snapshot())
        async with TestClient(TestServer(site.app)) as client:
            return [await (await client.get(path, headers=headers)).text() for path in paths]

    return asyncio.run(each())


def test_the_figures_are_those_of_the_answers_the_bills_and_the_signed_results(net):
    [view] = map(json.loads, fetch(net, ["/api/tasks/t/serving"], OPERATOR))
    requests, [usage] = view["requests"], used(net.ledger, None, None)
    assert (requests["answered"], requests["rows"], requests["refused"]) == (8, 400, 2)
    assert {one["cause"]: one["requests"] for one in requests["refusals"]} == {
        "bad_rows": 1,
        "not_a_customer": 1,
    }
    assert 0 < requests["latency"]["mean"] <= requests["latency"]["p99"]
    billed = {"rows": 400, "credited": 0, "cost": net.cost, "cost_per_row": net.cost / 400}
    assert view["billed"] == {"today": billed, "week": billed, "ever": billed} and usage.cost == net.cost
    assert view["customers"]["items"] == [
        {"id": net.key.id, "account": None, "today": billed, "week": billed}
    ]
    fees = [result for result in net.results if result.get("fees")]
    assert view["paid"] == {
        "for_rows": net.cost,
        "for_checks": sum(result["fees"]["for_checks"] for result in fees),
        "paid": sum(result["reward"] for result in fees),
    }
    first, second = view["route"]["nodes"][:2]
    assert [[first["name"]], [second["name"]]] == net.plan[:2] and first["share"] == 1 > second["share"] > 0
    joint = view["quality"][0]
    assert (view["metric"], joint["id"], joint["feedback"]["rows"]) == ("accuracy", None, 400)
    assert joint["feedback"]["value"] == pytest.approx(joint["rounds"]["value"], abs=0.05)


def test_money_is_the_same_without_the_coordinators_memory_and_however_often_it_is_read(net):
    views, snapshot = ServingViews(net.ledger), net.snapshot()
    before = views.task("t", Paging(), snapshot, True)
    after = views.task("t", Paging(), snapshot.model_copy(update={"tasks": []}), True)
    assert all(after[key] == before[key] for key in ("billed", "paid", "paid_nodes", "customers"))
    assert before["paid"]["for_checks"] > 0 and after["requests"] is None
    later = views.task(
        "t", Paging(), snapshot.model_copy(update={"taken_at": snapshot.taken_at + 7 * 86_400}), True
    )
    assert (later["paid"]["paid"], later["billed"]["week"]["rows"], later["billed"]["ever"]["rows"]) == (
        0,
        0,
        400,
    )


def test_a_nodes_fees_add_up_to_what_the_results_have_paid_it(net):
    node = net.nodes["large"].id
    [view] = map(json.loads, fetch(net, [f"/api/nodes/{node}"]))
    lines = [
        line for result in net.results for line in result["nodes"] if line["id"] == node and line.get("fees")
    ]
    rows, checks = (sum(fee[key] for line in lines for fee in line["fees"]) for key in ("rows", "checks"))
    assert [(step["step"], step["value"]) for step in view["serving"][0]["steps"]] == [
        ("Customers' rows", 30 * rows),
        ("Checks", 30 * checks),
        ("Fees", sum(line["payout"] for line in lines)),
    ]
    *parts, payout = (step["value"] for step in view["steps"])
    assert sum(parts) == payout == lines[-1]["payout"]


@pytest.mark.parametrize(
    ("key", "headers"),
    [(KEY, {}), (KEY, {"Authorization": "Bearer wrong"}), (KEY, {"Authorization": "Bearer é"}), (None, {})],
)
def test_only_the_operator_sees_who_the_customers_are(net, key, headers):
    pages = [
        "/tasks/t",
        "/tasks/t/serving",
        f"/nodes/{net.nodes['small'].id}",
        f"/results/{len(net.results)}",
    ]
    paths = ["/", "/api/overview", "/metrics", *pages, *(f"/api{page}" for page in pages)]
    texts = dict(zip(paths, fetch(net, paths, headers, key), strict=True))
    assert not [path for path, text in texts.items() if short(net.key.id) in text or KEY in text]
    assert "1 customer in" in texts["/tasks/t/serving"]
    assert net.key.id in fetch(net, ["/tasks/t/serving"], OPERATOR)[0]


@pytest.mark.long
def test_the_curve_is_drawn_once_and_has_todays_budget(net, monkeypatch):
    drawn, draw = [], CurveSource.draw
    monkeypatch.setattr(CurveSource, "draw", lambda *given: drawn.append(1) or draw(*given))
    views = ServingViews(net.ledger)
    wait_for(lambda: views.task("t", Paging(), net.snapshot(), False)["curve"])
    curve = views.task("t", Paging(), net.snapshot(), False)["curve"]
    assert (
        12 in [one["budget"] for one in curve["routes"]] and len(curve["single_nodes"]) == 3 and drawn == [1]
    )


def test_every_cause_of_a_refusal_has_its_words():
    assert CAUSES.keys() == {*get_args(Cause), "expired"}


@pytest.mark.parametrize("path", ["/", "/tasks/t"])
def test_the_operator_gets_live_counts_on_every_page_and_others_are_told_that_theirs_are_late(net, path):
    earlier = net.snapshot().model_copy(deep=True)
    earlier.tasks[0].serving.latencies = [0]
    [public], [own] = (fetch(net, [path], headers, first=earlier) for headers in ({}, OPERATOR))
    assert ">0 requests answered" in public and "a minute late" in public
    assert ">8 requests answered" in own and "a minute late" not in own


def test_no_public_figure_moves_when_a_check_is_drawn_or_judged(tmp_path):
    vendors = Vendors.generated({"small": 1, "large": 30}, labelled=900)
    with Market(tmp_path, vendors, budget_per_row=12, check_share=0.2) as net:
        public, views = PublicStatus(), ServingViews(net.ledger)

        def billed(is_operator):
            return views.task("t", Paging(), net.snapshot(), is_operator)["billed"]["ever"]["rows"]

        def about_checks(snapshot):
            task = snapshot.tasks[0]
            counts = task.serving
            return task.fresh_rows, counts.checks, counts.checks_left, counts.rows, counts.quality["checks"]

        before = about_checks(public.follow(net.snapshot(), 0))
        assert billed(False) == 0
        net.ask(100, 20)
        assert (billed(False), billed(True)) == (0, 100)
        whole = about_checks(net.snapshot())
        assert all(now != then for now, then in zip(whole, before, strict=True))
        for now in (1, HELD_SECONDS, 2 * HELD_SECONDS - 1):
            assert about_checks(public.follow(net.snapshot(), now)) == before
        assert about_checks(public.follow(net.snapshot(), 2 * HELD_SECONDS)) == (*whole[:-1], {})
        net.run_for(2 * HELD_SECONDS)
        assert billed(False) == 100


def test_public_sums_of_losses_move_only_in_steps_that_hide_a_rows_label(net):
    public, snapshot, shown = PublicStatus(), net.snapshot(), set()
    for rows in range(3 * STEP_ROWS):
        alert = Alert(name="n", since=1, evidence=f"wrong on {rows}")
        snapshot.tasks[0].serving = ServingCounts(
            quality={"feedback": {NETWORK: Quality(rows, 1)}}, alerts={"n": alert}
        )
        counts = public.follow(snapshot, rows).tasks[0].serving
        shown |= {one.rows for one in counts.quality["feedback"].values()} | {counts.alerts["n"].evidence}
    assert shown == {STEP_ROWS, 2 * STEP_ROWS, "wrong on 0"}


def test_a_node_cannot_read_that_it_is_being_checked_but_everyone_reads_why_it_was_suspended(tmp_path):
    vendors = Vendors.generated({"small": 1, "medium": 10, "large": 30}, labelled=1800)
    with Market(tmp_path, vendors, budget_per_row=12) as net:
        vendors.on_jobs["small"], node = net.guessing, net.nodes["small"].id
        for _ in range(200):
            if node in net.counts.alerts:
                break
            net.ask(4, 4)
        paths = [
            "/",
            "/api/overview",
            "/tasks/t/serving",
            "/api/tasks/t/serving",
            f"/nodes/{node}",
            "/metrics",
        ]
        evidence = net.counts.alerts[node].evidence.split(" on ")[0]
        assert [evidence in text for text in fetch(net, paths, OPERATOR)] == [False] + [True] * 5
        assert not [text for text in fetch(net, paths) if evidence in text or "under suspicion" in text]
        assert net.rows_until_suspended(1000) < 1000
        assert all(net.counts.suspended[node].evidence in text for text in fetch(net, paths))
        assert fetch(net, ["/"])[0].count(">suspended in t<") == 1


def test_the_operators_key_is_private_and_stays_until_its_file_is_deleted(tmp_path, caplog):
    caplog.set_level("INFO")
    (link := OperatorLink(tmp_path)).store("http://127.0.0.1:1/")
    path = tmp_path / FILE_NAME
    assert json.loads(path.read_text())["link"] == f"http://127.0.0.1:1/operator?key={link.key}"
    assert path.stat().st_mode & 0o077 == 0 and str(path) in caplog.text and link.key not in caplog.text
    assert OperatorLink(tmp_path).key == link.key
    path.unlink()
    assert OperatorLink(tmp_path).key != link.key
    path.write_text("damaged")
    assert OperatorLink(tmp_path).key != link.key and "gets a new link" in caplog.text
