"""Remaining life, from a forest on the capacity history."""

import math
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from cellpulse.errors import CellpulseError
from cellpulse.estimate.intervals import Estimate, median
from cellpulse.estimate.life_features import LIFE_FEATURES, fill_life_features
from cellpulse.inference.ranged_forest import RangedForest, ask_trees, load_ranged
from cellpulse.jit import kernel
from cellpulse.samples import Floats, as_floats

ENOUGH_CAPACITIES = 10
FEWEST_CAPACITIES = 4  # will do, once they have gone `_CLEAR_WAY` towards the end of life
_CLEAR_WAY = 0.1
_LEAST_SPREAD = 0.08


def load_life_model(model: str | PathLike[str]) -> RangedForest:
    return load_ranged(model, "life", list(LIFE_FEATURES), widths=1)


def forecast_life(
    cycle: ArrayLike, capacity_ah: ArrayLike, end_ah: float, model: str | PathLike[str] = "life"
) -> Estimate | None:
    """Cycles from the last one given until capacity falls to `end_ah`, and 0 once it has.

    None if the history is too short, or unlike any that the model was trained on.
    """
    cycles, capacities_ah = as_floats(cycle, "cycle"), as_floats(capacity_ah, "capacity_ah")
    if cycles.size != capacities_ah.size:
        raise CellpulseError(
            f"There are {cycles.size} cycles and {capacities_ah.size} capacities. "
            "Give one capacity for each cycle."
        )
    if not (isinstance(end_ah, int | float | np.number) and 0 < end_ah < math.inf):
        raise CellpulseError(f"end_ah is {end_ah!r}. Give the capacity at the end of life, in Ah.")
    if (capacities_ah < 0).sum() > capacities_ah.size / 2:
        raise CellpulseError("The capacities are negative. Give what each discharge gave, above 0.")
    forest = load_life_model(model)
    usable = usable_history(cycles, capacities_ah)
    found = forecast(forest, *usable, float(end_ah))
    if math.isnan(found[0]):
        return None
    unmeasured = cycles[np.isfinite(cycles)].max() - usable[0][-1]
    return Estimate(*(max(float(value - unmeasured), 0.0) for value in found))


def usable_history(cycle: Floats, capacity_ah: Floats) -> tuple[Floats, Floats]:
    """In order, with one capacity for each cycle, and none that is missing or next to nothing."""
    known = np.isfinite(cycle) & np.isfinite(capacity_ah) & (capacity_ah > 0)
    if known.any():
        known &= capacity_ah > 0.05 * np.median(capacity_ah[known])
    cycles, which, counts = np.unique(cycle[known], return_inverse=True, return_counts=True)
    return cycles, np.bincount(which, capacity_ah[known]) / counts


@kernel
def forecast(
    forest: RangedForest, cycle: Floats, capacity_ah: Floats, end_ah: float
) -> tuple[float, float, float]:
    """Value, low and high in cycles, or NaN."""
    if cycle.size < FEWEST_CAPACITIES:
        return math.nan, math.nan, math.nan
    features = np.empty(forest.ranges.shape[1], np.float32)
    guess, way = fill_life_features(cycle, capacity_ah, end_ah, features)
    if guess == 0.0:
        return 0.0, 0.0, 0.0
    answers, spread = ask_trees(forest, features)
    if math.isnan(spread) or (cycle.size < ENOUGH_CAPACITIES and way < _CLEAR_WAY):
        return math.nan, math.nan, math.nan
    middle = guess * math.exp(median(answers))
    # The trees agree too well on a kind of cell that they never saw, and most so early in its life.
    ahead = max(middle / (middle + cycle[-1] - cycle[0]), 0.3)
    reach = math.exp(forest.widths[0] * (0.25 + ahead) * math.hypot(spread, _LEAST_SPREAD))
    # Errors count against the true life, so when in doubt the lower answer is the better one.
    value = max(middle * math.exp(-0.5 * spread**2), middle / reach)
    return value, middle / reach, middle * reach
