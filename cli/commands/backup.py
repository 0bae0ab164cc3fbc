"""`meritnet backup` and `restore`."""

import logging
from pathlib import Path

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.runtime.backups import back_up, restore

log = logging.getLogger("meritnet.backup")


def run_backup(config: Path, folder: Path) -> None:
    log.info("%s holds the key, and the ledger up to result %d", folder, back_up(load_config(config), folder))


def run_restore(folder: Path, config_path: Path) -> None:
    config = load_config(config_path)
    latest = restore(folder, config)
    log.info("the ledger in %s is now that of %s, up to result %d", config.ledger_location, folder, latest)
