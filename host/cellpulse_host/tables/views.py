"""Which of a row's values a model sees, and their scaling, learned from training rows alone."""

import warnings
from typing import Literal

import numpy as np

from cellpulse.cycles.columns import health_index_weights
from cellpulse.inference.tables.history import BLOCKS, Indices
from cellpulse.inference.tables.members import Arrays
from cellpulse.samples import Floats
from cellpulse_host.tables.problem import Problem

View = Literal["plain", "row", "smooth", "history", "ranks", "pairs"]
"""plain: the columns as they are. row: with outliers clipped. smooth: averaged over recent rows.
history: with all that their past adds. ranks: as ranks. pairs: those, and their differences.
"""

_KNOTS = 129


def columns_of(problem: Problem, view: View) -> Indices:
    count = len(problem.inputs)
    own = np.arange(count)
    if problem.order is None or view not in ("smooth", "history"):
        return own
    measured = np.array([name != problem.order_name for name in problem.inputs])
    if view == "smooth":
        return np.where(measured, own + count * BLOCKS.index("smooth"), own)
    return np.concatenate([own, *(own[measured] + k * count for k in range(1, len(BLOCKS)))])


def fit_view(view: View, x: Floats, index_names: list[str] | None) -> Arrays:
    """`index_names` are those of the first columns, if a health index is to be made of them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a column may be empty in these rows
        found: Arrays = {"fill": np.nan_to_num(np.nanmedian(x, 0))}
    x = np.where(np.isnan(x), found["fill"], x)
    if index_names and view != "plain":
        weights = health_index_weights(dict(zip(index_names, x.T, strict=False)))
        found["index"] = np.zeros(x.shape[1])
        found["index"][: len(index_names)] = [weights.get(name, 0.0) for name in index_names]
        x = np.column_stack([x, x @ found["index"]])
    if view in ("ranks", "pairs"):
        shares = np.linspace(0, 1, _KNOTS)
        found["knots"] = np.quantile(x, shares, 0).T
        found["levels"] = np.outer(np.ptp(x, 0) > 0, (shares - 0.5) * 12**0.5)
        if view == "pairs":
            found["pairs"] = np.array(np.triu_indices(x.shape[1], 1))
        return found
    ends = np.array([x.min(0), x.max(0)]) + np.outer([-1e3, 1e3], np.ptp(x, 0))
    if view != "plain":
        least, low, high, most = np.quantile(x, [0.002, 0.05, 0.95, 0.998], 0)
        width = np.where(high > low, high - low, most - least)
        ends = np.array([np.maximum(least, low - width), np.minimum(most, high + width)])
        ends += np.outer([-0.5, 0.5], width)  # room for a line to carry on
    clipped = x.clip(*ends)
    spread = np.where(np.ptp(clipped, 0) > 0, clipped.std(0), np.inf)
    return found | {"knots": ends.T, "levels": ((ends - clipped.mean(0)) / spread).T}
