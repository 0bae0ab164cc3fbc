"""What the pages say and how they behave, in Chromium, over simulated networks."""

import json
import re
from contextlib import contextmanager
from statistics import fmean

import numpy as np
import pytest
from playwright.sync_api import expect

from meritnet.coordinator.web.formats import number
from tests.support.browser import Dashboard, checked_page, chromium, follow, get
from tests.support.data import NUMBERS, TASK, by_name, perfect, write_csv, write_task, wrong_on
from tests.support.network import Network

expect.set_options(timeout=60_000)

PHONE = {"width": 390, "height": 500}
LONG = "a-very-long-name-that-two-nodes-have-in-common-up-to-the-end-"
ODD_NAMES = ["José", "O\u2019Brien", "Zoe\u0308", "two  spaces", "Émile", LONG + "v1", LONG + "v2"]
CHANCES = TASK | {"name": "p", "kind": "probability"}
OUTPUTS = TASK | {"name": "m", "data": "two.csv", "label": ["low", "high"], "drop": []}


def noisy(seed, share=0.2):
    def predict(batch):
        errs = np.random.default_rng([seed, batch["x"][0]]).random(len(batch)) < share
        right = perfect(batch)
        return np.where(errs, 1 - right if batch.kind == "classification" else right + 3, right)

    return predict


@contextmanager
def simulated(folder, *tasks, rows=10_000):
    write_task(folder / "data.csv", rows)
    with Network(folder, tasks) as net:
        net.ledger.database.row("PRAGMA synchronous = OFF")
        yield net


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with checked_page(browser, viewport={"width": 1280, "height": 800}) as opened:
        yield opened


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """61 nodes with a standing, in a task that has finished, and one that came too late to be scored."""
    with simulated(tmp_path_factory.mktemp("crowd"), TASK | {"max_rounds": 30, "min_nodes": 61}) as net:
        for place, name in enumerate([*ODD_NAMES, *(f"node {n}" for n in range(1, 54))]):
            net.node(name, noisy(place))
        net.node("worst", noisy(99, 0.9))
        net.run_to_end()
        net.node("newcomer", perfect)
        net.run_for(5)
        with Dashboard(net) as site:
            yield site.url


@pytest.fixture(scope="module")
def long_history(tmp_path_factory):
    """`champion` leads for 87 of 150 rounds, and leaves. The task is removed afterwards."""
    task = TASK | {"max_rounds": 150, "min_nodes": 6, "rows": 40}
    with simulated(tmp_path_factory.mktemp("history"), task) as net:
        net.node("champion", perfect, rounds=87)
        for seed in range(6):
            net.node(f"node {seed}", noisy(seed))
        net.run_until(lambda: net.coordinator.finished, limit=6000)
        net.reload(NUMBERS)
        net.run_for(1)
        with Dashboard(net) as site:
            yield site.url, net.results[:150]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """Three rounds each of classes, numbers, probabilities and two outputs."""

    def model(seed):
        def predict(batch):
            noise = np.random.default_rng([seed, batch["x"][0]]).random(len(batch))
            if batch.kind == "probability":
                return np.abs(batch["x"] % 2 - noise * 0.7)
            if batch.kind == "multi_regression":
                return np.stack([batch["x"] % 17 + noise, batch["x"] % 13 * 100 + 100 * noise], axis=1)
            return noisy(seed)(batch)

        return predict

    folder = tmp_path_factory.mktemp("kinds")
    write_csv(
        folder / "two.csv", ["x", "low", "high"], [(x, x % 17 + 0.1, x % 13 * 100.5) for x in range(999)]
    )
    tasks = [task | {"max_rounds": 3, "min_nodes": 3} for task in (TASK, NUMBERS, CHANCES, OUTPUTS)]
    with simulated(folder, *tasks) as net:
        for seed, name in enumerate(["a", "b", LONG]):
            net.node(name, model(seed))
        net.run_to_end()
        with Dashboard(net) as site:
            yield site.url, {name: [one for one in net.results if one["task"] == name] for name in "tnpm"}


def names(page):
    return page.locator("#leaderboard a.name").all_text_contents()


def search(page, text):
    with page.expect_navigation():
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")


def hover_over_last_round(page, chart):
    area = chart.locator(".area")
    area.hover(position={"x": area.bounding_box()["width"] - 2, "y": 50})
    rows = page.locator("#tip p")
    return dict(zip(*(rows.locator(part).all_inner_texts() for part in ("bdi", "b")), strict=True))


def steps(page):
    parts = (page.locator(f"#why li > {part}").all_inner_texts() for part in ("strong", "b", "span"))
    return {step: (value, how) for step, value, how in zip(*parts, strict=True)}


