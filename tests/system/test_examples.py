"""The commands in examples/README.md, as they are written there."""

import csv
import json
import os
import re
import runpy
import shlex
import shutil
import sys
import time
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

from meritnet.coordinator import payouts
from meritnet.coordinator.broker.local import free_port, is_listening
from meritnet.protocol.records.signing import timestamp
from tests.support.data import by_name, write_csv
from tests.support.examples import SECTIONS
from tests.support.processes import ROOT, wait_for
from tests.support.review import read_rows


@pytest.mark.parametrize("name", ["scikit_learn", "sounds"])
def test_an_example_reaches_a_paid_round(example, name):
    assert example(name).results(1)[0]["unallocated"] == 0


def test_the_private_competition_charges_for_epsilon(example):
    lines = by_name(example("private").results(1)[0])
    assert [round(lines[name]["epsilon"], 2) for name in ("timid", "balanced", "greedy")] == [0.02, 1, 10]
    assert lines["balanced"]["payout"] > lines["greedy"]["payout"] > 0


@pytest.mark.long
def test_a_competition_with_a_closing_date(processes, tmp_path, mosquitto):
    text = (ROOT / "docs" / "competitions.md").read_text()
    config, commands = (re.search(f"```{kind}\\n(.*?)```", text, re.DOTALL)[1] for kind in ("toml", "sh"))
    (tmp_path / "c.toml").write_text(config.replace("2036-01-31T18:00:00Z", timestamp(time.time() + 25)))
    write_csv(tmp_path / "patients.csv", ["x", "ill"], [(x, x % 2) for x in range(100)])
    fetch, hand_in = (shlex.split(line)[1:] for line in commands.splitlines())
    processes.meritnet("coordinator", "c.toml", MERITNET_BROKER=mosquitto.url)
    processes.meritnet(*fetch, MERITNET_BROKER=mosquitto.url).ends()
    rows = [line.split(",") for line in (tmp_path / "rows" / "contest-1.csv").read_text().splitlines()[1:]]
    write_csv(
        tmp_path / "answers.csv", ["id", "prediction"], [(key, int(x) % 2) for key, x in reversed(rows)]
    )
    assert "payout 1,000,000" in processes.meritnet(*hand_in, MERITNET_BROKER=mosquitto.url).ends().err


@pytest.mark.long
def test_the_labelling_job_answers_every_row(example, tmp_path):
    coordinator = example("labelling").says("no more rounds")
    coordinator.stop()
    unlabelled = (tmp_path / "labelling" / "parts.csv").read_text().count(",\n")
    assert len((tmp_path / "labelling" / "answers.csv").read_text().splitlines()) == 1 + unlabelled
    assert max(result["consensus"]["voters"] for result in coordinator.records) == 2


@pytest.mark.long
def test_the_guide_to_labelling_goes_from_raw_text_to_reviewed_spans(example, processes, tmp_path):
    start, *later = re.findall("```sh\n(.*?)```", (ROOT / "docs/labelling.md").read_text(), re.DOTALL)
    assert start == SECTIONS["names"]
    example("names").says("no more rounds")
    folder, path = tmp_path / "names", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for line in "".join(later).splitlines():
        processes.start("sh", "-c", line, cwd=folder, PATH=path).ends()
    make_note = runpy.run_path(folder / "make_data.py")["make_note"]
    before, after = (
        sum(json.loads(row["answer"]) != make_note(int(name[1:]))["names"] for name, row in rows.items())
        for rows in (read_rows(folder / "answers.csv"), read_rows(folder / "final.csv"))
    )
    assert len(read_rows(folder / "final.csv")) == 600 and after < before / 2


def test_the_forecast_pays_for_beating_yesterday(example):
    lines = [line for result in example("forecast").results(60) for line in result["nodes"]]
    paid = {
        name: sum(line["payout"] for line in lines if line["name"] == name) for name in ("blend", "yesterday")
    }
    assert paid["blend"] > paid["yesterday"] == 0


def test_the_hub_scores_the_revised_truth_and_a_skipped_week_earns_nothing(example, tmp_path):
    results = example("hub").results(6)
    weeks = [by_name(result) for result in results]
    assert [lines["holiday"]["status"] == "scored" for lines in weeks] == [
        True,
        True,
        True,
        False,
        True,
        True,
    ]
    assert weeks[3]["holiday"]["payout"] == 0
    assert sum(lines["trend"]["payout"] - lines["flat"]["payout"] for lines in weeks) > 0
    # The first reports are 30% too low, so hardly any of them would be within these intervals.
    assert sum(lines["trend"]["metrics"]["coverage_95"] for lines in weeks) / 6 > 0.85
    assert all(result["ensemble"]["metrics"]["wis"] > 0 for result in results)
    assert len(pd.read_csv(tmp_path / "hub" / "forecasts.csv")) >= 6 * 18


