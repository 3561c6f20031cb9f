"""The wanted columns of a CSV file, as numbers, a bounded chunk at a time."""

import csv
import math
from collections.abc import Iterator
from datetime import datetime, timezone
from itertools import chain, repeat
from typing import NamedTuple, TextIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from cellpulse.errors import CellpulseError
from cellpulse.samples import Floats
from cellpulse.sources.columns import CURRENT, TIME, Layout, layout_of_header, no_header

_CHUNK_CHARACTERS = 500_000
_LONGEST_LINE = 100_000
_LONGEST_PREAMBLE = 500  # lines
_SEPARATORS = "\t;,|"
_NUMBERS = msgspec.json.Decoder(list[float])
_ROW_END, _EMPTY = "7e77", "9e99"  # numbers that no log holds


class Chunk(NamedTuple):
    columns: list[Floats]  # time, voltage, current, temperature; NaN where empty
    lines: NDArray[np.int64]  # each row's line in the file
    has_current: bool


def read_chunks(file: TextIO, layout: Layout | None, needs_current: bool) -> Iterator[Chunk]:
    """Without a layout, the header gives it."""
    texts = _whole_lines(file)
    head = next(texts, "").split("\n", _LONGEST_PREAMBLE)
    if not any(line.strip() for line in head):
        raise CellpulseError("It is empty. Give a log with time, voltage and current.")
    layout, separator, line = _find_start(head, layout, needs_current)
    for text in chain(["\n".join(head[line:])], texts):
        table = _parse_at_once(text, layout, separator)
        if table is None:
            table, lines = _parse_by_line(text, layout, separator, line + 1)
            line += text.count("\n")
        else:
            lines = np.arange(len(table)) + line + 1
            line += len(table)
        yield Chunk(layout.convert(table), lines, CURRENT in layout.fields)


def _whole_lines(file: TextIO) -> Iterator[str]:
    while text := file.read(_CHUNK_CHARACTERS):
        rest = file.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise CellpulseError(f"It has a line of over {_LONGEST_LINE} characters. Give a CSV.")
        yield text + rest


def _find_start(
    head: list[str], layout: Layout | None, needs_current: bool
) -> tuple[Layout, str, int]:
    """The layout, the separator, and how many lines come before the data."""
    doubt = no_header()
    for number, line in enumerate(head[:_LONGEST_PREAMBLE]):
        for separator in (each for each in _SEPARATORS if each in line[:_LONGEST_LINE]):
            fields = _fields(line[:_LONGEST_LINE], separator)
            if layout is None:
                try:
                    if found := layout_of_header(fields, needs_current):
                        return found, separator, number + 1
                except CellpulseError as error:  # it may only have been a title
                    doubt = error
            elif len(fields) >= layout.width and _numbers_in(fields, layout, separator) > 1:
                return Layout(len(fields), layout.fields, layout.per_unit), separator, number
    if layout is not None:
        raise CellpulseError(f"No line has {layout.width} numbers in it. Check --columns.")
    raise doubt


def _fields(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _numbers_in(fields: list[str], layout: Layout, separator: str) -> int:
    return sum(math.isfinite(value) for value in _values(fields, layout, separator))


def _values(fields: list[str], layout: Layout, separator: str) -> list[float]:
    """NaN for a field with no digits in it, and infinity for one that is not a number."""
    values = []
    for quantity, position in layout.fields.items():
        field = (
            fields[position].strip().replace("\N{MINUS SIGN}", "-")
            if position < len(fields)
            else ""
        )
        try:
            value = float(field if separator == "," else field.replace(",", "."))
            values.append(value if math.isfinite(value) else math.nan)
        except ValueError:
            garbled = any(map(str.isdigit, field)) and not field.startswith("#")  # as in #DIV/0!
            values.append(math.inf if garbled else math.nan)
            if quantity == TIME and values[-1] == math.inf:
                values[-1] = _date_s(field) * layout.per_unit[TIME]
    return values


def _date_s(field: str) -> float:
    try:
        moment = datetime.fromisoformat(field.replace("Z", "+00:00"))
    except ValueError:
        return math.inf
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _parse_at_once(text: str, layout: Layout, separator: str) -> Floats | None:
    """None unless every line is a clean row."""
    if separator != ",":
        if "," in text and "." in text:  # one of them may mark thousands
            return None
        text = text.replace(",", ".").replace(separator, ",")
    table = _parse_numbers(text, layout)
    return _parse_even_rows(text, layout) if table is None else table


def _parse_numbers(text: str, layout: Layout) -> Floats | None:
    """Rows of nothing but numbers are nearly JSON, whose parser is 3 times as fast as NumPy's."""
    flat = text.replace("\n", f",{_ROW_END},").removesuffix(",")
    if not text.endswith("\n"):
        flat += f",{_ROW_END}"
    if ",," in flat[:1000]:
        flat = flat.replace(",,", f",{_EMPTY},").replace(",,", f",{_EMPTY},")
    try:
        numbers = _NUMBERS.decode(f"[{flat}]")
        table = np.fromiter(numbers, np.float64, len(numbers)).reshape(-1, layout.width + 1)
    except (msgspec.DecodeError, ValueError):
        return None
    if (table[:, -1] != float(_ROW_END)).any() or (table[:, :-1] == float(_ROW_END)).any():
        return None
    table = table[:, list(layout.fields.values())]
    return np.where(table == float(_EMPTY), np.nan, table)


def _parse_even_rows(text: str, layout: Layout) -> Floats | None:
    """Rows of the header's width, with numbers in the wanted columns and anything in the others."""
    lines = text.replace(",,", ",nan,").replace(",\n", ",nan\n").removesuffix("\n").split("\n")
    if '"' in text or set(map(str.count, lines, repeat(","))) != {layout.width - 1}:
        return None
    try:
        wanted = list(layout.fields.values())
        return np.loadtxt(lines, delimiter=",", usecols=wanted, comments=None, ndmin=2)
    except ValueError:
        return None


def _parse_by_line(
    text: str, layout: Layout, separator: str, first_line: int
) -> tuple[Floats, NDArray[np.int64]]:
    rows, numbers = [], []
    lines = text.split("\n")
    for number, line in enumerate(lines, first_line):
        fields = _fields(line, separator)
        if number == first_line + len(lines) - 1 and len(fields) < layout.width:
            break  # the file was cut off within its last line
        values = _values(fields, layout, separator)
        if not any(map(math.isfinite, values)):
            continue  # an empty row, a row of units, a remark
        if any(field.strip() for field in fields[layout.width :]):
            raise CellpulseError(
                f"Line {number} has {len(fields)} fields, not {layout.width}. With decimal commas, "
                "separate the fields by semicolons."
            )
        if math.inf in values:
            field = fields[list(layout.fields.values())[values.index(math.inf)]]
            raise CellpulseError(
                f"Line {number} has {field[:40]!r} where a number should be. Write plain numbers, "
                "and any dates as 2027-01-31 23:59:59."
            )
        if separator != ",":
            wanted = "".join(
                fields[k]
                for k in layout.fields.values()
                if k < len(fields) and ":" not in fields[k]
            )
            if "," in wanted and "." in wanted:
                raise CellpulseError(
                    f"Line {number} has both points and commas in its numbers. Save the file "
                    "without thousands separators."
                )
        rows.append(values)
        numbers.append(number)
    return np.array(rows).reshape(-1, len(layout.fields)), np.array(numbers, np.int64)
