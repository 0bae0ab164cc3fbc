"""How long it takes to compare models. Without MERITNET_REAL_DATA, the language models' answers are made up."""

import os
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

from benchmarks.measuring import TODAY, best_time, finish, report, scratch_folder
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.comparison.blocks import stretches
from meritnet.coordinator.scoring.comparison.models import compare
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.scorer import scorer_of
from tests.support.comparing import CASES, independent, scorer_for

random = np.random.default_rng(0)


def made_up_answers(rows=12_000, models=29):
    letters, labels, hard = (
        np.array(list("ABCDEFGHIJ")),
        random.integers(0, 10, rows),
        random.normal(size=rows),
    )
    columns = {
        "question_id": np.arange(rows),
        "category": random.integers(0, 14, rows),
        "answer": letters[labels],
    }
    for model, skill in enumerate(np.linspace(-1.5, 0.7, models)):
        knows = hard + random.normal(size=rows) < skill
        columns[f"model-{model}"] = letters[np.where(knows, labels, random.integers(0, 10, rows))]
    return pl.DataFrame(columns)


def whole_command(folder):
    real = os.environ.get("MERITNET_REAL_DATA")
    table = pl.read_csv(Path(real, "mmlu-pro.csv.gz")) if real else made_up_answers()
    table.select(table.columns[:3]).write_csv(folder / "truth.csv")
    for name in table.columns[3:]:
        table.select("question_id", prediction=name).write_csv(folder / f"{name}.csv")
    files = [folder / f"{name}.csv" for name in ("truth", *table.columns[3:])]
    options = ["--label", "answer", "--id", "question_id", "--by", "category"]
    reports = (folder / f"{number}.html" for number in range(3))
    seconds = best_time(
        lambda: TODAY.run("-m", "meritnet.cli", "score", *files, *options, "--report", next(reports))
    )
    report(
        f"{len(files) - 1} models on {len(table):,} rows, with groups and the report", seconds, " s", most=10
    )


def season(rows=6_000, teams=35):
    levels = [0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99]
    kind = KINDS["quantiles"](quantiles=levels, transform="log1p")
    scorer = scorer_of(Rules(kind=kind.name, **asdict(kind), pay_by={"pinball": 1.0}))
    level, given = random.normal(5, 1, rows), []
    for team in range(teams):
        answer = np.exp((level + random.normal(0, 0.3, rows))[:, None] + 0.4 * ndtri(levels))
        answer[random.random(rows) < team / 100] = np.nan
        given.append(Submission(str(team), str(team), predictions=answer))
    truth, weeks = Truth(np.exp(level + random.normal(0, 0.3, rows))), np.arange(rows) % 30
    groups = {"horizon": {str(one): np.arange(one, rows, 4) for one in range(4)}}
    for name, clusters in (("by row", None), ("with --time", stretches(weeks))):
        seconds = best_time(partial(compare, scorer, truth, given, clusters, groups, "0"), 2)
        report(
            f"the comparison alone: {teams} teams, {rows:,} rows of 23 quantiles, {name}",
            seconds,
            " s",
            most=5,
        )


def many_rows(case, rows, models):
    labels, answer = CASES[case][2](independent(rows)(random)[1])
    given = [Submission(str(model), str(model), predictions=answer()) for model in range(models)]
    seconds = best_time(lambda: compare(scorer_for(case), Truth(labels), given), 1)
    report(f"the comparison alone: {models} models, {rows:,} rows of {case}", seconds, " s", most=60)


season()
many_rows("classes", 12_000, 29)
many_rows("texts", 12_000, 10)
for one in ("classes", "numbers", "probabilities"):
    many_rows(one, 1_000_000, 10)
with scratch_folder() as scratch:
    whole_command(scratch)
finish()
