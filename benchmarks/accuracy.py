"""The figures of docs/accuracy.md, on measured cells: `make accuracy`."""

import logging
import sys
from dataclasses import astuple

import numpy as np

from benchmarks import measured, references
from benchmarks.accuracy_capacity import measurements, other_loads, partial_cycles, voltage_only
from benchmarks.accuracy_charge import ageing_charge, charge, drift, lfp
from benchmarks.accuracy_life import life, whole_lives
from benchmarks.replays import show
from cellpulse import fit_pulses


def pulses():
    truth, voltages_v = references.paper_test_set()
    rows = []
    for refine in (True, False):
        fits = [
            fit_pulses(references.PAPER_TIME_S, v, references.PAPER_CURRENT_A, refine=refine)[0]
            for v in voltages_v
        ]
        found = np.array([astuple(fit.circuit) for fit in fits])
        rows.append({"refined": refine, "MAPE %": f"{100 * np.abs(found / truth - 1).mean():.2g}"})
    rows.append({"refined": "middle", "MAPE %": 100 * np.abs(truth.mean(0) / truth - 1).mean()})
    show("The paper's 1,000 test pulses", rows)
    rows = []
    for temperature in ("25degC", "0degC", "n10degC", "n20degC"):
        log = measured.samples(measured.panasonic("HPPC", temperature))
        fits = fit_pulses(*log.arrays[:3])
        residual_mv = 1e3 * np.median([fit.rmse_v for fit in fits])
        rows.append({"log": temperature, "fitted": len(fits), "median RMSE mV": residual_mv})
    show("Panasonic pulses", rows)


PARTS = (
    *(pulses, charge, ageing_charge, drift, lfp),
    *(measurements, partial_cycles, other_loads, voltage_only, life, whole_lives),
)

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in PARTS}
    for name in sys.argv[1:] or parts:
        parts[name]()
