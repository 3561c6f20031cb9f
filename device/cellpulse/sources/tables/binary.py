"""Spreadsheets, Parquet and cyclers' own files, each read by a library from an extra."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.sources.tables.table import (
    LONGEST_PREAMBLE,
    TOP_ROWS,
    Batch,
    Column,
    IsStart,
    Request,
    Table,
    batch_of_rows,
    check_expansion,
    find_start,
)

_BATCH_ROWS = 50_000
_FREE_CELLS = 20_000_000  # a sheet so small may be as sparse as it likes
_CELL_PLACE = re.compile(rb"""\br=["']([A-Za-z]{1,3})(\d+)""")


def spreadsheet_table(file: IO[bytes], path: Path, is_start: IsStart) -> Table | None:
    """The longest sheet with a header, and any others with the same header, in their order."""
    from python_calamine import CalamineSheet, CalamineWorkbook

    def rows_of(sheet: CalamineSheet) -> Iterator[list[str]]:
        return ([_text(cell) for cell in row] for row in sheet.iter_rows())

    _check_archive(file, path)
    book = CalamineWorkbook.from_filelike(file)
    found = []
    for sheet in map(book.get_sheet_by_name, book.sheet_names):
        head = list(islice(rows_of(sheet), LONGEST_PREAMBLE)) if sheet.height else []
        if (start := find_start(head, is_start)) is not None:
            found.append((sheet, start, head))
    if not found:
        return None
    _, first, top = max(found, key=lambda each: each[0].height)
    parts = [(sheet, start) for sheet, start, head in found if head[start] == top[first]]

    def batches(request: Request) -> Iterator[Batch]:
        done, total = 0, sum(sheet.height for sheet, _ in parts)
        for sheet, start in parts:
            rows = islice(enumerate(rows_of(sheet), 1), start + request.skip, None)
            while some := list(islice(rows, _BATCH_ROWS // 5)):
                done += len(some)
                yield batch_of_rows(some, request.indent, done / total)

    return Table(top[:first], top[first : first + TOP_ROWS], batches)


def _text(cell: object) -> str:
    return f"0:00:{cell.total_seconds():f}" if isinstance(cell, timedelta) else str(cell)


def _check_archive(file: IO[bytes], path: Path) -> None:
    """Before a library unpacks it into memory, where a sheet fills its whole rectangle."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            check_expansion(path.stat().st_size, sum(each.file_size for each in archive.infolist()))
            for member in archive.infolist():
                places = _CELL_PLACE.findall(archive.read(member))  # which checks the stated size
                letters, rows = map(set, zip(*places, strict=True)) if places else ({b"A"}, {0})
                width = max(int(each, 36) for each in letters) - 9  # a little over, past Z
                if width * max(map(int, rows)) > max(_FREE_CELLS, 50 * len(places)):
                    raise CellpulseError(
                        "A sheet has cells far outside its table. Delete them, or save it as CSV."
                    )
    file.seek(0)


def parquet_table(file: IO[bytes], path: Path, is_start: IsStart) -> Table | None:
    import pyarrow.parquet
    import pyarrow.types

    def column(batch: Any, position: int) -> Column:
        values = batch.column(position)
        if pyarrow.types.is_floating(values.type) or pyarrow.types.is_integer(values.type):
            return np.asarray(values.to_numpy(zero_copy_only=False), float)
        return ["" if cell is None else _text(cell) for cell in values.to_pylist()]

    table = pyarrow.parquet.ParquetFile(file)
    rows, groups = (
        table.metadata.num_rows,
        map(table.metadata.row_group, range(table.num_row_groups)),
    )
    check_expansion(path.stat().st_size, max(8 * rows, sum(g.total_byte_size for g in groups)))
    return _columnar(
        table.schema_arrow.names,
        rows,
        lambda size: ((len(each), partial(column, each)) for each in table.iter_batches(size)),
        is_start,
    )


def neware_table(file: IO[bytes], path: Path, is_start: IsStart) -> Table | None:
    import fastnda  # type: ignore[import-untyped]

    _check_archive(file, path)
    frame = fastnda.read(path, cycle_mode="raw")
    names = [name for name in frame.columns if frame[name].dtype.is_numeric()]
    return _of_arrays({name: frame[name].to_numpy() for name in names}, is_start)


def biologic_table(file: IO[bytes], path: Path, is_start: IsStart) -> Table | None:
    from galvani.BioLogic import MPRfile

    records = MPRfile(file).data
    arrays = {name: records[name] for name in records.dtype.names}
    if not {"I/mA", "<I>/mA"} & set(arrays) and "dq/mA.h" in arrays:
        # Cycling stores the charge since the row before, from which EC-Lab derives <I> too.
        step_h = np.diff(arrays["time/s"], prepend=-np.inf) / 3600
        arrays["<I>/mA"] = arrays["dq/mA.h"] / np.where(step_h > 0, step_h, np.nan)
    return _of_arrays(arrays, is_start)


def _of_arrays(arrays: dict[str, Any], is_start: IsStart) -> Table | None:
    columns = list(arrays.values())
    rows = len(columns[0])

    def part(start: int, size: int, position: int) -> Column:
        return np.asarray(columns[position][start : start + size], float)

    return _columnar(
        list(arrays),
        rows,
        lambda size: ((min(size, rows - k), partial(part, k, size)) for k in range(0, rows, size)),
        is_start,
    )


def _columnar(
    header: Sequence[str],
    rows: int,
    parts: Callable[[int], Iterator[tuple[int, Callable[[int], Column]]]],
    is_start: IsStart,
) -> Table | None:
    def batches(_: Request) -> Iterator[Batch]:
        done = 0
        for size, column in parts(_BATCH_ROWS):
            done += size
            yield Batch(np.arange(done - size, done) + 1, column, done / rows)

    first = [[str(column(k)[0]) for k in range(len(header))] for _, column in islice(parts(1), 1)]
    top = [list(header), *first]
    return None if find_start(top, is_start) is None else Table([], top, batches)
