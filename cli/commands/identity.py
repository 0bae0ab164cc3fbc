"""`meritnet id`."""

import logging
from pathlib import Path

from meritnet.node.node import DEFAULT_NAME
from meritnet.protocol.clients.keys import default_key_path
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError


def print_id(key: Path | None, name: str | None, config: Path | None) -> None:
    if config is None:
        if key is None and name is None:
            note = "this is the id of the node named %r; for one run from model.py, add --name model"
            logging.getLogger("meritnet.identity").info(note, DEFAULT_NAME)
        print(Identity.load(key or default_key_path(name or DEFAULT_NAME)).id)
        return
    if key is not None:
        raise UsageError("give --key for a node or --config for a coordinator, not both")
    from meritnet.coordinator.config.file import load_config
    from meritnet.coordinator.runtime.state import coordinator_identity

    print(coordinator_identity(load_config(config)).id)
