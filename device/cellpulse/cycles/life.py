"""What a cycle shows beside the cell's earlier ones. Nothing here looks ahead."""

import math
from collections import deque

import numpy as np

from cellpulse.cycles.features import CHARGE_FEATURES, DISCHARGE_FEATURES, Cycle, Features
from cellpulse.samples import Floats

EARLY_CYCLES = (10, 100)
_RECENT_CYCLES = 10
DQ_FEATURES = ("dq_min_ah", "dq_mean_ah", "dq_log_variance", "dq_skewness", "dq_kurtosis")

# These mean what they did in training only for a cell that was new when first seen.
AGE_FEATURES = (
    *("cycle", "total_charge_time_s", "total_discharge_time_s", "power_variance_w2"),
    *DQ_FEATURES,
)
FEATURES = (
    *DISCHARGE_FEATURES,
    *CHARGE_FEATURES,
    *("coulombic_efficiency", "energy_efficiency", "soh"),
    *("voltage_change_v", "temperature_change_c", "temperature_spread_c"),
    *AGE_FEATURES,
)


def dq_statistics(change_ah: Floats) -> Features:
    """Of the difference between two cycles' curves of charge against voltage."""
    centred = change_ah - change_ah.mean()
    variance = float(np.mean(centred**2))
    if variance == 0:
        return dict.fromkeys(DQ_FEATURES, math.nan)
    shape = (np.mean(centred**power) / variance ** (power / 2) for power in (3, 4))
    values = (change_ah.min(), change_ah.mean(), math.log10(variance), *shape)
    return dict(zip(DQ_FEATURES, map(float, values), strict=True))


class Life:
    """Takes one cell's cycles in turn, and gives each its whole row."""

    def __init__(self, rated_ah: float | None, early: tuple[int, int] = EARLY_CYCLES) -> None:
        """With no rating, health is a share of the first full discharge."""
        self._whole_ah, self._early = rated_ah, early
        self._recent: deque[Features] = deque(maxlen=_RECENT_CYCLES)
        self._powers_w: list[float] = []
        self._early_curve_ah: Floats | None = None
        self._so_far = dict.fromkeys(AGE_FEATURES, math.nan)
        self._so_far |= {"cycle": 0, "total_charge_time_s": 0, "total_discharge_time_s": 0}

    def add(self, cycle: Cycle) -> Features:
        own, so_far = cycle.features, self._so_far
        so_far["cycle"] += 1
        for name in ("charge_time_s", "discharge_time_s"):
            so_far[f"total_{name}"] += float(np.nan_to_num(own[name]))
        if cycle.is_full:
            self._whole_ah = self._whole_ah or own["discharge_ah"]
            if self._early[0] <= so_far["cycle"] <= self._early[1]:
                self._follow_early_life(cycle)
        before = self._recent[-1] if self._recent else dict.fromkeys(own, math.nan)
        self._recent.append(own)
        soh = own["discharge_ah"] / self._whole_ah if cycle.is_full and self._whole_ah else math.nan
        return (own | so_far) | {
            "soh": soh,
            "voltage_change_v": own["mean_v"] - before["mean_v"],
            "temperature_change_c": own["mean_temperature_c"] - before["mean_temperature_c"],
            "temperature_spread_c": float(np.std([c["mean_temperature_c"] for c in self._recent])),
        }

    def _follow_early_life(self, cycle: Cycle) -> None:
        """These grow up to the last early cycle, and then stand."""
        self._powers_w.append(cycle.features["mean_power_w"])
        if self._early_curve_ah is None:
            self._early_curve_ah = cycle.curve_ah
        else:
            self._so_far |= dq_statistics(cycle.curve_ah - self._early_curve_ah)
            self._so_far["power_variance_w2"] = float(np.var(self._powers_w))
