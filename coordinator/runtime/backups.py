"""Copying a coordinator's key and ledger into a folder, and back into whichever ledger a configuration names."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import FolderLocation, Ledger
from meritnet.coordinator.runtime.watermark import ledger_lag
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError, UsageError, file_errors
from meritnet.protocol.files import read_document, write_document
from meritnet.protocol.text import counted

log = logging.getLogger("meritnet.backup")


def back_up(config: Config, folder: Path) -> int:
    """Returns the number of its latest result."""
    target = FolderLocation(str(folder))
    with config.ledger_location.read() as ledger:
        with file_errors(f"cannot make the new folder {folder}"):
            folder.mkdir(mode=0o700, parents=True)
        try:
            shutil.copy(config.key_path, folder)
            with ledger.transaction():
                target.copy_from(ledger)
        except (OSError, MeritnetError) as error:
            shutil.rmtree(folder)
            raise MeritnetError(f"cannot write the backup in {folder}: {error}") from None
    with target.read() as copy:
        return copy.results.latest()


def restore(folder: Path, config: Config) -> int:
    """All or nothing, and the backup is not changed. Returns the number of its latest result."""
    if not FolderLocation(str(folder)).exists():
        raise UsageError(f"{folder} holds no ledger; name a folder that `meritnet backup` has made")
    with _in_latest_format(folder, config.state) as backup:
        key = _check_owner(backup, folder, config)
        with config.ledger_location.claim() as ledger:
            if not ledger.try_to_lead():
                raise UsageError(
                    f"a coordinator is running on {config.ledger_location}; stop it and its standby first"
                )
            if reason := _why_not_replaceable(ledger, backup):
                raise UsageError(f"the ledger in {config.ledger_location} {reason}, so it is not overwritten")
            if not config.key_path.exists():
                write_document(config.key_path, "key", read_document(key, "key") or {})
            ledger.replace_with(backup)
            if lag := ledger_lag(config, ledger):
                log.warning("%s. It can give statements, but a coordinator will not start on it", lag)
            return ledger.results.latest()


@contextmanager
def _in_latest_format(folder: Path, state: Path) -> Iterator[Ledger]:
    with file_errors(f"cannot write in {state}"):
        state.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix="restoring-", dir=state)
    with scratch as copy:
        with FolderLocation(str(folder)).read() as ledger:
            FolderLocation(copy).copy_from(ledger)
        with FolderLocation(copy).claim() as ledger:
            yield ledger


def _check_owner(backup: Ledger, folder: Path, config: Config) -> Path:
    """Returns where its key is. A rescued ledger has none beside it."""
    if (owner := backup.owner()) is None:
        raise UsageError(f"the ledger in {folder} is empty")
    if owner.network != config.network:
        raise UsageError(
            f"the backup belongs to the network {owner.network!r}; set that in the configuration"
        )
    key = config.key_path if config.key_path.exists() else folder / config.key_path.name
    if not key.exists():
        raise UsageError(f"the backup's key is in neither {folder} nor {config.state}")
    if Identity.load(key).id != owner.coordinator:
        raise UsageError(
            f"the backup belongs to another key than {key}; move that away, or choose another `state` folder"
        )
    return key


def _why_not_replaceable(ledger: Ledger, backup: Ledger) -> str | None:
    if ledger.owner() not in (None, backup.owner()):
        return "belongs to another coordinator"
    latest = ledger.results.latest()
    if latest > backup.results.latest():
        return f"is newer than the backup: it has {counted(latest, 'result')}, against {backup.results.latest():,}"
    if ledger.results.hash_of(latest) != backup.results.hash_of(latest):
        return "has results that the backup lacks"
    if ledger.requests.booked_rows() > backup.requests.booked_rows():
        return "is newer than the backup: it has later bills of customers"
    if latest == backup.results.latest() and ledger.fees.pending_units() > backup.fees.pending_units():
        return "is newer than the backup: it has later fees of nodes"
    rounds = (ledger.rounds.latest(task) for task in ledger.fingerprints())
    lacks_a_round = any(one and backup.rounds.find(one.task, one.number) is None for one in rounds)
    is_behind = any(ours > theirs for ours, theirs in zip(ledger.progress(), backup.progress(), strict=True))
    return "is newer than the backup: it has later rounds or answers" if lacks_a_round or is_behind else None
