"""The guide's commands, as they are written."""

import json
import re
import shlex
from pathlib import Path

import numpy as np

from tests.support.data import write_csv
from tests.support.processes import ROOT
from tests.support.reports import Page

GUIDE = (ROOT / "docs/comparing.md").read_text()


def command(word):
    """The first that has this word, as a shell would pass it."""
    text = next(one for one in re.findall(r"```sh\nmeritnet (.*?)```", GUIDE, re.DOTALL) if word in one)
    words = shlex.split(text.replace("\\\n", ""))
    return [one for word in words for one in (sorted(Path().glob(word)) if "*" in word else [word])]


def test_the_example_gives_the_table_of_the_guide(meritnet, tmp_path):
    making, from_python = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    exec(making)
    out = meritnet(*command("report.html")).out
    rows = re.findall(r"^\| (\w+) \| (0\.\d+) \| (.*) \| (.*) \|$", GUIDE, re.MULTILINE)
    assert len(rows) == 3 and all(re.search(" .*".join(map(re.escape, row)), out) for row in rows)
    assert Page(tmp_path / "report.html").headline.endswith("medium cannot be told from large.")
    assert "large is ahead of small" in meritnet(*command("--prediction")).out
    exec(from_python)
    assert "By topic" in Page(tmp_path / "from-python.html").text


def test_logs_are_scored_by_the_command_of_the_guide_and_a_local_models_folder_is_hidden(meritnet, tmp_path):
    (tmp_path / "logs").mkdir()
    for model, right in (("maker/large", 36), (str(tmp_path / "small"), 16)):
        samples = [
            {
                "id": n,
                "epoch": 1,
                "target": "AB"[n % 2],
                "scores": {"choice": {"value": "IC"[n < right], "answer": "AB"[(n + (n >= right)) % 2]}},
            }
            for n in range(40)
        ]
        head = {
            "version": 2,
            "status": "success",
            "eval": {"created": "2030", "task": "quiz", "model": model},
        }
        (tmp_path / f"logs/{right}.json").write_text(json.dumps(head | {"samples": samples}))
    assert meritnet(*command("logs.html")).status == 0
    ranking = Page(tmp_path / "logs.html").rows("ranking")
    assert [row[1:3] for row in ranking[1:]] == [["maker/large", "0.900"], ["small", "0.400"]]


def test_a_hub_is_scored_by_the_command_of_the_guide(meritnet, tmp_path):
    days = [str(np.datetime64("2030-01-05") + 7 * week) for week in range(8)]
    write_csv(
        tmp_path / "truth.csv",
        ["date", "location", "value"],
        [(day, "US", 50 + n) for n, day in enumerate(days)],
    )
    header = "reference_date target horizon target_end_date location output_type output_type_id value"
    for team, error in (("FluSight-baseline", 20), ("team", 1)):
        (folder := tmp_path / "model-output" / team).mkdir(parents=True)
        rows = [
            (
                days[week],
                "wk inc flu hosp",
                ahead,
                days[week + ahead],
                "US",
                "quantile",
                level,
                48 + error + week + 4 * level,
            )
            for week in range(5)
            for ahead in range(4)
            for level in (0.025, 0.25, 0.5, 0.75, 0.975)
        ]
        write_csv(folder / "forecasts.csv", header.split(), rows)
    assert meritnet(*command("season.html")).status == 0
    page = Page(tmp_path / "season.html")
    assert page.rows("ranking")[0][2] == "wis" and "team has the least relative loss" in page.text
    assert all(words in page.text for words in ("By horizon", "Coverage", "transform log1p"))
