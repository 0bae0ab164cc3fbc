import json
import os
import pty
import resource
import subprocess
from unittest.mock import ANY

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from meritnet.coordinator.broker.local import is_listening
from tests.support.browser import address_of, chromium, get
from tests.support.data import TASK, by_name, write_config, write_task
from tests.support.processes import MERITNET, wait_for

NASTY = "<script>document.title='owned'</script>"
MODEL = "def predict(batch):\n    return batch['x'] % 2 ^ (batch['x'] % 9 == 0)\n"
expect.set_options(timeout=60_000)


@pytest.fixture
def start(processes, tmp_path, mosquitto):
    def start(**task):
        write_task(tmp_path / "data.csv", 50_000)
        (tmp_path / "model.py").write_text(MODEL)
        write_config(tmp_path, TASK | task, broker=mosquitto.url, web="0")
        coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json", MERITNET_LOG_JSON="1")
        coordinator.node = lambda name, *more: processes.meritnet(
            "node", "model.py", "--name", name, "--broker", mosquitto.url, *more
        )
        return coordinator, address_of(coordinator)

    return start


def test_a_round_arrives_live_and_the_links_lead_to_why_a_node_was_paid(start):
    coordinator, site = start(min_nodes=2, interval=2, privacy_loss={"training_rows": 100})
    with chromium() as browser:
        page, requests, errors = browser.new_page(viewport={"width": 900, "height": 300}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(site + "/?sort=name")
        expect(page.locator("main")).to_contain_text("No node has been scored yet")
        page.evaluate("window.neverReloaded = true")
        coordinator.node(NASTY, "--epsilon", 2)
        coordinator.node("copy", "--epsilon", 3)
        names = page.locator("#leaderboard a.name")
        expect(names).to_have_text([NASTY, "copy"])

        names.last.focus()
        place, paid = page.evaluate("scrollY"), page.locator(".figures dd").last
        expect(paid).not_to_have_text(paid.inner_text())
        assert (
            page.evaluate("[neverReloaded, scrollY, document.activeElement.textContent]")
            == [True, place, "copy"]
            and place > 0
        )
        page.get_by_role("link", name="Node").click()
        expect(names).to_have_text(["copy", NASTY])

        page.get_by_role("link", name="t", exact=True).click()
        expect(page.locator("path.threshold")).to_have_count(1)
        page.goto(page.url + "?at=2")
        page.get_by_role("link", name="Round 2", exact=True).click()
        page.get_by_role("link", name=NASTY).click()
        expect(page.locator("h1")).to_have_text(NASTY)
        line = by_name(coordinator.results(2)[1])[NASTY]
        steps = dict(
            zip(*(page.locator(f"#why {part}").all_inner_texts() for part in ("strong", "b")), strict=True)
        )
        assert list(steps) == [
            "Metrics",
            "Skill by accuracy",
            "Skill by macro_f1",
            "Privacy losses",
            "Round score",
            "Task score",
            "Merit",
            "Duplicates",
            "Weight",
            "Payout",
        ]
        assert [steps[step] for step in ("Privacy losses", "Task score", "Payout")] == [
            "−0.020",
            f"{line['task_score']:.3f}",
            f"{line['payout']:,}",
        ]
        expect(page.locator("#classes tbody tr")).to_have_count(2)
        assert NASTY in page.title() and errors == [] and all(url.startswith(site) for url in requests)


def test_long_names_cut_no_number_short_and_a_past_round_holds_still(start):
    task = "W" * 64
    coordinator, site = start(name=task, min_nodes=2, rows=100, interval=0.3, reward=10**8)
    for name in ("W" * 64, "b"):
        coordinator.node(name)
    node = coordinator.results(25)[0]["nodes"][0]["id"]
    with chromium() as browser:
        page = browser.new_page()
        for width in (360, 830, 1100):
            page.set_viewport_size({"width": width, "height": 300})
            for path in ("/", "/results/2", f"/nodes/{node}", f"/tasks/{task}"):
                page.goto(site + path)
                boxes = page.locator("html, .scroll")
                assert boxes.evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)"), (
                    width,
                    path,
                )

        page.goto(f"{site}/tasks/{task}?size=200")
        row, newest = page.get_by_role("link", name="Round 15", exact=True), page.locator("#rounds a").first
        row.evaluate("link => link.scrollIntoView()")
        top = row.bounding_box()["y"]
        expect(newest).not_to_have_text(newest.inner_text())
        assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_api_and_metrics_of_a_private_task(start):
    coordinator, site = start(
        classes=[0, 1], rows=5000, max_rounds=3, min_nodes=2, private_scores={"epsilon": 1.0, "nodes": 2}
    )
    for name in "ab":
        coordinator.node(name)
    results = coordinator.results(3)

    def api(path):
        return json.loads(get(f"{site}/api/{path}")[1])

    second = api("overview?size=1&page=2&sort=name")["nodes"]
    assert (second["total"], second["items"][0]["name"]) == (2, "b")
    assert second["items"][0]["paid"] == sum(by_name(result)["b"]["payout"] for result in results)
    for query, names in {"reverse=false": "ab", "reverse=1": "ba", "page=2": ""}.items():
        assert [node["name"] for node in api(f"overview?sort=name&{query}")["nodes"]["items"]] == list(names)
    assert 'href="?page=2&amp;size=1&amp;sort=name#list"' in get(f"{site}/?size=1&sort=name")[1]
    assert api("results/2")["nodes"]["items"] == [line | {"live": ANY} for line in results[1]["nodes"]]
    rounds = api("tasks/t?size=2")["rounds"]
    assert ([head["round"] for head in rounds["items"]], rounds["next"]) == ([3, 2], 1)
    assert api(f"nodes/{second['items'][0]['id']}")["explained"]["classes"] is None
    paths = (
        "api/results/9",
        "api/nodes/x",
        "tasks/x",
        "nowhere",
        "api/overview?size=999",
        "?page=x",
        "?reverse=x",
        "static/../server.py",
    )
    assert [get(f"{site}/{path}")[0] for path in paths] == [404, 404, 404, 404, 400, 400, 400, 404]
    assert get(site, Host="elsewhere.example")[0] == 403

    def samples():
        families = text_string_to_metric_families(get(f"{site}/metrics")[1])
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    wait_for(
        lambda: (
            samples()["meritnet_round_duration_seconds_count", "t"]
            == 3
            == samples()["meritnet_rounds_total", "settled", "t"]
        )
    )
    found = samples()
    assert (found["meritnet_answers_total", "scored", "t"], found["meritnet_live_nodes",]) == (6, 2)
    assert found["meritnet_privacy_budget_left_ratio", "t"] == pytest.approx(0.7)
    logged = coordinator.stop().err.splitlines()
    assert logged
    assert all(json.loads(line)["message"] for line in logged)


