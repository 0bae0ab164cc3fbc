"""Inferring the type of a column of text cells, from all of its cells."""

import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import polars as pl

from meritnet.protocol.text import counted, fold, listed, quoted
from meritnet.tables import dates, numbers
from meritnet.tables.column_batches import ColumnBatch, column_batches
from meritnet.tables.column_profiles import (
    MISSING_WORDS,
    ColumnProfile,
    profile_columns,
    split_missing,
    with_nulls,
)
from meritnet.tables.formats import ColumnFormat, TableFormat
from meritnet.tables.known_columns import KnownColumn
from meritnet.tables.table import MOSTLY, BadRows, Origin, ReadOptions, Table, first_true, without_nulls

_PLAIN_TEXT = ColumnFormat(type="text")


@dataclass
class TypeInferrer:
    """Types the columns of one table. They share their decimal mark and their words for a missing value."""

    date_parser: ClassVar[type[dates.DateParser]] = dates.DateParser

    options: ReadOptions
    default_decimal: str | None = "."  # used for "1.234" if no other number shows the mark; None refuses it
    from_workbook: bool = False  # there "1.234" may be a real number, even beside text with decimal commas
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    _formats: dict[str, ColumnFormat] = field(default_factory=dict)
    _bad_rows: list[BadRows] = field(default_factory=list)
    _decimals_seen: set[str] = field(default_factory=set)
    _missing_seen: set[str] = field(default_factory=set)  # among numbers, booleans and dates
    _kept_missing_words: bool = False

    def read_plain_numbers(self, block: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
        """Those columns of a block that the block alone shows to be numbers."""
        names, found = list(filter(self._may_be_plain, block)), {}
        readings = (
            one
            for batch in column_batches([block[name] for name in names])
            for one in self._read_plain(batch)
        )
        for name, (values, missing_words) in zip(names, readings, strict=True):
            if values is None or (missing_words and not values.count()):
                continue
            known, are_floats = self.options.known_format(name), values.dtype == pl.Float64
            if known and are_floats and (known.has_thousands_mark or not known.convention):
                continue  # its points may be thousands marks
            self._missing_seen.update(missing_words)
            if are_floats and values.count():
                self._decimals_seen.add(".")
            found[name] = values
        return found

    def _may_be_plain(self, name: str) -> bool:
        known = self.options.known_format(name)
        is_other = known and (known.type != "numbers" or known.convention == ",")
        return not (
            is_other
            or self.options.is_text(name)
            or self.options.decimal == ","
            or self._classes_like_missing(name)
        )

    def _classes_like_missing(self, name: str) -> set[str]:
        return MISSING_WORDS.intersection(self.options.classes_in(name))

    def _read_plain(self, batch: ColumnBatch) -> Iterator[tuple[pl.Series | None, Collection[str]]]:
        """Most batches have no word for a missing value, so those are sought only if a cell is no number."""
        columns = [None] if self.options.missing else numbers.read_plain(batch)
        if sum(values.count() for values in columns if values is not None) == batch.cells.count() > 0:
            return ((values, ()) for values in columns)
        present, missing_words = split_missing(batch, self.options)
        if self.options.missing or any(missing_words):
            columns = numbers.read_plain(present)
        return zip(columns, missing_words, strict=True)

    def infer_table(self, columns: dict[str, pl.Series], origin: Origin) -> Table:
        """Type the text columns. They are replaced in `columns`, so that their text can be freed."""
        # Numbers and words are finished last, because they depend on what all the other columns show.
        number_columns, word_columns, known_columns = {}, {}, []
        texts = [name for name, cells in columns.items() if cells.dtype == pl.String]
        for name in filter(self.options.is_text, texts):
            columns[name] = with_nulls(columns[name], self.options.missing_in(name))
        names = [name for name in texts if not self.options.is_text(name)]
        profiles = dict(
            zip(names, profile_columns([columns[name] for name in names], self.options), strict=True)
        )
        for name in names:
            if classes := self._classes_like_missing(name):
                [profiles[name]] = profile_columns([columns[name]], self.options, classes)
        as_dates = self.date_parser(self.options).read_columns(
            {name: profile.present for name, profile in profiles.items() if self._may_be_dates(name, profile)}
        )
        for name, profile in profiles.items():
            known = self._known_format(name, profile.present)
            if known and known.type != "text":
                known_columns.append((name, profile, known))
            elif not known and profile.numbers:
                self._note_numbers(name, profile)
                number_columns[name] = profile
            elif not known and profile.booleans is not None:
                columns[name] = profile.booleans
            elif name in as_dates and (
                found := dates.choose_order(
                    name, profile.present, as_dates[name], self.options.date_order, origin
                )
            ):
                columns[name], order = found
                self._formats[fold(name)] = ColumnFormat(type="dates", convention=order)
            else:
                word_columns[name] = profile
                continue
            self._missing_seen.update(profile.missing_words)
        # Those with a convention come first, since they show the decimal mark to the others.
        for name, profile, known in sorted(known_columns, key=lambda entry: entry[2].convention is None):
            values = self._read_unchanged(name, profile, known)
            if values is None:
                values = self._read_known(name, profile.present, known, as_dates.get(name), origin)
            columns[name] = values
        for name in filter(self.options.is_used, number_columns):
            columns[name] = self._choose_decimal(name, columns[name], number_columns[name], origin)
        for name in filter(self.options.is_used, word_columns):
            columns[name] = self._read_words(name, columns[name], word_columns[name], origin)
        dated = [name for name in as_dates if name not in word_columns]
        spellings = dates.spellings_of(
            [profiles[name].present for name in dated], [columns[name] for name in dated]
        )
        return Table(
            {name: self.without_missing_numbers(values).alias(name) for name, values in columns.items()},
            origin,
            notes=self.notes,
            kept_missing_words=self._kept_missing_words,
            format=TableFormat(columns=self._formats, separator=self.separator),
            bad_rows=self._bad_rows,
            date_formats={name: form for name, form in zip(dated, spellings, strict=True) if form},
        )

    def without_missing_numbers(self, values: pl.Series) -> pl.Series:
        """Null for each number that `missing` lists in any spelling, so that -200 also stands for -200.0."""
        if not (self.options.missing and values.dtype.is_numeric()):
            return values
        missing = _spelt_numbers(tuple(self.options.missing))
        rows = np.flatnonzero(np.isin(values.cast(pl.Float64).to_numpy(), missing))
        return values.clone().scatter(rows, None) if len(rows) else values

    def _may_be_dates(self, name: str, profile: ColumnProfile) -> bool:
        if known := self.options.known_format(name):
            return known.type == "dates"
        if profile.is_words or profile.numbers or profile.booleans is not None or not profile.present.count():
            return False
        return self.options.is_used(name) and not self.options.is_label(name)

    def _known_format(self, name: str, cells: pl.Series) -> ColumnFormat | None:
        known = self.options.known_format(name)
        if known and known.type != "text" and self.options.is_label(name):
            words = cells.filter(cells.str.to_lowercase().is_in(list(map(fold, self.options.classes))))
            if known.type == "numbers" and not numbers.looks_like_number(words).all():
                return None
        return known

    def _read_unchanged(self, name: str, profile: ColumnProfile, known: ColumnFormat) -> pl.Series | None:
        """The quick way, for a column in which every cell fits and nothing has changed."""
        if known.type == "booleans" and profile.booleans is not None:
            self._formats[fold(name)] = ColumnFormat(type=known.type)
            return profile.booleans
        mark, earlier = known.convention or "", self.options.format
        if not (earlier and earlier.separator == self.separator and profile.signs - {"%"} == {mark}):
            return None
        values = profile.numbers.get(mark)
        if values is None or not set(known.examples) <= set(values.to_numpy().tolist()):
            return None
        self._note_decimal(name, profile.signs, mark)
        self._decimals_seen.add(mark)
        return values

    def _read_known(
        self,
        name: str,
        cells: pl.Series,
        known: ColumnFormat,
        as_dates: dates.Readings | None,
        origin: Origin,
    ) -> pl.Series:
        earlier, is_numeric = self.options.format, known.type == "numbers"
        usual = known.convention if earlier and earlier.separator == self.separator else None
        default = None
        if is_numeric:
            point = "." if self.separator == "," else None  # few files have commas in both roles
            usual, default = usual or self._shown_decimal() or point, self.default_decimal
        column = KnownColumn(name, cells, known, origin, usual, default)
        values, convention = column.read(self.options, as_dates)
        self._bad_rows += column.bad_rows(values)
        self._formats[fold(name)] = ColumnFormat(type=known.type, convention=convention)
        if is_numeric and convention:
            fitting = cells.filter(values.is_not_null())
            signs = {sign for sign in ".," if fitting.str.contains(sign, literal=True).any()}
            self._note_decimal(name, signs, convention)
            self._decimals_seen.add(convention)
        return values

    def _shown_decimal(self) -> str | None:
        return next(iter(self._decimals_seen)) if len(self._decimals_seen) == 1 else None

    def _note_decimal(self, name: str, signs: set[str], mark: str) -> None:
        if mark != numbers.EITHER:
            thousands = numbers.OTHER_MARK[mark] in signs
            self._formats[fold(name)] = ColumnFormat(
                type="numbers", convention=mark, has_thousands_mark=thousands
            )

    def _note_numbers(self, name: str, profile: ColumnProfile) -> None:
        readings = profile.numbers
        if len(readings) == 1 and next(iter(readings.values())).dtype == pl.Float64:
            self._decimals_seen |= readings.keys() - {numbers.EITHER}
        if "%" in profile.signs and profile.present.str.ends_with("%").any():
            self.notes.append(f"column {quoted(name)}: percentages are read as fractions, 50% as 0.5")

    def _choose_decimal(
        self, name: str, cells: pl.Series, profile: ColumnProfile, origin: Origin
    ) -> pl.Series:
        readings = profile.numbers
        if len(readings) == 1:
            [(only, values)] = readings.items()
            self._note_decimal(name, profile.signs, only)
            return values
        row = int(numbers.differences(readings).argmax())
        mark = self._shown_decimal() or self.default_decimal
        if mark is None or (self.from_workbook and "," in self._decimals_seen):
            doubt = f"{quoted(cells[row])} could be {readings['.'][row]} or {readings[','][row]}"
            raise origin.error(
                row, name, f'{doubt}; say which mark is decimal, with decimal = "." or "," (--decimal)'
            )
        if mark != "." or "," in cells[row]:
            self.notes.append(f"column {quoted(name)}: {quoted(cells[row])} is read as {readings[mark][row]}")
        self._note_decimal(name, profile.signs, mark)
        return readings[mark]

    def _read_words(self, name: str, cells: pl.Series, profile: ColumnProfile, origin: Origin) -> pl.Series:
        present, missing_words = profile.present, profile.missing_words
        known = self.options.known_format(name)
        if not profile.is_words and (known is None or known.type != "text"):
            self._check_for_numbers(name, present, origin)
        if not (profile.is_words or self.options.is_label(name)) and dates.look_like_dates(present):
            example = f"{quoted(present.drop_nulls()[0])} and the others"
            self.notes.append(
                f"column {quoted(name)} is read as text; if {example} are dates, write them as 2027-01-25"
            )
        # "NA" may be North America. It counts as missing only if the file also had it among numbers at first.
        is_missing = {word: word in self._missing_seen for word in sorted(missing_words)}
        is_missing |= known.missing_words if known else {}
        if present.count():
            self._formats[fold(name)] = (
                ColumnFormat(type="text", missing_words=is_missing) if is_missing else _PLAIN_TEXT
            )
        if self.options.missing is not None:
            return with_nulls(cells, self.options.missing) if missing_words else present
        for word in sorted(missing_words):
            times = counted(missing_words[word], "row")
            kept = not is_missing[word]
            self._kept_missing_words |= kept
            reading = "a value, not as missing" if kept else "missing, as it is among this file's numbers"
            keys = "`classes` or `missing`" if self.options.is_label(name) and not kept else "`missing`"
            self.notes.append(
                f"column {quoted(name)}: {quoted(word)} ({times}) is read as {reading}; {keys} settles it"
            )
        words = [word for word in missing_words if is_missing[word]]
        return present if len(words) == len(missing_words) else with_nulls(cells, words)

    def _check_for_numbers(self, name: str, cells: pl.Series, origin: Origin) -> None:
        """If most cells of a text column are numbers, refuse the column or note why it is text."""
        if self.options.is_label(name) and (cells.n_unique() <= 20 or self._classes_like_missing(name)):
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
            place = f"{origin.unit} {origin.numbers[first]}"
            both = f"{quoted(cells[second])} and {quoted(cells[first])} ({place})"
            way_out = "correct one, or list the column under `text`"
            raise origin.error(second, name, f"{both} use different decimal marks; {way_out}")
        else:
            reason = "it has leading zeros or very long numbers"
        self.notes.append(f"column {quoted(name)} is read as text, since {reason}")


@functools.lru_cache
def _spelt_numbers(words: tuple[str, ...]) -> list[float]:
    readings = numbers.read_formatted(ColumnBatch(pl.Series(words), len(words)), None)
    return [float(reading.get(".", next(iter(reading.values())))[0]) for reading in readings if reading]
