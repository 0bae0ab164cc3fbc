"""Inferring the type of a column of text cells, from all of its cells."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from meritnet.protocol.text import counted, fold, listed, quoted
from meritnet.tables import dates, numbers
from meritnet.tables.formats import ColumnFormat, TableFormat
from meritnet.tables.known_columns import KnownColumn
from meritnet.tables.table import MOSTLY, BadRows, Origin, ReadOptions, Table, first_true, without_nulls

_MISSING_SIGNS = {"", "?", "-", "--", "–", "—", ".", "\\n", "<na>", "#n/a", "#na"}
MISSING_WORDS = _MISSING_SIGNS | {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing"}


def infer_type(name: str, cells: pl.Series, options: ReadOptions, origin: Origin) -> pl.Series:
    """One text column as numbers, booleans or dates, if its cells are that. "1.234" has a decimal point."""
    return TypeInferrer(options).infer_table({name: cells}, origin).series(name)


@dataclass
class TypeInferrer:
    """Types the columns of one table. They share their decimal mark and their words for a missing value."""

    options: ReadOptions
    default_decimal: str | None = "."  # used for "1.234" if no other number shows the mark; None refuses it
    from_workbook: bool = False  # there "1.234" may be a real number, even beside text with decimal commas
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    _formats: dict[str, ColumnFormat] = field(default_factory=dict)
    _date_formats: dict[str, str] = field(default_factory=dict)
    _bad_rows: list[BadRows] = field(default_factory=list)
    _decimals_seen: set[str] = field(default_factory=set)
    _missing_seen: set[str] = field(default_factory=set)  # among numbers, booleans and dates
    _kept_missing_words: bool = False

    def read_plain_numbers(self, name: str, cells: pl.Series) -> pl.Series | None:
        """One block of a column as numbers, or None if the block alone does not show that they are."""
        known = self.options.known_format(name)
        if self.options.is_text(name) or self.options.decimal == ",":
            return None
        if known and (known.type != "numbers" or known.convention == ","):
            return None
        missing_words: set[str] = set()
        values = None if self.options.missing else numbers.read_plain(cells)
        if values is None or values.null_count() > cells.null_count():
            present, missing_words = self._split_missing(cells)
            values = numbers.read_plain(present)
        if values is None or (missing_words and not values.count()):
            return None
        if known and values.dtype == pl.Float64 and (known.has_thousands_mark or not known.convention):
            return None  # its points may be thousands marks
        self._missing_seen |= missing_words
        if values.dtype == pl.Float64 and values.count():
            self._decimals_seen.add(".")
        return values

    def infer_table(self, columns: dict[str, pl.Series], origin: Origin) -> Table:
        """Type the text columns. They are replaced in `columns`, so that their text can be freed."""
        # Numbers and words are finished last, because they depend on what all the other columns show.
        number_columns, word_columns, known_columns = {}, [], []
        for name, cells in columns.items():
            if cells.dtype != pl.String:
                continue
            if self.options.is_text(name):
                columns[name] = _with_nulls(cells, self.options.missing_in(name))
                continue
            present, missing_words = self._split_missing(cells)
            known = self._known_format(name, present)
            if known and known.type != "text":
                known_columns.append((name, present, known))
            elif not known and (readings := self._read_numbers(name, present)):
                number_columns[name] = readings
            elif not known and (values := self._read_booleans_or_dates(name, present, origin)) is not None:
                columns[name] = values
            else:
                word_columns.append(name)
                continue
            self._missing_seen |= missing_words
        # Those with a convention come first, since they show the decimal mark to the others.
        for name, present, known in sorted(known_columns, key=lambda entry: entry[2].convention is None):
            columns[name] = self._read_known(name, present, known, origin)
        for name in filter(self.options.is_used, number_columns):
            columns[name] = self._choose_decimal(name, columns[name], number_columns[name], origin)
        for name in filter(self.options.is_used, word_columns):
            columns[name] = self._read_words(name, columns[name], origin)
        if self.options.missing and self.options.version > 1:
            columns |= {
                name: without_numbers(values, self.options.missing) for name, values in columns.items()
            }
        return Table(
            dict(columns),
            origin,
            notes=self.notes,
            kept_missing_words=self._kept_missing_words,
            format=TableFormat(columns=self._formats, separator=self.separator),
            bad_rows=self._bad_rows,
            date_formats=self._date_formats,
        )

    def _known_format(self, name: str, cells: pl.Series) -> ColumnFormat | None:
        known = self.options.known_format(name)
        if known and known.type != "text" and self.options.is_label(name):
            words = cells.filter(cells.str.to_lowercase().is_in(list(map(fold, self.options.classes))))
            if known.type == "numbers" and not numbers.looks_like_number(words).all():
                return None
        return known

    def _read_known(self, name: str, cells: pl.Series, known: ColumnFormat, origin: Origin) -> pl.Series:
        earlier, is_numeric = self.options.format, known.type == "numbers"
        usual = known.convention if earlier and earlier.separator == self.separator else None
        if is_numeric:
            point = "." if self.separator == "," else None  # few files have commas in both roles
            column = KnownColumn(
                name, cells, known, origin, usual or self._shown_decimal() or point, self.default_decimal
            )
        else:
            column = KnownColumn(name, cells, known, origin, usual, None)
        values, convention = column.read(self.options)
        self._bad_rows += column.bad_rows(values)
        self._formats[fold(name)] = ColumnFormat(type=known.type, convention=convention)
        if known.type == "dates":
            self._note_spelling(name, cells, values)
        if is_numeric and convention:
            self._note_decimal(name, cells.filter(values.is_not_null()), convention)
            self._decimals_seen.add(convention)
        return values

    def _shown_decimal(self) -> str | None:
        return next(iter(self._decimals_seen)) if len(self._decimals_seen) == 1 else None

    def _note_decimal(self, name: str, cells: pl.Series, mark: str) -> None:
        if mark != numbers.EITHER:
            thousands = cells.str.contains(numbers.OTHER_MARK[mark], literal=True).any()
            self._formats[fold(name)] = ColumnFormat(
                type="numbers", convention=mark, has_thousands_mark=thousands
            )

    def _split_missing(self, cells: pl.Series) -> tuple[pl.Series, set[str]]:
        """The cells with null for every word that may mean "missing", and the usual words that were found."""
        cells = _with_nulls(cells, self.options.missing or ())
        candidates = cells
        if len(cells) > numbers.FEW_CELLS:
            short = cells.filter(cells.str.len_bytes() <= 7).unique()
            candidates = short.filter(~short.str.contains("[0-9]"))
        found = {word for word in candidates.to_list() if word and word.casefold() in MISSING_WORDS}
        return _with_nulls(cells, found), found

    def _read_numbers(self, name: str, cells: pl.Series) -> dict[str, pl.Series]:
        readings = numbers.read_formatted(cells, self.options.decimal) if cells.count() else {}
        if len(readings) == 1 and next(iter(readings.values())).dtype == pl.Float64:
            self._decimals_seen |= readings.keys() - {numbers.EITHER}
        if readings and cells.str.ends_with("%").any():
            self.notes.append(f"column {quoted(name)}: percentages are read as fractions, 50% as 0.5")
        return readings

    def _read_booleans_or_dates(self, name: str, cells: pl.Series, origin: Origin) -> pl.Series | None:
        if (
            all(cell is None or cell.lower() in ("true", "false") for cell in cells[:20].to_list())
            and cells.count()
        ):
            lower = cells.str.to_lowercase()
            if lower.is_in(["true", "false"]).all():
                return lower == "true"
        if not cells.count() or self.options.is_label(name) or not self.options.is_used(name):
            return None
        if (found := dates.read_dates(name, cells, self.options, origin)) is None:
            return None
        self._formats[fold(name)] = ColumnFormat(type="dates", convention=found[1])
        self._note_spelling(name, cells, found[0])
        return found[0]

    def _note_spelling(self, name: str, cells: pl.Series, values: pl.Series) -> None:
        if spelling := dates.spelling_of(cells, values):
            self._date_formats[name] = spelling

    def _choose_decimal(
        self, name: str, cells: pl.Series, readings: dict[str, pl.Series], origin: Origin
    ) -> pl.Series:
        if len(readings) == 1:
            [(only, values)] = readings.items()
            self._note_decimal(name, cells, only)
            return values
        row = first_true(readings["."] != readings[","])
        mark = self._shown_decimal() or self.default_decimal
        if mark is None or (self.from_workbook and "," in self._decimals_seen):
            doubt = f"{quoted(cells[row])} could be {readings['.'][row]} or {readings[','][row]}"
            raise origin.error(
                row, name, f'{doubt}; say which mark is decimal, with decimal = "." or "," (--decimal)'
            )
        if mark != "." or "," in cells[row]:
            self.notes.append(f"column {quoted(name)}: {quoted(cells[row])} is read as {readings[mark][row]}")
        self._note_decimal(name, cells, mark)
        return readings[mark]

    def _read_words(self, name: str, cells: pl.Series, origin: Origin) -> pl.Series:
        present, missing_words = self._split_missing(cells)
        known = self.options.known_format(name)
        if known is None or known.type != "text":
            self._check_for_numbers(name, present, origin)
        if not self.options.is_label(name) and dates.look_like_dates(present):
            example = f"{quoted(present.drop_nulls()[0])} and the others"
            self.notes.append(
                f"column {quoted(name)} is read as text; if {example} are dates, write them as 2027-01-25"
            )
        # "NA" may be North America. It counts as missing only if the file also had it among numbers at first.
        is_missing = {word: word in self._missing_seen for word in sorted(missing_words)}
        is_missing |= known.missing_words if known else {}
        if present.count():
            self._formats[fold(name)] = ColumnFormat(type="text", missing_words=is_missing)
        if self.options.missing is not None:
            return _with_nulls(cells, self.options.missing)
        for word in sorted(missing_words):
            times = counted(int((cells == word).sum()), "row")
            kept = not is_missing[word]
            self._kept_missing_words |= kept
            reading = "a value, not as missing" if kept else "missing, as it is among this file's numbers"
            self.notes.append(
                f"column {quoted(name)}: {quoted(word)} ({times}) is read as {reading}; `missing` settles it"
            )
        return _with_nulls(cells, [word for word in missing_words if is_missing[word]])

    def _check_for_numbers(self, name: str, cells: pl.Series, origin: Origin) -> None:
        """If most cells of a text column are numbers, refuse the column or note why it is text."""
        if self.options.is_label(name) and cells.n_unique() <= 20:
            return
        sample = without_nulls(cells)[:: 1 + cells.count() // 1000]
        if numbers.are_words(sample) or numbers.looks_like_number(sample).sum() < len(sample) / 4:
            return
        is_number = numbers.looks_like_number(cells)
        share = is_number.mean()
        if not isinstance(share, float) or share <= 0.5:
            return
        if share < MOSTLY:
            words = cells.filter(~is_number).unique(maintain_order=True)
            reason = f"beside numbers it holds {listed(words, 3)}"
        elif share < 1:
            row = first_true(~is_number)
            way_out = "correct it, list it under `missing`, or list the column under `text`"
            raise origin.error(row, name, f"{quoted(cells[row])} is not a number like the others; {way_out}")
        elif conflict := numbers.conflicting_rows(cells):
            first, second = conflict
            both = (
                f"{quoted(cells[second])} and {quoted(cells[first])} ({origin.unit} {origin.numbers[first]})"
            )
            way_out = "correct one, or list the column under `text`"
            raise origin.error(second, name, f"{both} use different decimal marks; {way_out}")
        else:
            reason = "it has leading zeros or very long numbers"
        self.notes.append(f"column {quoted(name)} is read as text, since {reason}")


def _with_nulls(cells: pl.Series, words: Collection[str]) -> pl.Series:
    return cells.set(cells.is_in(list(words)).fill_null(False), None) if words else cells


def without_numbers(values: pl.Series, words: Collection[str]) -> pl.Series:
    """Null for each number that one of the words spells, so that -200 also stands for -200.0."""
    if not values.dtype.is_numeric():
        return values
    return values.set(values.cast(pl.Float64).is_in(_spelt_numbers(tuple(words))).fill_null(False), None)


@functools.lru_cache
def _spelt_numbers(words: tuple[str, ...]) -> list[float]:
    readings = (numbers.read_formatted(pl.Series([word]), None) for word in words)
    return [float(reading.get(".", next(iter(reading.values())))[0]) for reading in readings if reading]