def test_health_follows_the_broker_and_the_ledger_and_the_dashboard_ends_with_its_coordinator(
    start, mosquitto, processes, tmp_path
):
    coordinator, site = start(interval=0.5)
    coordinator.node("a")

    def health_becomes(status, text):
        wait_for(lambda: get(f"{site}/healthz") == (status, text + "\n"), lambda: get(f"{site}/healthz"))

    health_becomes(200, "ok")
    mosquitto.process.kill()
    health_becomes(503, "the broker is lost")
    mosquitto.start()
    health_becomes(200, "ok")
    written = (tmp_path / "state" / "ledger.sqlite-wal").stat().st_size
    resource.prlimit(coordinator.popen.pid, resource.RLIMIT_FSIZE, (written, resource.RLIM_INFINITY))
    health_becomes(503, "the ledger cannot be written")

    write_config(tmp_path, TASK, name="other.toml", state="other", broker=mosquitto.url)
    assert "cannot listen on" in processes.refuses(
        "coordinator", "other.toml", "--web", site.removeprefix("http://")
    )
    coordinator.kill()
    assert wait_for(lambda: not is_listening(int(site.rpartition(":")[2])))


FRAGILE_LOSS = """
import os

def cost(labels, answers):
    assert not os.path.exists("broken")
    return labels != answers
"""


def test_a_round_that_cannot_settle_fails_the_health_check_until_it_is_mended(start, tmp_path):
    (tmp_path / "costs.py").write_text(FRAGILE_LOSS)
    coordinator, site = start(loss="costs.py:cost", interval=60)
    (tmp_path / "broken").touch()
    coordinator.node("a")
    wait_for(lambda: get(f"{site}/healthz") == (503, "task t cannot finish its round; the log says why\n"))
    assert 'meritnet_task_blocked{reason="failed",task="t"} 1.0' in get(f"{site}/metrics")[1]
    (tmp_path / "costs.py").write_text(FRAGILE_LOSS.replace("broken", "mended"))
    coordinator.results(1)
    wait_for(lambda: get(f"{site}/healthz") == (200, "ok\n"))


def test_watch_redraws_in_a_terminal_and_prints_plain_lines_in_a_pipe(start, processes, mosquitto):
    start()[0].node("a")
    arguments = ("watch", "--start", "1", "--count", "2", "--broker", mosquitto.url)
    piped = processes.meritnet(*arguments).ends().out
    screen, terminal = pty.openpty()
    subprocess.run(
        [MERITNET, *arguments], stdout=terminal, env=os.environ | {"TERM": "xterm"}, timeout=60, check=True
    )
    drawn = os.read(screen, 100_000).decode()
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert "\x1b" not in piped and piped.count("result ") == 2
    assert "\x1b[1A" in drawn and "result 2" in drawn


def test_the_demo_keeps_running_behind_the_dashboard(processes):
    demo = processes.meritnet("demo", "--web")
    site = address_of(demo)
    assert wait_for(lambda: json.loads(get(f"{site}/api/overview")[1])["nodes"]["total"] == 6)
    assert "Traceback" not in demo.stop().err
