"""`meritnet payouts`, `usage`, `export` and `audit`."""

import logging
import os
import sys
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from meritnet.cli.output import print_json
from meritnet.coordinator import payouts
from meritnet.coordinator.audit.auditor import Auditor
from meritnet.coordinator.audit.bundle import Bundle
from meritnet.coordinator.audit.export import reason_to_withhold, write_bundle
from meritnet.coordinator.audit.statement import Payout, check_range, used
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.domain.requests import Usage
from meritnet.coordinator.runtime.watermark import ledger_lag
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.records.receipts import read_receipts
from meritnet.protocol.text import counted
from meritnet.protocol.wire.envelope import Signed
from meritnet.tables.csv_output import csv_text

log = logging.getLogger("meritnet.accounts")


def run_payouts(config: Path, period: Mapping[str, Any], by_task: bool, as_json: bool) -> None:
    header = [name for name in Payout.model_fields if by_task or name != "task"]
    _print_rows(header, payouts(config, **period, by_task=by_task), as_json)


def run_usage(config_path: Path, since: datetime | None, until: datetime | None, as_json: bool) -> None:
    config = load_config(config_path)
    if since and until and since >= until:
        raise UsageError("--until must be after --since; it is the first day that is left out")
    with config.ledger_location.read() as ledger:
        if lag := ledger_lag(config, ledger):
            log.warning("%s, so it may lack later requests", lag)
        rows = used(ledger, since and since.date(), until and until.date())
    _print_rows(list(Usage.model_fields), [row.to_record() for row in rows], as_json)


def _print_rows(header: list[str], rows: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print_json(row)
    else:
        text = csv_text([header, *([row[name] for name in header] for row in rows)])
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())


def run_export(config_path: Path, path: Path, start: int | None, end: int | None, force: bool) -> None:
    config = load_config(config_path)
    # One transaction, so that a running coordinator cannot prune from under it.
    with config.ledger_location.read() as ledger, ledger.transaction():
        heads = {sequence: ledger.results.head(sequence) for sequence in check_range(ledger, start, end)}
        if not heads:
            raise UsageError("there are no results in that range yet")
        tasks = {head.task for head in heads.values() if not head.fees}
        if not force and (reason := reason_to_withhold(config, ledger, tasks)):
            way_out = "to export them all the same, add --force"
            raise UsageError(f"a bundle reveals labels, and {reason}; {way_out}")
        with file_errors(f"cannot make {path}"):
            file = open(path, "xb", opener=partial(os.open, mode=0o600))  # noqa: SIM115 (it is closed below)
        try:
            with file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                write_bundle(archive, ledger, heads)
        except BaseException:
            path.unlink()
            raise
    log.info("wrote results %d to %d to %s", min(heads), max(heads), path)
    if tasks:
        log.warning(
            "it reveals the labels and all answers of those rounds, and samples of the rounds just before"
        )


def run_audit(path: Path, receipts: Path | None, losses: list[str]) -> None:
    with closing(Bundle(path)) as bundle:
        auditor = Auditor(bundle, _receipts(receipts) if receipts else (), map(LossFunction.read, losses))
        manifest = bundle.manifest
        auditor.run()
    print(f"passed: results {manifest.start} to {manifest.end} of coordinator {manifest.coordinator}")
    answers = counted(auditor.answers, "answer")
    print(f"  signatures, commitments, chain and payouts hold, with {answers} scored again")
    if receipts:
        others = f"{auditor.other_receipts:,} are for other rounds or coordinators"
        print(f"  {counted(auditor.receipts, 'receipt')} honoured; {others}")
    else:
        print("not checked: whether an answer was left out, which only its node's --receipts can show")
    for what, times in auditor.unchecked.items():
        print(f"not checked: {what}" + (f" ({counted(times, 'result')})" if times else ""))


def _receipts(path: Path) -> list[Signed]:
    lines = dict(read_receipts(path))
    if not any(lines.values()):
        raise UsageError(f"{path} holds no receipt; a node keeps them beside its key, in NAME.receipts.jsonl")
    for number in [number for number, signed in lines.items() if signed is None][:10]:
        log.warning("%s, line %d: not a signed receipt; passing over it", path, number)
    return list(filter(None, lines.values()))
