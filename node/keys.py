"""Where a node's key lives when its owner names no file."""

import re
from pathlib import Path

from meritnet.protocol.files import data_folder
from meritnet.protocol.wire.encoding import digest

DEFAULT_NAME = "node"


def default_key_path(name: str) -> Path:
    stem = re.sub(r"[^a-z0-9_-]", "_", name.lower())
    if stem != name:  # names that differ keep different keys, also where file names ignore case
        stem += f"-{digest(name.encode())[:8]}"
    return data_folder() / "keys" / f"{stem}.key"
