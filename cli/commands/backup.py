"""`meritnet backup`."""

import logging
import shutil
from pathlib import Path

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.ledger import LedgerLocation, StorageError
from meritnet.protocol.errors import MeritnetError, file_errors

log = logging.getLogger("meritnet.backup")


def run_backup(config_path: Path, folder: Path) -> None:
    config, target = load_config(config_path), LedgerLocation(str(folder))
    with config.ledger_location.read() as ledger:
        with file_errors(f"cannot make the new folder {folder}"):
            folder.mkdir(mode=0o700, parents=True)
        try:
            shutil.copy(config.key_path, folder)
            with ledger.transaction():
                target.copy_from(ledger)
        except (OSError, StorageError) as error:
            shutil.rmtree(folder)
            raise MeritnetError(f"cannot write the backup in {folder}: {error}") from None
    with target.read() as copy:
        log.info("%s holds the key, and the ledger up to result %d", folder, copy.results.latest())
