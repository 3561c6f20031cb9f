"""The figures of docs/accuracy.md, on measured cells: `make accuracy`."""

import logging
import sys

from benchmarks.accuracy_capacity import measurements, other_loads, partial_cycles, voltage_only
from benchmarks.accuracy_charge import ageing_charge, charge, drift, lfp
from benchmarks.accuracy_life import life, whole_lives

PARTS = (
    *(charge, ageing_charge, drift, lfp),
    *(measurements, partial_cycles, other_loads, voltage_only, life, whole_lives),
)

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in PARTS}
    for name in sys.argv[1:] or parts:
        parts[name]()
