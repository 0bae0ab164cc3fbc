"""From columns of text cells to typed columns, judging each by all its cells."""

from dataclasses import dataclass, field

import polars as pl

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.tables import dates, numbers
from meritnet.tables.table import Origin, ReadOptions

MISSING_WORDS = frozenset(
    [
        "",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "nat",
        "null",
        "none",
        "nil",
        "missing",
        "<na>",
        "\\n",
        "?",
        "-",
        "--",
        "–",
        "—",
        ".",
        "#n/a",
        "#na",
    ]
)
MOSTLY = 0.8  # with this share of numbers or dates, the other cells are taken for mistakes


@dataclass
class CellReader:
    """Types the columns of one table, which share their decimal mark and their words for "missing"."""

    options: ReadOptions
    default_decimal: str | None  # what "1.234" means if nothing else in the file says
    has_typed_cells: bool = False  # then it may be a true number, even beside text with decimal commas
    notes: list[str] = field(default_factory=list)
    _decimals_seen: set[str] = field(default_factory=set)
    _missing_seen: set[str] = field(default_factory=set)

    def read_plain(self, name: str, cells: pl.Series) -> pl.Series | None:
        """Numbers, if that is clear from these cells alone: it spares keeping a large file's text."""
        if self.options.is_text(name) or self.options.decimal == ",":
            return None
        values, absent = None if self.options.missing else numbers.read_plain(cells), set[str]()
        if values is None or values.null_count() > cells.null_count():
            present, absent = self._split_missing(cells)
            values = numbers.read_plain(present)
        if values is not None and values.null_count() < len(values):
            self._missing_seen |= absent
            if values.dtype == pl.Float64:
                self._decimals_seen.add(".")
        return values if values is None or values.null_count() < len(values) or not absent else None

    def read_all(self, columns: dict[str, pl.Series], origin: Origin) -> None:
        """Type, in place, those of `columns` that are still text."""
        readings: dict[str, dict[str, pl.Series]] = {}
        words = []
        for name, cells in columns.items():
            if cells.dtype != pl.String or self.options.is_text(name):
                continue
            present, absent = self._split_missing(cells)
            if present.null_count() == len(present):
                words.append(name)
            elif options := numbers.read_formatted(present, self.options.decimal):
                readings[name] = options
                self._missing_seen |= absent
                if len(options) == 1 and next(iter(options.values())).dtype == pl.Float64:
                    self._decimals_seen |= options.keys() - {numbers.EITHER}
                if present.drop_nulls().str.ends_with("%").any():
                    self.notes.append(f"column {quoted(name)}: percentages are read as fractions, 50% as 0.5")
            elif (values := self._read_other(name, present, origin)) is not None:
                columns[name] = values
                self._missing_seen |= absent
            else:
                words.append(name)
        for name, options in readings.items():
            if self._matters(name):
                columns[name] = self._choose(name, columns[name], options, origin)
        for name in filter(self._matters, words):
            columns[name] = self._read_words(name, columns[name], origin)

    def _matters(self, name: str) -> bool:
        return not self.options.labels_only or self.options.is_label(name)

    def _split_missing(self, cells: pl.Series) -> tuple[pl.Series, set[str]]:
        """The cells with every usual word for "missing" made null, and the words that were."""
        cells = self._without(cells, list(self.options.missing or ()))
        suspects = cells.filter(cells.str.len_bytes() <= 7).unique()
        suspects = suspects.filter(~suspects.str.contains("[0-9]"))
        absent = {word for word in suspects if word.casefold() in MISSING_WORDS}
        return self._without(cells, list(absent)), absent

    @staticmethod
    def _without(cells: pl.Series, words: list[str]) -> pl.Series:
        return cells.set(cells.is_in(words).fill_null(False), None) if words else cells

    def _read_other(self, name: str, cells: pl.Series, origin: Origin) -> pl.Series | None:
        if cells.str.len_bytes().max() in (4, 5):
            lower = cells.str.to_lowercase()
            if lower.is_in(["true", "false"]).all():
                return lower == "true"
        if self.options.is_label(name) or not self._matters(name):
            return None
        return dates.read_dates(cells, self.options.date_order, lambda row: origin.of(row, name))

    def _choose(
        self, name: str, cells: pl.Series, options: dict[str, pl.Series], origin: Origin
    ) -> pl.Series:
        if len(options) == 1:
            return next(iter(options.values()))
        row = int((options["."] != options[","]).arg_max() or 0)
        mark = next(iter(self._decimals_seen)) if len(self._decimals_seen) == 1 else self.default_decimal
        if self.has_typed_cells and "," in self._decimals_seen:
            mark = None
        if mark is None:
            raise UsageError(
                f"{origin.of(row, name)}: "
                f"{quoted(cells[row])} could be {options['.'][row]} or {options[','][row]}; "
                'say which mark is decimal, with decimal = "." or ","'
            )
        if mark != "." or "," in cells[row]:
            self.notes.append(f"column {quoted(name)}: {quoted(cells[row])} is read as {options[mark][row]}")
        return options[mark]

    def _read_words(self, name: str, cells: pl.Series, origin: Origin) -> pl.Series:
        present, absent = self._split_missing(cells)
        self._refuse_stray_words(name, present, origin)
        if self.options.missing is not None:
            return self._without(cells, list(self.options.missing))
        # "NA" may be North America. It is missing only in a file that uses it so among numbers too.
        for word in sorted(absent):
            times = counted(int((cells == word).sum()), "row")
            reading = (
                "missing, as it is among this file's numbers"
                if word in self._missing_seen
                else "a value, not as missing"
            )
            self.notes.append(
                f"column {quoted(name)}: {quoted(word)} ({times}) is read as {reading}; `missing` settles it"
            )
        return self._without(cells, list(absent & self._missing_seen))

    def _refuse_stray_words(self, name: str, cells: pl.Series, origin: Origin) -> None:
        if self.options.is_label(name) and cells.n_unique() <= 20:
            return
        sample = cells.drop_nulls().gather_every(1 + cells.count() // 1000)
        if numbers.looks_like_number(sample).sum() < len(sample) / 4:
            return
        fits = numbers.looks_like_number(cells)
        share = fits.mean()
        if not isinstance(share, float) or share <= 0.5:
            return
        strays = cells.filter(~fits).unique(maintain_order=True)
        if share == 1:
            if marks := numbers.conflicting_rows(cells):
                first, second = marks
                raise UsageError(
                    f"{origin.of(second, name)}: {quoted(cells[second])} and {quoted(cells[first])} "
                    f"({origin.unit} {origin.numbers[first]}) use different decimal marks; "
                    "correct one, or list the column under `text`"
                )
            self.notes.append(
                f"column {quoted(name)} is read as text, since it has leading zeros or very long numbers"
            )
        elif share >= MOSTLY:
            row = int((~fits).arg_max() or 0)
            raise UsageError(
                f"{origin.of(row, name)}: {quoted(cells[row])} is not a number like the others; "
                "correct it, list it under `missing`, or list the column under `text`"
            )
        else:
            self.notes.append(
                f"column {quoted(name)} is read as text, since beside numbers it holds {listed(strays, 3)}"
            )
