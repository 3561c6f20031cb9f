"""One cell's SQLite file: its tables, and what is read from and written to them."""

import math
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import msgspec

from cellpulse.errors import CellpulseError
from cellpulse.store.rows import TABLES, CycleRow, LogRow, PulseRow, Row, TraceRow

FORMAT_VERSION = 1
MOST_TRACE_ROWS = 100_000
DAMAGE = (sqlite3.DatabaseError, zlib.error, msgspec.MsgspecError, TypeError, UnicodeError)
_PULSES_COMPARED = 5

_SCHEMA = f"""
PRAGMA page_size = 1024;  -- a save changes a few hundred bytes in each of several places
BEGIN;
CREATE TABLE memory (setup TEXT, part TEXT, fields BLOB, UNIQUE (setup, part));
CREATE TABLE cycles ({", ".join(CycleRow._fields)}, UNIQUE (cell_number, cycle));
CREATE TABLE pulses ({", ".join(PulseRow._fields)}, UNIQUE (time_s));
CREATE TABLE trace ({", ".join(TraceRow._fields)});
CREATE TABLE logs ({", ".join(LogRow._fields)}, UNIQUE (number));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

_encode = msgspec.msgpack.Encoder(enc_hook=float).encode  # the hook is for NumPy's numbers
Fields = dict[str, Any]
_Row = TypeVar("_Row", CycleRow, PulseRow, TraceRow, LogRow)


class Database:
    """Each save is one transaction, so a kill leaves either all of it or none."""

    def __init__(self, path: Path | None, *, writes: bool = True) -> None:
        """Without a path, nothing outlives the process. Raises one of DAMAGE if it is unsound."""
        mode = "rwc" if writes else "ro"
        address = f"{path.resolve().as_uri()}?mode={mode}" if path else ":memory:"
        self._sql = sql = sqlite3.connect(address, uri=True, timeout=2.0)
        try:
            sql.execute("PRAGMA cache_size = -256")  # in kB; little is read twice
            [version] = sql.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise CellpulseError(
                    f"{path} is of format {version}, but this release reads format "
                    f"{FORMAT_VERSION}. Upgrade cellpulse."
                )
            if writes and not sql.execute("SELECT 1 FROM sqlite_master").fetchone():
                sql.executescript(_SCHEMA)
            self._check()
            if writes:
                sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            [self._trace_rows] = sql.execute("SELECT count(*) FROM trace").fetchone()
            rows = sql.execute("SELECT setup, part, fields FROM memory")
            self._saved = {(setup, part): zlib.decompress(blob) for setup, part, blob in rows}
        except BaseException:
            sql.close()
            raise

    def _check(self) -> None:
        if (finding := self._sql.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(finding.split()))
        for layout, table in TABLES.items():
            columns = [row[1] for row in self._sql.execute(f"PRAGMA table_info({table})")]
            if tuple(columns) != layout._fields:
                raise sqlite3.DatabaseError(f"its table of {table} is not a cell's")

    def close(self) -> None:
        self._sql.close()

    def memory(self, setup: str) -> dict[str, Fields]:
        return {
            part: msgspec.msgpack.decode(packed)
            for (owner, part), packed in self._saved.items()
            if owner == setup
        }

    def save(self, memory: Mapping[tuple[str, str], object], rows: Iterable[Row]) -> None:
        """`memory` is by setup and part, and whole for each setup. Only changes are written."""
        packed = {key: _encode(fields) for key, fields in memory.items()}
        changed = {key: value for key, value in packed.items() if self._saved.get(key) != value}
        setups, trace_rows = {setup for setup, _ in memory}, self._trace_rows
        bygone = [key for key in self._saved if key[0] in setups and key not in memory]
        with self._sql as sql:
            sql.executemany("DELETE FROM memory WHERE setup = ? AND part = ?", bygone)
            for key, value in changed.items():
                blob = zlib.compress(value)  # which also gives it a checksum
                update = "UPDATE memory SET fields = ? WHERE setup = ? AND part = ?"
                if not sql.execute(update, (blob, *key)).rowcount:
                    sql.execute("INSERT INTO memory VALUES (?, ?, ?)", (*key, blob))
            for layout, group in groupby(rows, lambda row: row.__class__):
                marks = ", ".join("?" * len(layout._fields))
                added = sql.executemany(f"REPLACE INTO {TABLES[layout]} VALUES ({marks})", group)
                trace_rows += added.rowcount * (layout is TraceRow)
            while trace_rows > MOST_TRACE_ROWS:
                trace_rows -= self._thin_trace(trace_rows)
        self._saved = {key: old for key, old in self._saved.items() if key not in bygone} | changed
        self._trace_rows = trace_rows

    def _thin_trace(self, count: int) -> int:
        """Drop every other row of the older half, so the past grows coarser as it recedes."""
        older = "SELECT rowid AS id FROM trace ORDER BY rowid LIMIT ?"
        ranked = f"SELECT id, row_number() OVER (ORDER BY id) AS place FROM ({older})"
        query = f"DELETE FROM trace WHERE rowid IN (SELECT id FROM ({ranked}) WHERE place % 2 = 0)"
        return self._sql.execute(query, [count // 2]).rowcount

    def copy_to(self, path: Path) -> None:
        self._sql.execute("VACUUM INTO ?", [str(path)])

    def rows(self, layout: type[_Row], cell_number: int | None = None) -> Iterator[_Row]:
        """Oldest first; of one cell, or of all that have had this name."""
        where = "" if cell_number is None else f"WHERE cell_number = {cell_number:d}"
        query = f"SELECT * FROM {TABLES[layout]} {where} ORDER BY rowid"
        return map(layout._make, self._sql.execute(query))

    def resistance_rise(self, pulse: PulseRow) -> float:
        """The latest pulses like this one over the first such, or NaN.

        Resistance moves more with charge, temperature and current than with a year of wear.
        """
        query = """SELECT r10_ohm FROM pulses WHERE cell_number = :cell_number AND r10_ohm > 0
            AND abs(rest_v - :rest_v) < 0.05 AND current_a / :current_a BETWEEN 0.7 AND 1.4
            AND coalesce(abs(temperature_c - :temperature_c), 0) < 4 ORDER BY rowid {} LIMIT {}"""
        first, latest = (
            self._sql.execute(query.format(order, 2 * _PULSES_COMPARED), pulse._asdict()).fetchall()
            for order in ("ASC", "DESC")
        )
        if not (count := len(first) // 2):
            return math.nan
        return float(median(r for [r] in latest[:count]) / median(r for [r] in first[:count]))
