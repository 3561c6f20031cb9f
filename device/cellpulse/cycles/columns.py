"""The columns of a table of cycles that mean something to training. docs/tables.md has them all."""

from collections.abc import Mapping

import numpy as np

from cellpulse.samples import Floats

HEALTH_INDEX, REMAINING_LIFE = "health_index", "rul_cycles"
_INDEX_PARTS = ("mean_v", "mean_temperature_c", "resistance_ohm", "cycle")

# The HNEI table, on which two of the papers rest, has names of its own for some.
HNEI_NAMES = {
    "Cycle_Index": "cycle",
    "Discharge Time (s)": "discharge_time_s",
    "Decrement 3.6-3.4V (s)": "decrement_3v6_3v4_s",
    "Max. Voltage Dischar. (V)": "max_discharge_v",
    "Min. Voltage Charg. (V)": "min_charge_v",
    "Time at 4.15V (s)": "time_to_4v15_s",
    "Time constant current (s)": "constant_current_s",
    "Charging time (s)": "charge_time_s",
}


def health_index_weights(training: Mapping[str, Floats]) -> dict[str, float]:
    """HI = (V / Vmax + T / Tmax + R / Rmax + N / Nmax) / 4, over those that are there."""
    maxima = {
        name: float(np.nanmax(abs(training[name]), initial=0))
        for name in _INDEX_PARTS
        if name in training
    }
    maxima = {name: most for name, most in maxima.items() if most}
    return {name: 1 / (most * len(maxima)) for name, most in maxima.items()}
