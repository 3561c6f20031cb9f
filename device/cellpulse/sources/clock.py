"""A log's time, made to run forwards: stray rows, restarts at each step, and midnight."""

from collections.abc import Iterator

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.sources.formats import CURRENT, STEP, TIME
from cellpulse.sources.rows import Rows
from cellpulse.sources.tables.fields import DAY_S

_MOST_STRAY_ROWS = 2  # running, whose time is behind; after more, the clock has restarted
_CONTEXT_ROWS = 2


class Clock:
    def __init__(self, step_time: bool, of_day: bool) -> None:
        """`step_time`: it is known to restart. `of_day`: it is written as a clock's time is."""
        self._step_time, self._of_day = step_time, of_day
        self._offset_s = 0.0
        self.strays = self.restarts = 0

    def mend(self, parts: Iterator[Rows]) -> Iterator[Rows]:
        before: list[Rows] = []  # the latest rows given, with their own times
        held: list[Rows] = []  # rows after a fall, until it is clear what it was
        for part in parts:
            time_s = part.columns[TIME]
            fell = (time_s[1:] < time_s[:-1]).any()
            fell |= bool(before) and time_s[0] < before[0].columns[TIME][-1]
            if fell or held or self._step_time:
                given = len(before[0]) if before else 0
                part, shift_s, held = self._resolve(Rows.join([*before, *held, part]), given)
                before = [part[-_CONTEXT_ROWS:]]
                part, offset_s = part[given:], (self._offset_s + np.cumsum(shift_s))[given:]
                self._offset_s += shift_s.sum()
            else:
                before, offset_s = [part[-_CONTEXT_ROWS:]], np.array(self._offset_s)
            if self._offset_s:
                part = Rows(
                    {**part.columns, TIME: (part.columns[TIME] + offset_s).round(6)},
                    part.lines,
                    part.share,
                )
            if len(part):
                yield part
        self.strays += sum(map(len, held))

    def _resolve(self, rows: Rows, given: int) -> tuple[Rows, np.ndarray, list[Rows]]:
        """The rows to keep, the seconds that each adds to the clock, and the rows to hold."""
        time_s, kept, shift_s = rows.columns[TIME], np.ones(len(rows), bool), np.zeros(len(rows))
        breaks = time_s[1:] < time_s[:-1]
        if self._step_time and STEP in rows.columns:  # a short step's time need not fall
            breaks |= np.abs(np.diff(rows.columns[STEP])) > 0
        held, passed = [], given - 1
        for row in (np.flatnonzero(breaks) + 1).tolist():
            if row <= passed:
                continue
            caught_up = time_s[row : row + _MOST_STRAY_ROWS + 1] >= time_s[row - 1]
            if self._step_time or (caught_up.size > _MOST_STRAY_ROWS and not caught_up.any()):
                shift_s[row] = self._restart_s(rows, row)
            elif caught_up.any():
                passed = row + int(caught_up.argmax())
                kept[row:passed] = False
                self.strays += passed - row
            else:
                kept[row:], held = False, [rows[row:]]
                break
        return rows[kept], shift_s[kept], held

    def _restart_s(self, rows: Rows, row: int) -> float:
        time_s = rows.columns[TIME]
        last_s, now_s = time_s[row - 1 : row + 1]
        if rows.lines[row] < rows.lines[row - 1] and now_s < last_s:
            raise CellpulseError(
                "Several of its sheets hold a log. Save the one of this cell as a file of its own."
            )
        stepped = (
            STEP in rows.columns and abs(np.diff(rows.columns[STEP][row - 1 : row + 1])[0]) > 0
        )
        stepped |= self._step_time
        if self._of_day and not stepped and 0 <= now_s + DAY_S - last_s < 3600 and last_s < DAY_S:
            return DAY_S
        if CURRENT in rows.columns:
            old_a, new_a = rows.columns[CURRENT][row - 1 : row + 1]
            stepped |= abs(new_a - old_a) > 0.5 * max(abs(old_a), abs(new_a), 1e-3)
        pace_s = np.diff(time_s[max(row - _CONTEXT_ROWS, 0) : row + 3]).max(initial=0.0)
        if not stepped or now_s < 0 or not (self._step_time or now_s <= 2 * pace_s):
            raise CellpulseError(
                f"Its time falls from {last_s:g} s to {now_s:g} s near line {rows.lines[row]}, "
                "where no step begins. Give a column of total test time, or split the file there. "
                "If it is the time within each step, call it step_time_s with --columns."
            )
        self.restarts += 1
        return float(last_s)