def test_the_sentiment_example_has_enough_rows_to_pay_a_fair_model_in_full(network, tmp_path):
    shutil.copy(ROOT / "examples/sentiment/reviews.csv", tmp_path)
    with (tmp_path / "reviews.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    answers = {review: rows[n - (n % 12 in (1, 2))][1] for n, (review, _) in enumerate(rows)}
    net = network(folder=tmp_path, data="reviews.csv", label="sentiment", drop=[], rows="all")
    net.node("a", lambda batch: [answers[review] for review in batch["review"]])
    [line] = net.run_rounds(1)[0]["nodes"]
    assert (line["metrics"]["accuracy"], line["payout"]) == (0.82, 1_000_000)


@pytest.mark.long
def test_the_fraud_example_pays_the_better_ranking_more(example):
    lines = by_name(example("fraud").results(1)[0])
    assert lines["boosted"]["metrics"]["auc"] > lines["linear"]["metrics"]["auc"] > 0.8
    assert lines["boosted"]["payout"] > lines["linear"]["payout"] > 0


@pytest.mark.long
def test_the_week_ahead_pays_honest_intervals_more(example):
    results = [by_name(result) for result in example("week_ahead").results(60)]
    assert sum(lines["honest"]["payout"] - lines["overconfident"]["payout"] for lines in results) > 0
    assert 0.7 < sum(lines["honest"]["metrics"]["coverage"] for lines in results) / 60 < 0.9


@pytest.mark.long
def test_the_competition_pays_the_revised_entry_at_its_closing_time(processes, tmp_path, mosquitto):
    folder = shutil.copytree(
        ROOT / "examples/competition", tmp_path / "c", ignore=shutil.ignore_patterns("state", "data")
    )
    text = (ROOT / "examples/README.md").read_text().split("## competition:")[1]
    (make, operate), (download, enter, revise) = (
        block.splitlines() for block in re.findall("```sh\\n(.*?)```", text, re.DOTALL)[:2]
    )

    def start(line):
        return processes.meritnet(
            *shlex.split(line)[1:], cwd=folder, MERITNET_BROKER=mosquitto.url, MERITNET_JSON="1"
        )

    processes.start(sys.executable, *make.split()[1:], cwd=folder).ends()
    config, closes_at = folder / "meritnet.toml", timestamp(time.time() + 45)
    config.write_text(config.read_text().replace("2036-01-31T18:00:00Z", closes_at))
    coordinator = start(operate)
    start(download).ends()
    first = start(enter).says("leaderboard round 1: ")
    wait_for(
        lambda: (
            len((Path(os.environ["MERITNET_HOME"]) / "keys/entrant.receipts.jsonl").read_text().splitlines())
            == 2
        )
    )
    first.stop()
    start(revise).says("prize round 1: the answer is receipted as revision 1, with 2 revisions left")
    [leaderboard], [prize] = (result["nodes"] for result in coordinator.results(2))
    assert coordinator.records[1]["closed_at"] >= closes_at
    assert (prize["revision"], prize["payout"]) == (1, 1_000_000) and prize["round_score"] > leaderboard[
        "round_score"
    ]


@pytest.mark.long
def test_the_priced_models_are_routed_within_the_budget_billed_and_paid(processes, tmp_path, mosquitto):
    ignored = shutil.ignore_patterns("state", "*.csv")
    folder = shutil.copytree(ROOT / "examples/prices", tmp_path / "prices", ignore=ignored)
    text = (ROOT / "examples/README.md").read_text().split("## prices:")[1]
    prepare, network, use = (one.splitlines() for one in re.findall("```sh\\n(.*?)```", text, re.DOTALL)[:3])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def start(line):
        return processes.start(
            "sh", "-c", f"exec {line}", cwd=folder, MERITNET_BROKER=mosquitto.url, PATH=path
        )

    _, scored, _ = (start(line).ends().out for line in prepare)
    assert "of its price" in scored
    coordinator, *_ = map(start, network)
    coordinator.says("rows go to")
    _, _, _, routes, usage, _ = (start(line).ends().out for line in use)
    answers, truth = (pd.read_csv(folder / name) for name in ("answers.csv", "repairs.csv"))
    accuracy, cost = (answers["answer"] == truth["fault"]).mean(), answers["cost"].sum()
    assert accuracy > 0.9 and cost <= 6 * 1000 and answers["cost"].min() < 20 < answers["cost"].max()
    assert usage.endswith(f",1000,0,{cost}\n") and f"{accuracy:.3f} (1,000 rows)" in routes
    coordinator.stop()  # it then publishes the fees that are left
    assert sum(row["payout"] for row in payouts(folder / "meritnet.toml")) >= 1_000_000 + cost


def test_the_notebook_runs_from_a_frame_to_an_answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    text = (ROOT / "examples/notebook/network.ipynb").read_text()
    notebook = nbformat.reads(text.replace("18830", str(port := free_port())), as_version=4)
    notebook.cells.append(
        nbformat.v4.new_code_cell("print(sum(row['payout'] for row in payouts(config)), len(answers))")
    )
    nbclient.NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert outputs[-1]["text"] == "5000000 3\n" and any(
        "image/png" in output.get("data", ()) for output in outputs
    )
    assert not is_listening(port)