def test_the_view_stays_while_ranks_swap(tmp_path, page):
    with simulated(tmp_path, TASK | {"smoothing": 1, "min_nodes": 12}) as net:
        for seed in range(12):
            net.node(f"node {seed}", noisy(seed))
        net.run_rounds(1)
        with Dashboard(net) as site:
            page.set_viewport_size({"width": 1280, "height": 200})
            page.goto(site.url)
            # Past the table's head, which the browser would otherwise hold still.
            page.locator("#leaderboard tbody tr").nth(1).evaluate("row => row.scrollIntoView()")
            top, orders = page.locator("#leaderboard").bounding_box()["y"], set()
            for _ in range(4):
                [result] = net.run_rounds(1)
                expect(page.locator(".figures dd").nth(1)).to_have_text(str(result["sequence"]))
                orders.add(tuple(names(page)))
                assert page.locator("#leaderboard").bounding_box()["y"] == pytest.approx(top, abs=2)
            assert len(orders) == 4

            # A history does rely on the browser holding a row still.
            net.run_rounds(12)
            page.goto(f"{site.url}/nodes/{result['nodes'][0]['id']}")
            row = page.locator("#history tr[data-key='12']")
            row.evaluate("row => row.scrollIntoView()")
            top = row.bounding_box()["y"]
            net.run_rounds(2)
            expect(page.locator("#history a").first).to_have_text("t 19")
            assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


@pytest.mark.parametrize("task", "tnpm")
def test_a_task_charts_its_paid_metrics_with_values_on_hover(kinds, page, task):
    url, last = kinds[0], kinds[1][task][-1]
    page.goto(f"{url}/tasks/{task}")
    charts = page.locator("#metrics figure")
    assert charts.count() == len(last["rules"]["pay_by"]) > 0
    for chart, metric in zip(charts.all(), last["rules"]["pay_by"], strict=True):
        better = "higher" if metric in ("accuracy", "macro_f1", "r2") else "lower"
        assert chart.locator(".y-label, .x-label").all_inner_texts() == [
            f"{metric} ({better} is better)",
            "Round",
        ]
        lines = by_name(last) | {"the joint answer": last["ensemble"]}
        values = {name: number(line["metrics"][metric]) for name, line in lines.items()}
        assert hover_over_last_round(page, chart) == values
        assert ("mean of the outputs" in chart.inner_text()) == (task == "m")
    weights = hover_over_last_round(page, page.locator("figure", has_text="Weight in this task"))
    assert weights["a"] == f"{by_name(last)['a']['weight']:.1%}"


def test_a_result_links_to_its_task_s_next_and_previous_and_marks_the_paid_metrics(kinds, page):
    url, results = kinds[0], kinds[1]["n"]
    page.goto(f"{url}/results/{results[0]['sequence']}")
    assert page.get_by_role("link", name="Previous result").count() == 0
    for link, place in [("Next result", 1), ("Next result", 2), ("Previous result", 1)]:
        assert page.get_by_role("link", name="Next result").count() == (page.inner_text("h1") != "Round 3")
        follow(page, link)
        assert page.url == f"{url}/results/{results[place]['sequence']}"
    paid = [f"{metric} paid" for metric in results[0]["rules"]["pay_by"]]
    for part in ("#nodes th", "#ensemble dt"):
        assert page.locator(f"{part}:has(.paid)").all_inner_texts() == paid


