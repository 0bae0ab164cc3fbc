"""A row's features, as Label Studio shows them. Files travel inside the tasks, so it needs no access to a folder."""

import base64
import io
import mimetypes
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import listed, printable, quoted
from meritnet.protocol.wire.columns import File
from meritnet.tables.table import family

TEXT_TAG, IMAGE_TAG, TABLE_TAG = "Text", "Image", "Table"
FILE_TAGS = {"image": IMAGE_TAG, "audio": "Audio", "video": "Video"}
BROWSERS_SHOW = {"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/svg+xml"}
INVISIBLE = "\N{WORD JOINER}"
SHORT_CHARS = 40  # a column of longer texts is not squeezed into the table
FEWEST_PIXELS = 8  # on each side, for a tensor to be shown as an image
TYPES = mimetypes.MimeTypes()  # Python's own list, which is the same on every machine
for _type in ("image/webp", "audio/flac", "audio/ogg", "audio/m4a"):
    TYPES.add_type(_type, "." + _type.partition("/")[2])


class Shown(NamedTuple):
    value: Any
    size: tuple[int, int] | None = None  # of an image that boxes are drawn on


@dataclass(frozen=True)
class Pane:
    name: str  # its key in a task's data. A column's own name could mean something to Label Studio
    tag: str
    columns: list[str]  # only a table has several
    is_marked: bool = False

    def elements(self) -> list[Element]:
        element = Element(self.tag, name=self.name, value=f"${self.name}")
        if self.tag == TABLE_TAG:
            return [element]
        return [Element("Header", value=literal(self.columns[0]), size="5"), element]

    def show(self, dataset: Dataset, row: int) -> Shown:
        cells = {name: dataset.take(name, np.array([row]))[0] for name in self.columns}
        if self.tag == TABLE_TAG:
            return Shown({name: _as_text(cell) for name, cell in cells.items()})
        [(column, cell)] = cells.items()
        if self.tag == TEXT_TAG or cell is None:
            return Shown(_as_text(cell))
        media = _media_type(cell) if isinstance(cell, File) else ""
        if self.tag == IMAGE_TAG and (self.is_marked or media not in BROWSERS_SHOW):
            return _opened(cell, media, dataset.table.origin.of(row, column))
        return Shown(_address(media, cell.data))


def literal(text: str) -> str:
    """For the configuration, where Label Studio takes a dollar sign for the start of a variable."""
    return printable(text, 2000).replace("$", f"{INVISIBLE}${INVISIBLE}")


def pane_name(tag: str, place: int) -> str:
    return f"{tag.lower()}_{place}"


def markable_panes(dataset: Dataset, marks: str | None) -> list[Pane]:
    """One for each column that `--column` may have named."""
    fitting = (name for name in dataset.features if marks and _tag_of(dataset, name) == marks)
    return [panes_of(dataset, marks, name)[0] for name in fitting]


def panes_of(dataset: Dataset, marks: str | None, column: str | None) -> list[Pane]:
    """The answer belongs to the first one. `marks` is the tag that it needs, and `column` the user's choice."""
    tags = {name: _tag_of(dataset, name) for name in dataset.features}
    marked = _marked(tags, marks, column) if marks else None
    if column and not marks:
        raise UsageError("--column is for spans and boxes, and this task has neither")
    own = [name for name, tag in tags.items() if tag != TABLE_TAG and not _is_short(dataset, name)]
    own = list(dict.fromkeys([marked, *own] if marked else own))
    panes = [
        Pane(pane_name(tags[name], place), tags[name], [name], name == marked)
        for place, name in enumerate(own, start=1)
    ]
    rest = [name for name in tags if name not in own]
    return panes + [Pane("table", TABLE_TAG, rest)] * bool(rest or not panes)


def _marked(tags: dict[str, str], marks: str, column: str | None) -> str:
    fitting = [name for name, tag in tags.items() if tag == marks]
    if not fitting:
        raise UsageError(f"no column that nodes see holds the {marks.lower()}s that the answers are about")
    if column in fitting or (column is None and len(fitting) == 1):
        return column or fitting[0]
    problem = f"{quoted(column)} is no column of" if column else "there are several columns of"
    way_out = f"name the one that the answers are about with --column: {listed(fitting)}"
    raise UsageError(f"{problem} {marks.lower()}s; {way_out}")


def _tag_of(dataset: Dataset, name: str) -> str:
    values = dataset.table.columns[name]
    if isinstance(values, np.ndarray):
        is_image = values.ndim in (3, 4) and values.shape[3:] in ((), (3,), (4,))
        return IMAGE_TAG if is_image and min(values.shape[1:3]) >= FEWEST_PIXELS else TABLE_TAG
    if dataset.holds_files(name):
        first = dataset.take(name, np.array([values.is_not_null().arg_max() or 0]))[0]
        return FILE_TAGS.get(_media_type(first).partition("/")[0], TEXT_TAG) if first else TABLE_TAG
    return TEXT_TAG if family(values) == "text" else TABLE_TAG


def _is_short(dataset: Dataset, name: str) -> bool:
    if dataset.holds_files(name) or family(dataset.table.columns[name]) != "text":
        return False
    return not (dataset.table.series(name).str.len_chars() > SHORT_CHARS).any()


def _as_text(cell: Any) -> str:
    if isinstance(cell, File):
        try:
            return cell.data.decode()
        except UnicodeDecodeError:
            return f"(a {cell.suffix} file of {len(cell.data):,} bytes, which cannot be shown)"
    if isinstance(cell, np.datetime64) and not np.isnat(cell):
        return str(np.datetime_as_string(cell, unit="auto"))
    return "" if cell is None or (np.ndim(cell) == 0 and cell != cell) else str(cell)


def _media_type(file: File) -> str:
    return TYPES.guess_type(f"file{file.suffix}")[0] or "application/octet-stream"


def _address(media: str, content: bytes) -> str:
    # The player adds a query to a sound's address, which would spoil the content, unless that has one named `sig`.
    parameter = ";name=?sig&" if media.startswith("audio/") else ""
    return f"data:{media}{parameter};base64,{base64.b64encode(content).decode()}"


def _opened(cell: Any, media: str, place: str) -> Shown:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise missing_extra("images", "a review of these images") from None
    try:
        if isinstance(cell, File):
            # A browser turns a photograph upright, and so do the models' pipelines.
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(cell.data)))
            if media in BROWSERS_SHOW:
                return Shown(_address(media, cell.data), image.size)
        else:
            pixels = np.nan_to_num(cell.astype(float))
            if pixels.min() < 0 or not 1 < pixels.max() <= 255:
                pixels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
            image = Image.fromarray(pixels.astype(np.uint8))
        image.convert("RGB").save(content := io.BytesIO(), "PNG")
    except (OSError, ValueError, Image.DecompressionBombError):
        raise UsageError(f"{place}: this image is damaged, too large, or of an unknown format") from None
    return Shown(_address("image/png", content.getvalue()), image.size)
