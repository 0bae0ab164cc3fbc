"""`meritnet score`: prediction files as one round, with no broker."""

import logging
from pathlib import Path
from typing import Any

from meritnet.cli.output import describe_round, print_json, result_table
from meritnet.coordinator.offline.options import task_from_options
from meritnet.coordinator.offline.scoring import score_files
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.files import TABLE_SUFFIXES

log = logging.getLogger("meritnet.score")


def run_score(
    truth: Path, predictions: list[Path], keys: dict[str, Any], consensus: Path | None, as_json: bool
) -> bool:
    """Whether every file could be scored."""
    if consensus and consensus.resolve() in [path.resolve() for path in (truth, *predictions)]:
        raise UsageError(f"--consensus would overwrite {consensus}, which is one of the inputs")
    if consensus and consensus.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}:
        raise UsageError(f"--consensus writes CSV, so name it {consensus.with_suffix('.csv')}")
    task = task_from_options(truth, smoothing=1, **keys)
    result, answers = score_files(task, predictions, consensus is not None)
    if consensus and not (result.consensus and result.consensus.voters):
        log.warning("%s is not written, since no file has a valid answer", consensus)
    elif consensus:
        with file_errors(f"cannot write {consensus}"):
            consensus.write_bytes(answers.encode())
    if as_json:
        print_json(result.to_record())
    else:
        print("\n".join([describe_round(result), *result_table(result, most=None)]))
    return all(line.status == "scored" for line in result.nodes)