def test_a_probability_result_shows_its_payouts_and_every_metric(kinds, page):
    result = kinds[1]["p"][-1]
    for width in (1280, 1090, 830, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{kinds[0]}/results/{result['sequence']}")
        assert page.locator("html, .scroll").evaluate_all(
            "all => all.every(x => x.scrollWidth <= x.clientWidth)"
        )
        shown = page.inner_text("#nodes")
        for line in result["nodes"]:
            assert f"{line['payout']:,}" in shown
            assert all(name in shown and number(value) in shown for name, value in line["metrics"].items())


def test_a_result_with_several_outputs_shows_each_and_marks_the_mean(kinds, page):
    result = kinds[1]["m"][-1]
    page.goto(f"{kinds[0]}/results/{result['sequence']}")
    assert "Each metric is the mean over 2 outputs" in page.inner_text("main")
    details = page.locator("#nodes details").first
    shown = details.locator("small").all_inner_texts()
    for text, (output, metrics) in zip(shown, result["nodes"][0]["outputs"].items(), strict=True):
        assert text.startswith(f"{output}:") and all(number(value) in text for value in metrics.values())
    details.locator("summary").click()
    for _ in range(2):  # the second request shows that the first one's page has been applied
        page.wait_for_event("response")
    expect(details.locator("small").first).to_be_hidden()


def test_a_search_keeps_the_rank(crowd, page):
    for query in ("", "?sort=name", "?sort=performance&reverse=true"):
        page.goto(f"{crowd}/{query}")
        search(page, "worst")
        assert page.locator("#leaderboard td:first-child").all_inner_texts() == ["61"]


def test_a_name_is_found_as_people_type_it(crowd, page):
    page.goto(crowd)
    typed = ["jose", "o'brien", "Zoë", "two spaces", "E\u0301MILE"]
    for text, name in zip(typed, ODD_NAMES, strict=False):
        search(page, text)
        assert names(page) == [name]


def test_a_node_is_found_before_it_is_scored(crowd, page):
    page.goto(crowd)
    search(page, "newcomer")
    assert names(page) == ["newcomer"] and re.search(r"online\s+unranked", page.inner_text("#leaderboard"))
    follow(page, "newcomer")
    assert "online, but no round has scored it yet" in page.inner_text("main")
    assert json.loads(get(f"{crowd}/api/overview")[1])["nodes"]["total"] == 61


@pytest.mark.parametrize(
    ("path", "link"),
    [
        ("/", None),
        ("/", "Next"),
        ("/", "Total pay"),
        ("/results/2", None),
        ("/results/2", "Next →"),
        ("/tasks/t", "Older"),
    ],
)
def test_after_a_search_a_sort_or_a_turn_of_the_page_the_list_is_in_view_and_has_the_focus(
    crowd, page, path, link
):
    page.set_viewport_size({"width": 390, "height": 300})
    page.goto(crowd + path)
    if link:
        with page.expect_navigation():
            page.get_by_role("link", name=link).press("Enter")
    else:
        search(page, "node 1")
    for _ in range(2):  # also once the page has been refreshed
        page.wait_for_event("response", lambda response: response.request.resource_type == "fetch")
        assert 0 < page.locator("tbody tr").first.bounding_box()["y"] < 250
        assert page.evaluate("document.activeElement.matches('section:has(table)')")


def test_a_search_keeps_a_reversed_sort(crowd, page):
    page.goto(f"{crowd}/?sort=name&reverse=true")
    search(page, LONG)
    assert names(page) == [LONG + "v2", LONG + "v1"]


def test_names_sort_as_people_sort_them(crowd, page):
    page.goto(f"{crowd}/?sort=name&size=100")
    numbered = [f"node {n}" for n in range(1, 54)]
    first = [LONG + "v1", LONG + "v2", "Émile", "José"]
    assert names(page) == [*first, *numbered, "O\u2019Brien", "two  spaces", "worst", "Zoe\u0308"]


def test_the_end_of_a_long_name_can_be_seen(crowd, page):
    ends_are_seen = """links => links.map(link => {
        link.scrollIntoView({block: "center"});
        const text = link.querySelector("bdi").firstChild, range = new Range();
        range.setStart(text, text.length - 1);
        range.setEnd(text, text.length);
        const {x, y, width, height} = range.getBoundingClientRect();
        return link.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    })"""
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 500})
        for path in ("/", "/results/2"):
            page.goto(f"{crowd}{path}?q={LONG}")
            assert page.locator("a.name").evaluate_all(ends_are_seen) == [True, True]


def test_a_phone_shows_the_rank_and_each_past_round_s_status(crowd, page):
    page.set_viewport_size(PHONE)
    page.goto(f"{crowd}/?page=2")
    assert page.locator("#leaderboard tbody tr").first.inner_text().split()[0] == "26"
    follow(page, names(page)[0])
    assert page.inner_text("#history").count("scored") == 25


def test_a_finished_task_says_so_and_nothing_else(crowd, page):
    for path in ("/", "/tasks/t"):
        page.goto(crowd + path)
        shown = page.inner_text("main")
        assert "This task has finished: it has run its 30 rounds." in shown
        assert not re.search("rows last|Fresh rows|for now|is closed|How to join", shown)
        assert page.inner_text("#health") == "finished"
    assert "\nmeritnet_rounds_left{" not in get(f"{crowd}/metrics")[1]


def test_a_removed_task_says_so(long_history, page):
    page.goto(f"{long_history[0]}/tasks/t")
    assert (
        page.locator("main .card").first.inner_text() == "This task has been removed. Its results are kept."
    )


def test_the_whole_history_has_a_leader_that_left(long_history, page):
    url, results = long_history
    assert "champion" not in by_name(results[-1])
    page.goto(f"{url}/tasks/t")
    follow(page, "whole history")
    legend = page.locator("#charts .legend a.name").all_inner_texts()
    assert "champion" in legend and len(legend) == 6
    page.locator("#metrics .area").first.hover(position={"x": 100, "y": 50})
    expect(page.locator("#tip p", has_text="champion")).to_contain_text("1.000")


