"""What a review of the least sure fifth of the rows mends, on real answers. The labels stand in for the people."""

import secrets
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import finish, report
from benchmarks.real_data import Models, data_folder
from meritnet.coordinator import score
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.review.merging import merge
from meritnet.coordinator.review.sending import send
from tests.support.data import write_config
from tests.support.review import chose, tasks_in, write_export

LABELLED, SPLITS = 1_500, 10


def review_a_fifth(models, seed, folder):
    """The share of the rows that were sent, and the accuracy before, as promised, and after."""
    ids = np.arange(len(models.labels))
    is_known = np.random.default_rng(seed).permutation(ids) < LABELLED
    labels = pl.Series(models.labels).scatter(np.flatnonzero(~is_known), None)
    pl.DataFrame({"id": ids, "face": ids, "label": labels}).write_csv(folder / "faces.csv")
    answers = {
        name: pl.DataFrame({"id": ids, "prediction": answer, "confidence": confidence})
        for name, answer, confidence in zip(models.names, models.answers, models.confidence, strict=True)
    }
    keys = {"id": "id", "label": "label", "kind": "classification"}
    score(folder / "faces.csv", answers, consensus=folder / "answers.csv", **keys)
    task = keys | {"name": "faces", "data": "faces.csv", "consensus_file": "answers.csv"}
    config = load_config(write_config(folder, task))
    below = pl.read_csv(folder / "answers.csv")["confidence"].quantile(0.2, "lower")
    sent = send(config, "faces", below, folder / "review", None, again=False)
    tasks = tasks_in(folder / "review")
    truths = {name: [chose(str(models.labels[int(name)]))] for name in tasks}
    merge(config, "faces", [write_export(folder / "export.json", tasks, truths)], folder / "final.csv")
    before, after = (
        np.mean(table["answer"].to_numpy() == models.labels[table["id"]])
        for table in map(pl.read_csv, (folder / "answers.csv", folder / "final.csv"))
    )
    return sent.rows / sent.answers, before, sent.accuracy_after, after


faces, first = Models.of_vendors(data_folder(), "ferplus"), secrets.randbelow(2**31)
print(f"       {SPLITS} seeds from {first}; {LABELLED:,} of {len(faces.labels):,} rows have labels")
runs = []
for seed in range(first, first + SPLITS):
    with tempfile.TemporaryDirectory() as folder:
        runs.append(review_a_fifth(faces, seed, Path(folder)))
share, before, promised, after = 100 * np.transpose(runs)
removed = 100 * (after - before) / (100 - before)
report("rows that were reviewed, at most", share.max(), "%", most=20)
report(
    "errors that the review removes", removed.mean(), "%", least=50, beside=f"{removed.min():.1f}% at least"
)
report(
    "accuracy after it",
    after.mean(),
    "%",
    beside=f"{before.mean():.1f}% before, {promised.mean():.1f}% promised",
)
report("the promise over the result, on average", (promised - after).mean(), " points", least=-1, most=1)
report("the largest gap between them", np.abs(promised - after).max(), " points", most=2.5)
finish()
