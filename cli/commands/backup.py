"""`meritnet backup`."""

import logging
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.protocol.errors import MeritnetError, UsageError

log = logging.getLogger("meritnet.backup")


def run_backup(config_path: Path, folder: Path) -> None:
    config = load_config(config_path)
    with closing(Ledger.open(config.ledger_path)) as ledger:
        try:
            folder.mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise UsageError(f"cannot make the new folder {folder}: {error.strerror}") from None
        try:
            shutil.copy(config.key_path, folder)
            # Under another name until it is whole, so that a backup that was cut short cannot pass for one.
            ledger.copy_to(folder / "unfinished")
            (folder / "unfinished").rename(folder / config.ledger_path.name)
        except (OSError, sqlite3.Error) as error:
            shutil.rmtree(folder)
            raise MeritnetError(f"cannot write the backup in {folder}: {error}") from None
    with closing(Ledger.open(folder / config.ledger_path.name)) as copy:
        log.info("%s holds the key, and the ledger up to result %d", folder, copy.results.tip()[0])
