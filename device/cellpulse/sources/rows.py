"""A log's rows as numbers, in the file's own units: finding its header, and decoding its fields."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from cellpulse.errors import CellpulseError
from cellpulse.samples import Floats
from cellpulse.sources.columns import (
    ALL_UNITS,
    HELP,
    Option,
    layout_of_header,
    layout_of_option,
    plain,
    with_units,
)
from cellpulse.sources.formats import CURRENT, MODE, QUANTITIES, STAMP, TEMPERATURE, TIME, VOLTAGE
from cellpulse.sources.tables.fields import Times, check_marks, number, numbers, time_of_day_s
from cellpulse.sources.tables.table import Batch, Column, Request, Table

_STAMPS_COMPARED = 2000
_DATA_ROWS = 30  # text below so many rows of numbers is not their header


@dataclass(frozen=True, slots=True)
class Rows:
    columns: dict[int, Floats]  # by quantity
    lines: NDArray[np.int64]
    share: float  # of the file, read so far

    def __len__(self) -> int:
        return self.lines.size

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> "Rows":
        columns = {quantity: values[rows] for quantity, values in self.columns.items()}
        return Rows(columns, self.lines[rows], self.share)

    @staticmethod
    def join(parts: list["Rows"]) -> "Rows":
        common = [key for key in parts[0].columns if all(key in part.columns for part in parts)]
        return Rows(
            {key: np.concatenate([part.columns[key] for part in parts]) for key in common},
            np.concatenate([part.lines for part in parts]),
            parts[-1].share,
        )


def peek(parts: Iterator[Rows], count: int) -> tuple[Rows, Iterator[Rows]]:
    """The first rows, at least `count` if there are so many, and all the parts again."""
    early: list[Rows] = []
    for part in parts:
        early.append(part)
        if sum(map(len, early)) >= count:
            break
    if not early:
        raise CellpulseError("No row has a time, a voltage and a current. Check its columns.")
    return Rows.join(early), chain(iter(early), parts)


class HeaderSearch:
    """Tells the row at which a log's table starts, and failing that, what came nearest."""

    def __init__(self, columns: str | None, needs_current: bool) -> None:
        self.option, self._needs_current = Option.parse(columns), needs_current
        in_order = columns is not None and self.option.in_order
        self.by_position = (
            layout_of_option(columns or "", True, needs_current) if in_order else None
        )
        self._nearest: tuple[int, str] = (0, "")
        self._number_rows, self._found = 0, False

    def is_start(self, row: list[str]) -> bool:
        if layout := self.by_position:
            wanted = [row[k] for k in layout.fields.values() if k < len(row)]
            count = sum(math.isfinite(number(text)) or _is_moment(text) for text in wanted)
            return len(row) >= layout.width and count >= min(2, len(layout.fields))
        if sum(math.isfinite(number(text)) for text in row[:20]) > max(len(row[:20]) / 2, 1):
            self._doubt(
                1,
                f"It has rows of numbers, such as {' '.join(row)[:40]}, but no header. {HELP}"
                f"{_EVERY}, as in --columns voltage_mv,discharge_ma,skip,every=60 .",
            )
            self._number_rows += 1
            return False
        layout = layout_of_header(row, self.option)
        names = list(map(plain, row))
        unread = [n for n in names if "current" in n and self.option.renamed.get(n) != "skip"]
        missing = layout.missing(True, self._needs_current or bool(unread))
        known = sum(each in layout.fields for each in (TIME, VOLTAGE, CURRENT))
        near = max(known, sum(any(word in name for word in QUANTITIES) for name in names))
        if {"cycleindex", "minvoltagev"} <= set(names):
            self._doubt(
                9,
                "It is a table of cycles, with no samples. Give the time series that came with it, "
                "or give this to `cellpulse report`, or to `cellpulse convert` with --per-cycle.",
            )
        elif missing and near > 1 and not any("=" in name for name in row):
            self._doubt(
                min(near, 3) + known + (not any(name[:1].isdigit() for name in names)),
                f"Its header ({', '.join(row)[:100]}) has no {missing} in a known unit. "
                f"{HELP}{_EVERY * ('time' in missing)}.",
            )
        if self._found and ALL_UNITS.issuperset(
            names[k] for q, k in layout.fields.items() if q <= CURRENT
        ):
            return False  # a row of units
        self._found |= not missing
        return not missing

    def _doubt(self, weight: int, message: str) -> None:
        if weight > self._nearest[0] and self._number_rows < _DATA_ROWS:
            self._nearest = weight, message

    def failure(self) -> CellpulseError:
        if self.by_position:
            width = self.by_position.width
            return CellpulseError(f"No line has {width} numbers in it. Check --columns.")
        return CellpulseError(
            self._nearest[1]
            or f"It has no header naming time, voltage and current, or is not UTF-8 text. {HELP}."
        )


_EVERY = ". If rows are evenly spaced and have no time, add every=SECONDS to the list"


def _is_moment(text: str) -> bool:
    return ":" in text and math.isfinite(time_of_day_s(f"day {text}"))