def test_a_sampled_average_says_so(long_history, page):
    url, results = long_history
    page.goto(f"{url}/tasks/t")
    scores = [result["ensemble"]["score"] for result in results[-100:]]
    assert f"{number(fmean(scores))} on average over 100 rounds" in page.inner_text("#joint")
    assert "sample" not in page.inner_text("#charts")
    follow(page, "whole history")
    assert "on average over 99 sampled rounds" in page.inner_text("#joint")  # the first has no joint answer


def test_recent_rounds_are_the_latest_wherever_the_list_was(long_history, page):
    page.goto(f"{long_history[0]}/tasks/t?whole=true&at=25")
    follow(page, "only recent rounds")
    assert "Rounds 51 to 150." in page.inner_text("#charts")


def test_an_axis_has_plain_numbers_when_nobody_is_paid_or_errors_are_tiny(tmp_path, page):
    with simulated(tmp_path, TASK | {"max_rounds": 2}, NUMBERS | {"max_rounds": 2}) as net:
        net.node("a", lambda batch: 1 - perfect(batch) if batch.task == "t" else perfect(batch) + 2e-7)
        net.run_to_end()
        with Dashboard(net) as site:
            for task, tick in [("t", "20%"), ("n", "0.0000002")]:
                page.goto(f"{site.url}/tasks/{task}")
                ticks = page.locator("#charts .y span").all_inner_texts()
                assert tick in ticks and not any("e" in one for one in ticks), ticks


def test_a_copy_s_badge_names_its_task_and_holds_still_and_a_weight_says_which_it_is(tmp_path, page):
    with simulated(
        tmp_path, TASK | {"min_nodes": 2, "interval": 2}, NUMBERS | {"min_nodes": 2, "interval": 3}
    ) as net:
        net.node("a", noisy(1))
        copy = net.node("b", lambda batch: noisy(1)(batch) if batch.task == "t" else 1 / 0)
        net.run_rounds(4)
        with Dashboard(net) as site:
            page.goto(f"{site.url}/?q={copy.id}")
            for task in "tnt":
                count = len(net.results)
                net.run_until(lambda: len(net.results) > count and net.results[-1]["task"] == task)  # noqa: B023
                expect(page.locator(".figures dd").nth(1)).to_have_text(str(len(net.results)))
                badges = page.locator("#leaderboard .badge:visible").all_inner_texts()
                assert badges == ["shared pay in t", "scored in t", "error in n"]
            follow(page, re.compile("^b$"))
            figures = dict(
                zip(*(page.locator(f".figures {x}").all_inner_texts() for x in ("dt", "dd")), strict=True)
            )
            assert "Weight" not in figures and figures["Overall weight"] == "25.0%"
            assert steps(page)["Weight"][0] == "0.500"


def test_a_copy_s_page_tells_its_own_merit_from_its_group_s(tmp_path, page):
    with simulated(tmp_path, TASK) as net:
        net.node("other", wrong_on(4, 1))
        first = net.node("first", noisy(1))
        net.run_rounds(6)
        net.node("late", noisy(1))
        net.run_rounds(12)
        first.model = lambda batch: 1 / 0  # so that its task score falls below its copy's
        net.run_rounds(2)
        first.model = noisy(1)
        lines = by_name(result := net.run_rounds(2)[-1])
        assert lines["late"]["group"] == lines["first"]["id"]
        merits = {name: lines[name]["task_score"] - result["pay_threshold"] for name in ("first", "late")}
        with Dashboard(net) as site:
            for name, merit in merits.items():
                page.goto(f"{site.url}/nodes/{lines[name]['id']}")
                shown = steps(page)
                assert shown["Merit"][0] == number(merit) and "the node's own merit" in shown["Merit"][1]
                assert re.search(rf"{merits['late']:.4g} / [\d.]+: the group's merit", shown["Duplicates"][1])


def test_a_node_that_halts_a_task_is_named(tmp_path, page):
    with simulated(tmp_path, TASK | {"min_nodes": 2, "interval": 1}) as net:
        net.node("steady", perfect)
        quitter = net.node("quitter", wrong_on(5))
        net.run_rounds(2)
        with Dashboard(net) as site:
            page.goto(site.url)
            assert page.inner_text("#health") == "live"
            net.remove(quitter)
            net.run_for(30)
            site.update()
            expect(page.locator(".round")).to_contain_text("waiting for 2 nodes")
            for path in ("/", "/tasks/t"):
                page.goto(site.url + path)
                assert page.locator(".round a.name").all_inner_texts() == ["quitter"]
                assert page.inner_text("#health") == "1 task halted"
            net.node("another", perfect)
            net.run_rounds(1)
            site.update()
            expect(page.locator("#health")).to_have_text("live")
            assert "quitter" not in page.inner_text(".round")
