"""The joint answer of real vendors, language models and forecasters, on rows that it did not learn from."""

import itertools
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.measuring import finish, report
from benchmarks.real_data import VENDORS, Models, data_folder
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.kinds import kind_of
from tests.support.scoring import Series, class_rules, consensus_after, submissions_of

GAINS = {"ferplus": 3.5, "audiomnist": 0.7, "command": 0.8, "mmlu-pro": 2.0}
SPLITS, MANY = 10, 3000
SIZES, UNSEEN = (50, 100, 300, 1000), 2000  # labelled rows, and the rows that judge them
TEXT = Rules(kind="text", pay_by={"exact_match": 1})


class Trial(NamedTuple):
    """In points of accuracy, but for the gap."""

    over_best: float
    over_chosen: float  # the model that looks best on the labelled rows
    confidence_gap: float


def trial(models, labelled, seed, unseen, as_text):
    rows = np.random.default_rng(seed).permutation(len(models.labels))[: labelled + unseen]
    labels, answers = models.labels[rows], models.answers[:, rows]
    is_right, classes = answers == labels, models.labels.max() + 1
    names = np.array([*(f"c{code}" if as_text else code for code in range(classes)), None], object)
    rules, labels = (TEXT, names[labels]) if as_text else (class_rules(range(classes)), labels)
    given, told = (
        {f"model-{place:02}": own for place, own in enumerate(values)}
        for values in (names[answers], models.confidence[:, rows])
    )
    joint = consensus_after(rules, labels, given, labelled, told).joint
    accuracy = np.mean((joint.vote.answers == labels[labelled:]) & joint.answered)
    ahead = 100 * (accuracy - is_right[:, labelled:].mean(axis=1))
    said = {name: values[joint.answered] for name, values in joint.uncertainty.items()}
    checked = kind_of(rules).uncertainty.check(
        joint.vote.answers[joint.answered], said, labels[labelled:][joint.answered]
    )
    return Trial(ahead.min(), ahead[is_right[:, :labelled].sum(axis=1).argmax()], checked["confidence_gap"])


def mean_trial(models, labelled, unseen=UNSEEN, as_text=False):
    return Trial(*np.mean([trial(models, labelled, seed, unseen, as_text) for seed in range(SPLITS)], axis=0))


def smaller_fields(sets):
    """Every pair of vendors, and some language models by their rank. One strong among weak ones is the hard case."""
    for name, pair in itertools.product(VENDORS, itertools.combinations(range(4), 2)):
        yield f"{name} {pair}", sets[name].only(pair)
    models, random = sets["mmlu-pro"], np.random.default_rng(0)
    ranked = np.argsort(-(models.answers == models.labels).mean(axis=1))
    drawn = [sorted(random.choice(len(ranked), size, replace=False).tolist()) for size in (2, 3, 5, 8, 12)]
    for ranks in ([0, *range(10, 29)], [0, *range(6, 14)], *drawn):
        yield f"mmlu-pro {ranks}", models.only(ranked[ranks])


def forecast_losses(path):
    """The weighted interval scores, on log1p, of the teams' joint forecast and of CDC's own ensemble."""
    table, key = pl.read_parquet(path), ["reference_date", "location", "horizon"]
    levels = [name for name in table.columns if name.startswith("0.")]
    rows = table.select(*key, "target_end_date", "y").unique().sort(key).with_row_index()
    labels, teams = np.log1p(rows["y"].to_numpy().astype(float)), {}
    for (name,), own in table.join(rows.select(*key, "index"), on=key).group_by("model"):
        teams[name] = np.full((len(rows), len(levels)), np.nan)
        teams[name][own["index"].to_numpy()] = np.sort(np.log1p(own[levels].to_numpy().astype(float).clip(0)))
    theirs = teams["FluSight-ensemble"]
    teams = {name: own for name, own in sorted(teams.items()) if not name.startswith("FluSight")}

    def answers(chosen):
        return {name: own[chosen] for name, own in teams.items() if not np.isnan(own[chosen]).all()}

    rules = Rules(kind="quantiles", quantiles=list(map(float, levels)), pay_by={"pinball": 1})
    series, ours = Series(rules), np.full(theirs.shape, np.nan)
    asked_at, known_at = rows["reference_date"].to_numpy(), rows["target_end_date"].to_numpy()
    weeks = list(np.unique(known_at))
    for day in np.unique(asked_at):
        while weeks[0] < day:
            known = known_at == weeks.pop(0)
            series.play(labels[known], answers(known), with_ensemble=True)
        work = np.arange((asked := asked_at == day).sum())
        truth, given = Truth(np.full(len(work), np.nan)), submissions_of(answers(asked))
        ours[asked] = find_consensus(rules, truth, work, given, series.labelled).joint.vote.answers
    both = ~np.isnan(theirs).any(axis=1)
    return [2 * kind_of(rules).metrics.row_losses(one[both], labels[both]).mean() for one in (ours, theirs)]


folder = data_folder()
sets = {name: Models.of_vendors(folder, name) for name in VENDORS}
sets["mmlu-pro"] = Models.read(folder / "mmlu-pro.csv.gz", "answer", ("question_id", "category"))

for name, models in sets.items():
    found, what = mean_trial(models, MANY, len(models.labels)), f"{name}, {MANY} labels"
    report(f"{what}: over the best model", found.over_best, " points", least=GAINS.get(name, -0.5))
    report(f"{what}: the gap between confidence and accuracy", found.confidence_gap, most=0.03)

ours, theirs = forecast_losses(folder / "flusight-2023.parquet")
report(
    "flusight-2023: loss over CDC's ensemble", ours / theirs, "x", most=0.98, beside=f"it has {theirs:.4f}"
)

for what, fields, as_text, sizes in (
    ("whole sets", sets, False, SIZES),
    ("smaller fields", dict(smaller_fields(sets)), False, SIZES[:3]),
    ("whole sets as text", sets, True, SIZES[:3]),
):
    for size in sizes:
        ahead = {name: mean_trial(one, size, as_text=as_text).over_chosen for name, one in fields.items()}
        worst = min(ahead, key=ahead.get)
        report(
            f"{what}, {size} labels: over the model that looks best, at worst",
            ahead[worst],
            " points",
            least=-0.5,
            beside=f"{worst}; the mean is {np.mean(list(ahead.values())):.2f}",
        )
finish()
