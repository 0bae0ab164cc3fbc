"""`score --report`, and the table in a notebook."""

import json
import pickle
import re

import numpy as np
import pytest

from meritnet.coordinator import score
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.web.report.paths import PathHider
from meritnet.protocol.errors import UsageError
from tests.support.browser import chromium
from tests.support.data import write_csv
from tests.support.reports import MARKUP, Page

LABELS = np.arange(400) % 2


def right_on(rows, start=0):
    return LABELS ^ (np.roll(np.arange(400), start) >= rows)


@pytest.fixture
def report(tmp_path):
    def make(truth, models, **keys):
        result = score(truth, models, **{"label": "y"} | keys, report=tmp_path / "out.html")
        return result, Page(tmp_path / "out.html")

    return make


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_shows_the_figures_of_its_result(report, name):
    kind, x, random = KINDS[name], np.arange(60), np.random.default_rng(0)
    models = {"poor": kind.example_answer(x, 0.3, random), "good": kind.example_answer(x, 0.02, random)}
    truth = kind.example_columns(x)
    result, page = report(truth | {"part": x // 30}, models, label=list(truth), kind=name, by="part")
    metric = page.rows("ranking")[0][2]
    for line, row in zip(result["nodes"], page.rows("ranking")[1:], strict=True):
        figures = [float(one.replace("−", "-").replace(",", "")) for one in (row[2], *row[4].split(" to "))]
        wanted = [line["metrics"][metric], *line["intervals"][metric]]
        assert row[1] == line["name"] and figures == pytest.approx(wanted, abs=6e-4, rel=6e-4)
    assert page.headline == "good is clearly the best." and "By part" in page.text


@pytest.mark.parametrize(
    ("models", "headline"),
    [
        ({"a": right_on(360)}, "a has the accuracy 0.900 (95% interval: 0.8"),
        ({"a": right_on(358, 100), "b": right_on(360)}, "There is no clear winner: b cannot be told from a."),
        ({"a": right_on(300), "b": right_on(360), "c": [1]}, "b is clearly the best."),
        ({"a": [1], "b": [0]}, "No model could be scored."),
    ],
)
def test_it_begins_with_the_conclusion(report, models, headline):
    result, page = report({"y": LABELS}, models)
    assert page.headline.startswith(headline)
    assert all(line["reason"] in page.text for line in result["nodes"] if line["status"] == "invalid")


def test_rows_that_cannot_rank_name_no_winner(report):
    _, page = report({"y": [1.5] * 30}, {"a": [1.0] * 30, "b": [9.0] * 30})
    assert page.headline.startswith("These rows cannot rank the models: all its labels are equal")


def test_where_accuracy_and_the_ranking_disagree_the_table_and_the_grid_say_what_ranks(meritnet, tmp_path):
    labels = ["a"] * 700 + ["b"] * 150 + ["c"] * 150
    common = ["a"] * 1000
    rare = ["b", "c"] * 160 + labels[320:]
    write_csv(
        tmp_path / "three.csv",
        ["y", "common", "rare", "best"],
        zip(labels, common, rare, [*labels[:-1], "a"], strict=True),
    )
    out = meritnet("score", "three.csv", "--label", "y", "--report", "r.html").out
    assert "the order is by round score, from accuracy and macro_f1; --pay-by accuracy=1" in out
    page = Page(tmp_path / "r.html")
    assert page.rows("pairs")[2][0] == "2 rare" and page.rows("pairs")[2][3].startswith("+")
    assert "that model's round score minus" in page.text
    assert "the order is" not in meritnet("score", "three.csv", "--label", "y", "--pay-by", "accuracy=1").out


def test_pairs_and_groups_stand_in_the_right_rows_and_columns(report):
    models = {"late": right_on(300, 100), "early": right_on(360)}
    _, page = report(
        {"y": LABELS, "half": ["10"] * 200 + ["9"] * 200}, models, by="half", pay_by={"accuracy": 1}
    )
    assert page.rows("pairs")[1:] == [["1 early", "", "+0.150"], ["2 late", "−0.150", ""]]
    groups = [
        ["", "9", "10"],
        ["1 early", "0.800", "1.000"],
        ["2 late", "1.000", "0.500"],
        ["rows", "200", "200"],
    ]
    assert page.rows("breakdown-1") == groups


def test_coverage_is_that_of_the_answered_rows(report):
    labels = np.arange(100.0)
    ends = np.where(labels[:, None] < 20, labels[:, None] + 5, labels[:, None]) + np.array([-1, 0, 1])
    ends[80:] = np.nan
    _, page = report({"y": labels}, {"a": ends}, kind="quantiles", quantiles=[0.25, 0.5, 0.75])
    assert page.rows("coverage") == [["", "50%"], ["1 a", "75%"]]


def test_a_wild_model_is_left_off_the_axis(report):
    labels = np.arange(100.0)
    _, page = report({"y": labels}, {"a": labels + 1, "b": labels + 2, "wild": labels + 1e12})
    assert ["off the scale" in row[3] for row in page.rows("ranking")[1:]] == [False, False, True]


@pytest.mark.long
def test_200_models_are_all_ranked_on_a_page_that_can_be_sent(report):
    _, page = report({"y": LABELS}, {f"m{place}": right_on(399 - place, 7 * place) for place in range(200)})
    assert len(page.rows("ranking")) == 201 and len(page.rows("pairs")) == 31 and len(page.html) < 600_000


def test_no_folder_of_the_users_machine_is_in_it(meritnet, tmp_path):
    home = tmp_path / "secret home"
    for name, rows in (("a/p.csv", 360), ("b/p.csv", 300), ("truth.csv", 400)):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(home / name, ["y"], zip(right_on(rows)))
    write_csv(home / "short.csv", ["y"], [[1]])
    files = [home / name for name in ("truth.csv", "a/p.csv", "b/p.csv", "short.csv", "lost.csv")]
    prices = ",".join(f"{name}=1" for name in (*files[1:3], "short", "lost"))
    assert meritnet("score", *files, "--label", "y", "--prices", prices, "--report", "out.html").status == 1
    page = Page(tmp_path / "out.html")
    assert page.headline == "a/p.csv is clearly the best." and "lost.csv" in page.text
    assert not re.search(f"secret|home|pytest|{tmp_path.name}", page.html)


def test_a_column_of_a_file_is_named_without_its_folders(tmp_path):
    paths = PathHider([tmp_path / "a/p.csv", tmp_path / "b/p.csv"])
    assert (paths.name(f"{tmp_path}/a/p.csv/x"), paths.name("maker/model")) == ("a/p.csv/x", "maker/model")


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("old.html", "will not overwrite"),
        ("a.pdf", "writes HTML"),
        ("no/a.html", "no folder"),
        (".", "a folder"),
    ],
)
def test_a_file_that_cannot_be_written_is_refused_before_the_work(tmp_path, name, problem):
    (tmp_path / "old.html").write_text("mine")
    with pytest.raises(UsageError, match=problem):
        score(tmp_path / "not read.csv", {"a": [1]}, label="y", report=tmp_path / name)
    assert (tmp_path / "old.html").read_text() == "mine"


