"""The dashboard over a long history, in Chromium and behind nginx under a path."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from meritnet.coordinator.ledger.location import locate
from meritnet.coordinator.web.paging import Paging
from meritnet.coordinator.web.views import Views
from tests.support.browser import address_of, behind_nginx, chromium, follow, get
from tests.support.data import NUMBERS, TASK, by_name, perfect, write_config, write_task
from tests.support.network import Network

expect.set_options(timeout=60_000)

LONG_NAME = "a very long name that many nodes have in common, to the letter"
MODEL = "def predict(batch):\n    return batch['x'] % 2 * 0.8 + 0.1\n"
CHANCES = TASK | {"kind": "probability", "rows": 60}


def chances(seed):
    return lambda batch: np.abs(
        batch["x"] % 2 - np.random.default_rng([seed, batch["x"][0]]).random(len(batch)) * 0.7
    )


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """A task that was replaced, 260 rounds of another, a node that left early, and 60 that came late."""
    folder = tmp_path_factory.mktemp("past")
    write_task(folder / "data.csv", 40_000)
    with Network(folder, [NUMBERS | {"name": "old"}]) as net:
        net.ledger.database.row("PRAGMA synchronous = OFF")
        retired = net.node("retired", perfect)
        net.run_rounds(2)
        net.remove(retired)
        net.restart(CHANCES | {"max_rounds": 260, "reward": 10**9})
        (
            net.node("original", chances(1)),
            net.node("twin", chances(1)),
            net.node("left early", chances(2), rounds=20),
        )
        net.run_rounds(255)
        for number in range(60):
            net.node(LONG_NAME, chances(10 + number))
        net.run_until(lambda: net.coordinator.finished)
        return SimpleNamespace(folder=folder, results=net.results)


@pytest.fixture
def site(past, processes, tmp_path, mosquitto):
    shutil.copytree(past.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.py").write_text(MODEL)

    def start(**task):
        write_config(
            tmp_path,
            CHANCES | task,
            broker=mosquitto.url.replace("//", "//someone:secret@"),
            web="0",
            network="default",
        )
        coordinator = processes.meritnet("coordinator", "meritnet.toml")
        return coordinator, behind_nginx(processes, address_of(coordinator))

    return start


@pytest.fixture
def page():
    with chromium() as browser:
        page, failed = browser.new_page(), []
        page.on("response", lambda response: response.status == 404 and failed.append(response.url))
        page.on("pageerror", failed.append)
        yield page
        assert failed == []


def test_the_charts_follow_the_pages_and_offer_the_whole_history(site, page):
    page.goto(site()[1] + "/")
    follow(page, re.compile("^t$"))
    for link, rounds in [
        ("Older", "136 to 235"),
        ("First", "1 to 25"),
        ("Newer", "1 to 50"),
        ("whole history", "1 to 260"),
        ("Latest", "1 to 260"),
        ("recent", "161 to 260"),
    ]:
        follow(page, link)
        expect(page.locator("#charts")).to_contain_text(f"Rounds {rounds}.")
    expect(page.locator("#joint")).to_contain_text("the joint answer: 0.")
    expect(page.locator("main")).to_contain_text("407 more rounds")
    assert "--broker mqtt://127.0.0.1:" in page.inner_text(
        "#join"
    ) and "--network default" in page.inner_text("#join")
    assert "secret" not in page.content() and "someone" not in page.content()


def test_every_node_can_be_found_and_the_pay_adds_up(site, past, page):
    url = site()[1]
    overview = json.loads(get(f"{url}/api/overview?size=200")[1])
    paid = sum(result["reward"] - result["unallocated"] for result in past.results)
    assert sum(node["paid"] for node in overview["nodes"]["items"]) == overview["paid"] == paid
    twin = by_name(past.results[-1])["twin"]["id"]
    page.goto(url + "/")
    for text, found in [("LEFT EA", "left early"), ("retired", "retired"), (twin[:8], "twin")]:
        with page.expect_navigation():
            page.get_by_role("searchbox").fill(text)
            page.keyboard.press("Enter")
        expect(page.locator("#leaderboard a.name")).to_have_text([found])
    follow(page, "old")
    expect(page.locator("#rounds tbody tr")).to_have_count(2)
    page.goto(f"{url}/nodes/{twin[:8]}")
    expect(page.locator("#why a.name")).to_have_text(["original"])
    assert "copy" not in page.inner_text("main") and page.locator("#calibration circle title").count() == 3


def test_a_newcomer_s_history_ends_where_it_began(past, monkeypatch):
    monkeypatch.setattr("meritnet.coordinator.web.views.SEARCHED_RESULTS", 100)
    with locate(str(past.folder / "state")).read() as ledger:
        views = Views(ledger, SimpleNamespace(tasks=[], online=()))
        history = views.node(by_name(past.results[-1])[LONG_NAME]["id"], Paging())["history"]
    assert 0 < len(history["items"]) <= 5 and history["next"] is None


def test_trends_are_each_node_s_own_when_its_lines_lie_in_different_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("meritnet.coordinator.ledger.line_blocks.BLOCK_LINES", 3)
    write_task(tmp_path / "data.csv", 1_000)
    with Network(tmp_path, [CHANCES]) as net:
        for number in range(10):
            net.node(f"node {number}", chances(number))
            if number in (5, 9):
                net.run_rounds(3)
        views = Views(net.ledger, net.snapshot())
        shown = {row["id"]: row["trend"] for row in views.overview(Paging())["nodes"]["items"]}
        published = [{line["id"]: line["performance"] for line in one["nodes"]} for one in net.results]
    assert shown == {node: [result.get(node) for result in published] for node in published[-1]}
    assert len(shown) == 10 and sum(trend[0] is None for trend in shown.values()) == 4


def test_on_a_small_phone_no_word_breaks_and_equal_names_can_be_told_apart(site, past, page):
    url, node = site()[1], by_name(past.results[-1])["twin"]["id"]
    page.set_viewport_size({"width": 320, "height": 600})
    broken_words = """() => {
        const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
        while (texts.nextNode()) {
            if (texts.currentNode.parentElement.closest("pre, .name")) continue;
            for (const word of texts.currentNode.data.matchAll(/[\\w,.%]+/g)) {
                range.setStart(texts.currentNode, word.index);
                range.setEnd(texts.currentNode, word.index + word[0].length);
                const boxes = [...range.getClientRects()];
                if (word[0].length < 30 && (boxes.length > 1 || boxes[0]?.right > innerWidth)) broken.push(word[0]);
            }
        }
        return broken;
    }"""
    for path in ("/tasks/t", "/results/262", f"/nodes/{node}", "/"):
        page.goto(url + path)
        assert page.evaluate(broken_words) == [], path
        assert page.locator("html, .scroll").evaluate_all(
            "all => all.every(box => box.scrollWidth <= box.clientWidth)"
        ), path
    rows = page.locator("#leaderboard .who").all_inner_texts()
    assert len(set(rows)) == len(rows) == 25 and all("offline" in row for row in rows)


def test_it_shows_who_is_online_and_what_is_down(site, page, processes, mosquitto):
    coordinator, url = site(interval="7d", min_nodes=1, name="weekly")
    node = processes.meritnet("node", "model.py", "--name", "careful", "--broker", mosquitto.url)
    page.goto(url + "/?q=careful")
    expect(page.locator(".presence")).to_have_text("online")
    expect(page.locator(".round")).to_contain_text(re.compile(r"the next opens in 7 days, at 20\d\d-"))
    node.stop()
    expect(page.locator(".presence")).to_have_text("offline")
    assert json.loads(get(f"{url}/api/overview?q=careful")[1])["nodes"]["items"][0]["live"] is False
    for stop, words in [
        (mosquitto.process.kill, "The broker is lost"),
        (coordinator.kill, "The coordinator cannot be reached"),
    ]:
        stop()
        expect(page.locator("#outage")).to_contain_text(
            re.compile(words + r".*The figures are \d+ seconds? old")
        )
        shown = page.inner_text("main")
        assert "next opens" not in shown and re.search(r"Live nodes\s+unknown", shown)


def test_the_focus_and_the_explanation_hold_still(site, page, processes, mosquitto):
    url = site(interval=0.3, deadline=0.5)[1]
    page.goto(url + "/?sort=performance&size=200")
    focused = page.get_by_role("link", name="original")
    focused.focus()
    place = page.locator("#leaderboard a.name").all_inner_texts().index("original")
    processes.meritnet("node", "model.py", "--name", "rising", "--broker", mosquitto.url)
    expect(page.locator("#leaderboard a.name").first).to_have_text("rising")
    assert page.locator("#leaderboard a.name").all_inner_texts().index("original") != place
    expect(focused).to_be_focused()

    follow(page, "rising")
    steps, newest = page.inner_text("#why ol"), page.locator("#history a").first
    expect(newest).not_to_have_text(newest.inner_text())
    expect(page.get_by_role("link", name="show the latest")).to_be_visible()
    assert page.inner_text("#why ol") == steps
