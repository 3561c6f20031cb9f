"""Samples from a log file. The formats are in docs/logs.md."""

import gzip
import logging
import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.samples import HIGHEST_CELL_V, Samples
from cellpulse.sources.columns import CURRENT, Layout, layout_of_header, layout_of_option, no_header
from cellpulse.sources.csv_table import Chunk, read_chunks

_MOST_STRAY_ROWS = 2  # in a row, whose time is behind; more means that the clock restarted
_log = logging.getLogger(__name__)


def read_log(
    path: str | PathLike[str], columns: str | None = None, *, needs_current: bool = True
) -> Samples:
    """A whole log. `columns` names them by position, as `--columns` does, whatever the header.

    Without `needs_current`, a log with no column of current is read too, and its current is NaN.
    """
    return Samples.join(stream_log(path, columns, needs_current=needs_current))


def stream_log(
    path: str | PathLike[str], columns: str | None = None, *, needs_current: bool = True
) -> Iterator[Samples]:
    """A log in blocks, in bounded memory."""
    layout = None if columns is None else layout_of_option(columns, True, needs_current)
    try:
        yield from _checked(_chunks(Path(path), layout, needs_current), path)
    except CellpulseError as error:
        raise CellpulseError(f"Cannot read {path}. {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise CellpulseError(
            f"Cannot read {path}: {reason}. Check the file and its path."
        ) from None


def _chunks(path: Path, layout: Layout | None, needs_current: bool) -> Iterator[Chunk]:
    if path.suffix.lower() in (".parquet", ".pq"):
        yield from _parquet_chunks(path, layout, needs_current)
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        yield from read_chunks(file, layout, needs_current)


def _parquet_chunks(path: Path, layout: Layout | None, needs_current: bool) -> Iterator[Chunk]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise CellpulseError(
            "Parquet needs the [analysis] extra. Install it, or use CSV."
        ) from None
    try:
        with path.open("rb") as file:
            table = pyarrow.parquet.ParquetFile(file)
            header = table.schema_arrow.names
            layout = layout or layout_of_header(header, needs_current)
            if layout is None or layout.width > len(header):
                raise no_header()
            names, row = [header[position] for position in layout.fields.values()], 1
            for batch in table.iter_batches(columns=names):
                values = [batch[name].cast("float64").to_numpy(False) for name in names]
                yield Chunk(
                    layout.convert(np.column_stack(values)),
                    np.arange(len(batch)) + row,
                    CURRENT in layout.fields,
                )
                row += len(batch)
    except pyarrow.ArrowException as error:
        raise CellpulseError(f"It is not a Parquet table of numbers: {error}") from None


def _checked(chunks: Iterator[Chunk], path: str | PathLike[str]) -> Iterator[Samples]:
    """Leave out rows that lack a value or stray in time, and refuse what cannot be a cell's log."""
    latest_s, strays = -np.inf, 0
    kept = incomplete = stray_total = 0
    for columns, lines, has_current in chunks:
        whole = np.isfinite(columns[0] + columns[1] + (columns[2] if has_current else 0))
        incomplete += int((~whole & ~np.isnan(columns[:3]).all(axis=0)).sum())
        if not whole.all():
            columns, lines = [column[whole] for column in columns], lines[whole]
        if not lines.size:
            continue
        time_s, voltage_v = columns[:2]
        if not kept and not -HIGHEST_CELL_V / 10 < np.median(voltage_v) <= HIGHEST_CELL_V:
            raise CellpulseError(
                f"Its voltages are near {np.median(voltage_v):g}, which is not one cell's. "
                "If they are millivolts, call the column voltage_mv."
            )
        peak_s = np.maximum(np.maximum.accumulate(time_s), latest_s)
        behind = np.flatnonzero(time_s < peak_s)
        for row in behind.tolist():
            strays = strays + 1 if row == 0 or time_s[row - 1] < peak_s[row - 1] else 1
            if strays > _MOST_STRAY_ROWS:
                raise CellpulseError(
                    f"Its time falls from {peak_s[row]:g} s to {time_s[row]:g} s near line "
                    f"{lines[row]}. Give a column of total test time, or split the file there."
                )
        latest_s, strays = peak_s[-1], strays if time_s[-1] < peak_s[-1] else 0
        stray_total += behind.size
        block = Samples.of(*(np.delete(column, behind) for column in columns), needs_current=False)
        kept += len(block)
        yield block
    if not kept:
        raise CellpulseError("No row has a time, a voltage and a current. Check its columns.")
    for rows, reason in ((incomplete, "a missing value"), (stray_total, "a time out of order")):
        if rows:
            _log.warning("%s: left out %d rows with %s.", path, rows, reason)
