"""`meritnet score`: prediction files as one round, with no broker."""

from pathlib import Path
from typing import Any

from meritnet.cli.output import describe_round, print_json, result_table
from meritnet.coordinator.offline.options import task_from_options
from meritnet.coordinator.offline.scoring import score_files
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import TABLE_SUFFIXES


def run_score(
    truth: Path, predictions: list[Path], keys: dict[str, Any], consensus: Path | None, as_json: bool
) -> bool:
    """Whether every file could be scored."""
    if consensus and consensus.resolve() in [path.resolve() for path in (truth, *predictions)]:
        raise UsageError(f"--consensus would overwrite {consensus}, which is one of the inputs")
    if consensus and consensus.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}:
        raise UsageError(f"--consensus writes CSV, so name it {consensus.with_suffix('.csv')}")
    result, answers = score_files(
        task_from_options(truth, smoothing=1, **keys), predictions, consensus is not None
    )
    if consensus:
        try:
            consensus.write_bytes(answers.encode())
        except OSError as error:
            raise UsageError(f"cannot write {consensus}: {error.strerror}") from None
    if as_json:
        print_json(result.to_record())
    else:
        print("\n".join([describe_round(result), *result_table(result, most=None)]))
    return all(line.status == "scored" for line in result.nodes)