def with_markup(report, **keys):
    names = np.array([f"{MARKUP}0", f"{MARKUP}1"])
    models = {f"{MARKUP}{rows}": names[right_on(rows, rows)] for rows in (300, 360)} | {MARKUP: [1]}
    truth = {MARKUP: names[LABELS], f"{MARKUP}g": names[np.arange(400) // 200]}
    return report(truth, models, label=MARKUP, prices=dict.fromkeys(models, 1), **keys)


@pytest.mark.parametrize("by", [None, f"{MARKUP}g"])
def test_users_text_stays_text(report, by):
    result, page = with_markup(report, by=by)
    assert page.headline == f"{MARKUP}360 is clearly the best." and "Price against quality" in page.text
    assert "<img" not in page.html and "<img" not in result._repr_html_() and "<script" not in page.html


@pytest.mark.long
@pytest.mark.parametrize("width", [360, 390, 1280])
def test_in_a_browser_it_fits_and_makes_no_request(report, tmp_path, width):
    with_markup(report, by=f"{MARKUP}g")
    with chromium() as browser:
        tab, requests, messages = browser.new_page(viewport={"width": width, "height": 800}), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: messages.append(message.text))
        tab.goto(address := (tmp_path / "out.html").as_uri(), wait_until="networkidle")
        assert requests == [address] and not messages and MARKUP in tab.inner_text("h1")
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        best, other = (dot.bounding_box()["x"] for dot in tab.locator(".interval circle").all())
        assert best > other + 20


def test_the_result_is_a_table_in_a_notebook_and_a_dict_for_programs():
    result = score({"y": LABELS}, {"a": right_on(360), "b": right_on(300)}, label="y")
    assert re.search(r"<bdi>a</bdi></th><td>0.900</td><td>0.8\d+ to 0.9\d+<", result._repr_html_())
    assert json.loads(json.dumps(result)) == result == pickle.loads(pickle.dumps(result))
    assert b"meritnet" not in pickle.dumps(result) and repr(result) == repr(dict(result))
    del result["nodes"]
    assert result._repr_html_() is None
