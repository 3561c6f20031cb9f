"""Partial discharges with their true capacity, as the daemon's feature code sees them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellpulse.errors import CellpulseError
from cellpulse.estimate.features import (
    FEATURES,
    FIRST_PROGRESS,
    LAST_PROGRESS,
    PROGRESS_STEP,
    fill_features,
    new_reference,
)
from cellpulse.estimate.forest_evidence import is_alike
from cellpulse.estimate.survey import Discharge, survey
from cellpulse.jit import Record
from cellpulse.samples import Floats, Samples
from cellpulse_host.profiling.learn import first_full
from cellpulse_host.profiling.limits import Stated, early_part, infer_limits

_FEWEST_DISCHARGES = 5
_OTHER_CELLS_SHARE = 0.05  # of references: a profile is often learned from another cell
_STRETCH_SPREAD = 0.03  # lost active material, which the measured cells show little of


class Life(NamedTuple):
    """One cell's full discharges under the conditions of its first."""

    discharges: list[Discharge]
    references: list[Record]


class Examples(NamedTuple):
    features: NDArray[np.float32]
    base: Floats  # the ratio that the forest corrects
    ratio: Floats  # true capacity over the reference's


def life_of(log: Samples, stated: Stated) -> Life:
    limits = infer_limits([early_part(log)], stated)
    full = [item for item in survey(log, limits, stated.starts_full).discharges if item.is_full]
    first = new_reference(first_full(full, limits.full_v, limits.cutoff_v).as_reference())
    alike = [item for item in full if is_alike(item.state, item.curve, first, item.curve.total_ah)]
    if len(alike) < _FEWEST_DISCHARGES:
        raise CellpulseError(
            f"It has {len(alike)} full discharges at one steady current and temperature. "
            f"Give logs of cells as they age, with at least {_FEWEST_DISCHARGES}."
        )
    return Life(alike, [new_reference(item.as_reference()) for item in alike])


def training_examples(lives: Sequence[Life], seed: int) -> Examples:
    """Random points of random discharges. Long lives get more, but not in proportion."""
    rng, rows = np.random.default_rng(seed), []
    for life in lives:
        siblings = [other for other in lives if other is not life and _same_type(life, other)]
        for _ in range(round(120 * len(life.discharges) ** 0.5)):
            index, source = int(rng.integers(len(life.discharges))), life
            # A reference is usually from a cell's first cycles, but a used cell is met later.
            latest = 3 if rng.random() < 0.6 else min(index + 5, len(life.references))
            if siblings and rng.random() < _OTHER_CELLS_SHARE:
                source, latest = siblings[rng.integers(len(siblings))], 3
            reference = source.references[rng.integers(latest)].copy()
            if rng.random() < 0.5:
                reference.capacity_ah *= rng.lognormal(0.0, _STRETCH_SPREAD)
            discharge = life.discharges[index]
            ratio = discharge.state.to_cutoff_ah / reference.capacity_ah
            if FIRST_PROGRESS < ratio < 1.2:
                progress = rng.uniform(FIRST_PROGRESS, min(ratio, LAST_PROGRESS))
                rows.append(_example(discharge, reference, progress))
    return _stack(rows)


def examples_at(life: Life, share: float) -> Examples | None:
    """As the daemon meets them: each later discharge, at a share of its length."""
    rows = []
    for discharge in life.discharges[1:]:
        ratio = discharge.state.to_cutoff_ah / life.references[0].capacity_ah
        progress = min(share * ratio // PROGRESS_STEP * PROGRESS_STEP, LAST_PROGRESS)
        if progress >= FIRST_PROGRESS:
            rows.append(_example(discharge, life.references[0], progress))
    return _stack(rows) if rows else None


def _same_type(life: Life, other: Life) -> bool:
    first, reference = life.discharges[0], other.references[0]
    near = abs(first.state.to_cutoff_ah / reference.capacity_ah - 1) < 0.15
    return bool(near and is_alike(first.state, first.curve, reference, first.curve.total_ah))


_Row = tuple[NDArray[np.float32], float, float]


def _example(discharge: Discharge, reference: Record, progress: float) -> _Row:
    features = np.empty(len(FEATURES), np.float32)
    base = fill_features(discharge.curve, reference, progress, features)
    return features, base, discharge.state.to_cutoff_ah / reference.capacity_ah


def _stack(rows: list[_Row]) -> Examples:
    return Examples(*map(np.array, zip(*rows, strict=True)))
