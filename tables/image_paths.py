"""Finding the images that a COCO file or an export of Label Studio names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

_SERVED = re.compile(r"^(?:https?://[^/]+)?/data/(?:local-files/?\?d=)?")
_UPLOAD_MARK = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before the name of an uploaded file
_IMAGE = re.compile(r"\.(jpe?g|png|gif|bmp|webp|tiff?)(\?.*)?$", re.IGNORECASE)
_NAMES_TRIED = 100


def is_image(value: object) -> bool:
    return isinstance(value, str) and bool(_IMAGE.search(value)) and "\n" not in value


def bare_name(name: str) -> str:
    """What stays the same when an image goes through a tool."""
    return _UPLOAD_MARK.sub("", _last_part(name))


def find_images(names: Sequence[str | None], beside: Path) -> list[str | None]:
    """Paths from the file's folder. All are found by one rule, and one that would merge two images is not used."""
    part = beside.name.split(".")[0].rpartition("_")[2]  # instances_val2017.json is about val2017/
    folders = ["", "images/", "data/", f"{part}/", f"images/{part}/"]
    given = list(dict.fromkeys(filter(None, names)))
    best, most = {}, 0
    for spell in (_unserved, _last_part, bare_name):
        spelt = list(map(spell, given))
        for folder in folders if len(set(spelt)) == len(given) else ():
            paths = (beside.parent / f"{folder}{name}" for name in spelt[:_NAMES_TRIED])
            if (found := sum(map(os.path.isfile, paths))) > most:
                best, most = {old: folder + new for old, new in zip(given, spelt, strict=True)}, found
    return [name and best.get(name, name) for name in names]


def _unserved(name: str) -> str:
    return (unquote(_SERVED.sub("", name)) if _SERVED.match(name) else name).replace("\\", "/")


def _last_part(name: str) -> str:
    name = _unserved(name)
    return PurePosixPath(unquote(name.partition("?")[0]) if "://" in name else name).name