class Decoder:
    """Leaves out remarks and rows that lack a value. Take a quantity from `wanted` to save time."""

    def __init__(self, table: Table, search: HeaderSearch, extras: Iterable[int]) -> None:
        header, *below = table.top
        first = next((row for row in below if any(map(math.isfinite, map(number, row)))), [])
        if search.by_position:
            self.layout, skip, first = search.by_position, 0, header
        else:
            joined = with_units(header, below[0] if below else [])
            self.layout = layout_of_header(joined or header, search.option, first)
            skip = 2 if joined else 1
            for quantity in {TIME, VOLTAGE, CURRENT} & set(self.layout.fields):
                if header.count(name := header[self.layout.fields[quantity]]) > 1:
                    raise CellpulseError(f"It has two columns called {name!r}. {HELP}.")
            if unknown := set(search.option.renamed) - set(map(plain, joined or header)):
                raise CellpulseError(f"It has no column called {min(unknown)}. Check --columns.")
        fields = self.layout.fields
        first = first + [""] * self.layout.width
        indent = next(k for k, name in enumerate(header) if name.strip())
        indent = indent if self.layout.maker.layered and indent > 1 else 0
        if indent:  # the first row of numbers may be of another layer
            first = next((row for row in below if not "".join(row[:indent]).strip()), []) + first
        self.times = Times() if TIME in fields and ":" in first[fields[TIME]] else None
        # Some loggers write the date and the time of day in two columns.
        day = first[fields[STAMP]] if STAMP in fields else ""
        self._day_apart = bool(self.times) and ":" not in day and math.isinf(number(day))
        self.wanted = {TIME, VOLTAGE, CURRENT, TEMPERATURE, STAMP, MODE, *extras} & set(fields)
        numeric = self.wanted - {STAMP, MODE} - ({TIME} if self.times else set())
        plain_numbers = {fields[q] for q in numeric if q <= CURRENT or _is_number(first[fields[q]])}
        self._batches = table.batches(Request(skip, plain_numbers, indent))
        self._done = self.incomplete = 0

    def __iter__(self) -> Iterator[Rows]:
        return (rows for rows in map(self._decode, self._batches) if len(rows))

    def _decode(self, batch: Batch) -> Rows:
        fields = self.layout.fields
        raw = {quantity: batch.column(fields[quantity]) for quantity in sorted(self.wanted)}
        columns = {quantity: self._values(quantity, raw, batch) for quantity in raw}
        needed = [quantity for quantity in (TIME, VOLTAGE, CURRENT) if quantity in raw]
        finite = np.array([np.isfinite(columns[quantity]) for quantity in needed])
        data, whole = np.logical_or.reduce(finite), np.logical_and.reduce(finite)
        texts = {q: column for q, column in raw.items() if isinstance(column, list) and q in needed}
        for quantity, column in texts.items():
            for row in np.flatnonzero(data & np.isinf(columns[quantity]))[:1]:
                raise CellpulseError(
                    f"Line {batch.lines[row]} has {column[row].strip()[:40]!r} where a "
                    f"{QUANTITIES[quantity]} should be. Write numbers with no unit or thousands "
                    "separator, durations as 1:02:03 and dates as 2027-01-31 23:59:59."
                )
        if self.times:
            texts.pop(TIME, None)
        check_marks(chain.from_iterable(compress(column, whole) for column in texts.values()))
        if self.layout.every_s:
            columns[TIME] = self.layout.every_s * (self._done + np.cumsum(data) - 1.0)
        self._done += int(np.count_nonzero(data))
        if self._done >= _STAMPS_COMPARED:
            self.wanted.discard(STAMP)
        rows = Rows(columns, batch.lines, batch.share)
        if whole.all():
            return rows
        self.incomplete += int(np.count_nonzero(data & ~whole))
        return rows[whole]

    def _values(self, quantity: int, raw: dict[int, Column], batch: Batch) -> Floats:
        column = raw[quantity]
        if quantity == TIME and self.times:
            if self._day_apart:
                days = batch.column(self.layout.fields[STAMP])
                column = [f"{day} {clock}" for day, clock in zip(days, column, strict=True)]
            return self.times.seconds(column)
        if quantity == STAMP:
            stamps_s = np.full(len(column), np.nan)
            stamps_s[:_STAMPS_COMPARED] = [time_of_day_s(str(t)) for t in column[:_STAMPS_COMPARED]]
            return stamps_s
        if quantity == MODE:
            return np.array(list(map(direction_of, column)), float)
        values = numbers(column)
        if quantity > CURRENT and isinstance(column, list):
            values[np.isinf(values)] = np.nan
        return values


def _is_number(text: str) -> bool:
    return not text.strip() or math.isfinite(number(text))


@lru_cache(maxsize=256)
def direction_of(mode: object) -> int:
    """Of a step's name: 1 for a charge, -1 for a discharge, and 0 for any other."""
    name = str(mode).strip().lower()
    if re.search(r"^d($|-)|dch|disch", name):
        return -1
    return int(bool(re.search(r"^c($|-)|^cha$|chr?g|charg", name)))
