"""Writing a range of results, with all that is needed to recompute them, into a bundle."""

import itertools
import zipfile
from collections.abc import Iterable

from meritnet.coordinator.audit.bundle import Manifest
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.domain.rounds import dump_trace
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.rounds import Part, dump_keys
from meritnet.coordinator.rounds.settler import scored_rows_before, traces_before
from meritnet.coordinator.scoring.pay.chance import remembered
from meritnet.coordinator.scoring.samples import latest
from meritnet.protocol.records.signing import Record
from meritnet.tables.table import fold


def reason_to_withhold(config: Config, ledger: Ledger, tasks: Iterable[str]) -> str | None:
    """Why these tasks' labels should stay secret, if they should."""
    imprints = ledger.imprints()
    for name in tasks:
        imprint = imprints[name]
        if imprint.private:
            return f"task {name} has private scores, which its labels would undo"
        for task in config.task:
            same_labels = str(task.data.resolve()) == imprint.source and fold(task.label or "") == fold(
                imprint.label
            )
            if task.reuses_rows if task.name == name else same_labels and imprint.label:
                return f"task {task.name} may ask the rows of task {name} again"
    return None


def write_bundle(archive: zipfile.ZipFile, ledger: Ledger, heads: list[Record]) -> None:
    first, results, rounds = heads[0], ledger.results, ledger.rounds
    start, pruned_to = first["sequence"], results.pruned_to()
    tasks = {task for head in heads for task in head["tasks"]}
    before = {
        start - 1,
        *(sequence for task in tasks for sequence, _ in itertools.islice(results.judged(task, start), 1)),
    }
    for sequence in before - {0}:
        archive.writestr(f"before/{sequence}.json", results.content(sequence) or b"")
    smoothings: dict[str, list[float]] = {}
    for task in {head["task"] for head in heads}:
        for age, trace in enumerate(latest(traces_before(ledger, task, start))):
            archive.writestr(f"before/{task}/trace-{age}", dump_trace(trace))
        if any(head["reused"] for head in heads if head["task"] == task):
            for age, (keys, smoothing) in enumerate(remembered(scored_rows_before(ledger, task, start))):
                archive.writestr(f"before/{task}/scored-{age}", dump_keys(keys))
                smoothings.setdefault(task, []).append(smoothing)
    for head in heads:
        sequence, task, number = head["sequence"], head["task"], head["round"]
        stored = rounds.get(task, number)
        assert stored is not None
        archive.writestr(f"{sequence}/result.json", results.content(sequence) or b"")
        archive.writestr(f"{sequence}/announcement", stored.announcement)
        archive.writestr(
            f"{sequence}/rules.json", rounds.rules(stored.announced.rules_hash).model_dump_json()
        )
        parts: list[Part] = ["secret", "labels", "noised", "trace"]
        for part in parts if sequence <= pruned_to else parts[:-1]:  # a trace follows from the answers
            if (content := rounds.find_part(task, number, part)) is not None:
                archive.writestr(f"{sequence}/{part}", content)
        for node in rounds.answerers(task, number):
            archive.writestr(f"{sequence}/answers/{node}", rounds.answer(task, number, node) or b"")
    manifest = Manifest(
        network=first["network"],
        coordinator=first["coordinator"],
        start=start,
        end=heads[-1]["sequence"],
        pruned_to=pruned_to,
        smoothings=smoothings,
    )
    archive.writestr("manifest.json", manifest.model_dump_json(indent=1))
