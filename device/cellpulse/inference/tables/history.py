"""What a row's past adds to it. Nothing here is learned, looks ahead, or counts rows."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cellpulse.samples import Floats

BLOCKS = ("value", "smooth", "first", "since_first", "trend", "spike")
_MEDIAN_ROWS, _SHORT_ROWS, _LONG_ROWS = 5, 15, 100

Indices = NDArray[np.int64]


class Rows(NamedTuple):
    wide: Floats  # [rows, BLOCKS x columns] with an order, and [rows, columns] without
    previous: Indices  # each row's predecessor in its group, or itself

    def windows(self, rows: Indices, columns: Indices, steps: int) -> Floats:
        """[rows, steps, columns], oldest first. A group's first row stands for those before it."""
        chain = [rows]
        for _ in range(steps - 1):
            chain.insert(0, self.previous[chain[0]])
        return self.wide[np.stack(chain, 1)[:, :, None], columns]


def with_history(values: Floats, groups: Indices, order: Floats | None) -> Rows:
    previous = np.arange(len(values))
    if order is None:
        return Rows(values, previous)
    wide = np.empty((len(values), len(BLOCKS) * values.shape[1]))
    ranked = np.lexsort((order, groups))
    for rows in np.split(ranked, np.flatnonzero(np.diff(groups[ranked])) + 1):
        wide[rows], previous[rows[1:]] = _blocks(values[rows]), rows[:-1]
    return Rows(wide, previous)


def _blocks(values: Floats) -> Floats:
    """A missing value is the latest one known; before any, it stays missing."""
    places = np.arange(len(values))[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, places), 0)
    filled = np.take_along_axis(values, latest, 0)
    padded = np.vstack([np.full((_MEDIAN_ROWS - 1, values.shape[1]), np.nan), filled])
    ranked = np.sort(sliding_window_view(padded, _MEDIAN_ROWS, 0))  # NaN sorts last
    count = np.isfinite(ranked).sum(2, keepdims=True)
    middles = np.concatenate([(count - 1) // 2, count // 2], 2)
    median = np.take_along_axis(ranked, middles, 2).mean(2)
    smooth = _mean_of_last(median, _SHORT_ROWS)
    settled = np.isnan(filled).sum(0) + _SHORT_ROWS - 1
    first = np.take_along_axis(smooth, np.minimum(places, settled), 0)
    trend = smooth - _mean_of_last(median, _LONG_ROWS)
    return np.hstack([filled, smooth, first, smooth - first, trend, filled - median])


def _mean_of_last(values: Floats, rows: int) -> Floats:
    totals = np.cumsum([np.nan_to_num(values), np.isfinite(values)], 1)
    totals[:, rows:] = totals[:, rows:] - totals[:, :-rows]
    means: Floats = totals[0] / np.where(totals[1] > 0, totals[1], np.nan)
    return means
