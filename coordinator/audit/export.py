"""Writing a range of results, with all that is needed to recompute them, into a bundle."""

import zipfile
from collections.abc import Iterable, Mapping

from meritnet.coordinator.audit.bundle import Manifest
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.domain.keys import dump_keys
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.rounds.answers import answers_at_once
from meritnet.coordinator.rounds.earlier_requests import pool_before
from meritnet.coordinator.rounds.history import samples_before, scored_rows_before, stacking_before
from meritnet.coordinator.scoring.earlier_pool.checks import PoolChange
from meritnet.coordinator.scoring.pay.chance import remembered
from meritnet.coordinator.scoring.samples import latest
from meritnet.protocol.records.result import ResultHead
from meritnet.protocol.text import share_a_name


def reason_to_withhold(config: Config, ledger: Ledger, tasks: Iterable[str]) -> str | None:
    """Why these tasks' labels should stay secret, if they should."""
    fingerprints = ledger.fingerprints()
    for name in tasks:
        fingerprint = fingerprints[name]
        if fingerprint.private:
            return f"task {name} has private scores, which its labels would undo"
        for task in config.task:
            same_file = str(task.data.resolve()) == fingerprint.source
            same_labels = same_file and share_a_name(task.label, fingerprint.labels)
            if task.reuses_rows if task.name == name else same_labels:
                return f"task {task.name} may ask the rows of task {name} again"
    return None


def write_bundle(archive: zipfile.ZipFile, ledger: Ledger, heads: Mapping[int, ResultHead]) -> None:
    """`heads` are those of the results to write, by sequence."""
    results, rounds, owner = ledger.results, ledger.rounds, ledger.owner()
    assert owner is not None
    start, pruned_to = min(heads), results.pruned_to()
    tasks = {task for head in heads.values() for task in (head.task, *(head.tasks or ()))}
    for sequence in filter(None, {start - 1, *(results.last_judged(task, start) for task in tasks)}):
        archive.writestr(f"before/{sequence}.json", results.content(sequence))
    smoothings: dict[str, list[float]] = {}
    for task in {head.task for head in heads.values() if not head.fees}:
        for age, sample in enumerate(latest(samples_before(ledger, task, start))):
            archive.writestr(f"before/{task}/{Part.SAMPLE}-{age}", sample.dump())
        first_scored = max(start, pruned_to + 1)
        if (stacking := stacking_before(ledger, task, first_scored)) and stacking.for_pay:
            archive.writestr(f"before/{task}/{Part.STACKING}", stacking.dump())
        has_checks = any(head.checks for head in heads.values() if head.task == task)
        if has_checks and (pool := pool_before(ledger, task, first_scored)):
            archive.writestr(f"before/{task}/{Part.POOL_CHANGE}", PoolChange(True, pool).dump())
        if has_checks or any(head.reused for head in heads.values() if head.task == task):
            for age, (keys, smoothing) in enumerate(remembered(scored_rows_before(ledger, task, start))):
                archive.writestr(f"before/{task}/{Part.SCORED_KEYS}-{age}", dump_keys(keys))
                smoothings.setdefault(task, []).append(smoothing)
    for sequence, head in heads.items():
        archive.writestr(f"{sequence}/result.json", results.content(sequence))
        if head.fees:
            continue
        stored = rounds.get(head.task, head.round)
        archive.writestr(f"{sequence}/announcement", stored.announcement)
        archive.writestr(f"{sequence}/rules.json", rounds.rules(stored).dump())
        parts = [Part.COMMITTED_LABELS, Part.FINAL_LABELS, Part.RELEASE]
        if sequence <= pruned_to:  # otherwise the sample follows from the answers
            parts += [Part.SAMPLE, *[Part.SCORED_KEYS] * bool(head.checks)]
        for part in parts:
            if (content := rounds.find_part(head.task, head.round, part)) is not None:
                archive.writestr(f"{sequence}/{part}", content)
        for node, signed, _ in rounds.answers(head.task, head.round, answers_at_once(stored)):
            archive.writestr(f"{sequence}/answers/{node}", signed)
    manifest = Manifest(
        **owner._asdict(), start=start, end=max(heads), pruned_to=pruned_to, smoothings=smoothings
    )
    archive.writestr("manifest.json", manifest.model_dump_json(by_alias=True, indent=1))
