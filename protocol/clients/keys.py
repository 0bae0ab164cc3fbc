"""Where a client keeps its key."""

import re
from pathlib import Path

from meritnet.protocol.files import data_folder
from meritnet.protocol.wire.encoding import digest


def default_key_path(name: str) -> Path:
    """Where a key is kept when its owner names no file."""
    stem = re.sub(r"[^a-z0-9_-]", "_", name.lower())
    if stem != name:  # names that differ keep different keys, also where file names ignore case
        stem += f"-{digest(name.encode())[:8]}"
    return data_folder() / "keys" / f"{stem}.key"
