"""A user's table: named columns of text or numbers, one row a cycle or a test."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellpulse.errors import CellpulseError
from cellpulse.samples import Floats
from cellpulse.sources.tables.fields import check_marks, number, numbers
from cellpulse.sources.tables.files import open_table
from cellpulse.sources.tables.table import Column, IsStart, Request
from cellpulse.stored import write_whole

MOST_VALUES = 50_000_000
_LISTED = 30


def key(name: str) -> str:
    """Case, spaces and underscores aside, a name must match: the rest of it may be a unit."""
    return "".join(name.replace("_", " ").split()).casefold()


@dataclass(frozen=True, slots=True)
class TableFile:
    name: str
    names: list[str]
    columns: list[Column]
    lines: NDArray[np.int64]

    def has(self, name: str) -> bool:
        return key(name) in map(key, self.names)

    def place(self, name: str) -> int:
        places = [k for k, each in enumerate(self.names) if each == name]
        places = places or [k for k, each in enumerate(self.names) if key(each) == key(name)]
        if len(places) > 1:
            raise CellpulseError(f"{self.name} has several columns named {name!r}. Rename them.")
        if not places:
            listed = ", ".join(self.names[:_LISTED]) + ", ..." * (len(self.names) > _LISTED)
            raise CellpulseError(f"{self.name} has no column {name!r}. It has: {listed}.")
        return places[0]

    def texts(self, name: str) -> list[str]:
        return _texts(self.columns[self.place(name)])

    def numbers(self, name: str) -> Floats:
        """NaN where empty or infinite. Text with digits in it is infinity, and never a number."""
        column = self.columns[self.place(name)]
        if isinstance(column, np.ndarray):
            return np.where(np.isfinite(column), column, np.nan)
        return numbers(column)

    def matrix(self, names: Sequence[str]) -> Floats:
        """Refuses what would be misread, such as 1,234.5 or 12 mV."""
        values = np.column_stack([self.numbers(name) for name in names])
        for row, column in np.argwhere(np.isinf(values))[:1]:
            text = self.texts(names[column])[row][:40]
            raise CellpulseError(
                f"Line {self.lines[row]} of {self.name} has {text!r} "
                f"under {names[column]}. Write a plain number there, with no unit or thousands "
                "separator; or leave it empty, or train with --drop for that column."
            )
        columns = (self.columns[self.place(name)] for name in names)
        try:
            check_marks("".join(each) for each in columns if isinstance(each, list))
        except CellpulseError as error:
            raise CellpulseError(f"Cannot read {self.name}. {error}") from None
        return values

    def groups(self, name: str) -> NDArray[np.int64]:
        """Numbered as they first appear."""
        labels = [text.strip() for text in self.texts(name)]
        self._check_filled(name, np.array([not label for label in labels]), "the cell's name")
        codes: dict[str, int] = {}
        return np.array([codes.setdefault(label, len(codes)) for label in labels])

    def order(self, name: str) -> Floats:
        values = self.numbers(name)
        self._check_filled(name, ~np.isfinite(values), "a number, such as the cycle")
        return values

    def _check_filled(self, name: str, empty: NDArray[np.bool_], wanted: str) -> None:
        if empty.any():
            line = self.lines[empty.argmax()]
            raise CellpulseError(f"Line {line} of {self.name} needs {wanted} under {name}.")


def read_table(path: Path, expected: Iterable[str]) -> TableFile:
    """The header is the row that has one of the `expected` names; titles may come before it."""
    keys = set(map(key, expected))

    def is_header(row: list[str]) -> bool:
        return len(list(filter(None, row))) > 1 and not keys.isdisjoint(map(key, row))

    def is_any_header(row: list[str]) -> bool:  # so that a message can list the columns
        return len(row) > 1 and all(any(map(str.isalpha, name)) for name in filter(None, row))

    if table := _read(path, is_header) or _read(path, is_any_header):
        return table
    raise CellpulseError(f"{path} has no header with {', '.join(sorted(keys)[:_LISTED])}.")


def _read(path: Path, is_header: IsStart) -> TableFile | None:
    with open_table(path, is_header) as table:
        if table is None:
            return None
        names = [name.strip() for name in table.top[0]]
        parts: list[list[Column]] = [[] for _ in names]
        lines: list[int] = []
        for batch in table.batches(Request(skip=1)):
            lines += batch.lines.tolist()
            if len(lines) * len(names) > MOST_VALUES:
                raise CellpulseError(f"It has over {MOST_VALUES:,} values. Split it by cell.")
            for k, part in enumerate(parts):
                part.append(batch.column(k))
        columns = [_joined(part) for part in parts]
        filled = np.any([_is_filled(column) for column in columns], 0)
        if isinstance(columns[0], list):  # tables joined end to end repeat their header
            filled &= np.array(columns[0], object) != table.top[0][0] if names[0] else True
        if not filled.any():
            raise CellpulseError("It has a header, but no rows.")
    kept = np.flatnonzero(filled)
    columns = [c[kept] if isinstance(c, np.ndarray) else [c[k] for k in kept] for c in columns]
    return TableFile(path.name, names, columns, np.array(lines)[kept])


def _joined(parts: list[Column]) -> Column:
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return [text for part in parts for text in _texts(part)]


def _is_filled(column: Column) -> NDArray[np.bool_]:
    if isinstance(column, np.ndarray):
        return ~np.isnan(column)
    return np.array([bool(text.strip()) for text in column], bool)


def _texts(column: Column) -> list[str]:
    if isinstance(column, list):
        return column
    return ["" if math.isnan(x) else repr(x).removesuffix(".0") for x in column.tolist()]


def write_table(path: Path, names: Sequence[str], columns: Sequence[Column]) -> None:
    """As CSV, in which no text is one that a spreadsheet would run as a formula."""

    def inert(text: str) -> str:
        runs = text.lstrip().startswith(("=", "+", "-", "@")) and text.strip() not in ("-", "-inf")
        return f"'{text}" if runs and not math.isfinite(number(text)) else text

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(inert, names))
    texts = (map(inert, c) if isinstance(c, list) else _texts(c) for c in columns)
    writer.writerows(zip(*texts, strict=True))
    write_whole(path, file.getvalue().encode(errors="replace"))


def rounded(values: Floats) -> Floats:
    """To the seven digits that are worth writing."""
    return np.array([float(f"{value:.7g}") for value in values.tolist()])
