"""Inputs like those that a pulse network was trained on, for calibrating and checking exports."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellpulse.circuit.pulses import load_pulse_network
from cellpulse.inference.bundle import Manifest
from cellpulse_host.pulse.dataset import random_set

_STREAM = 9  # one that training and its scores do not use


def example_inputs(folder: Path, manifest: Manifest, count: int) -> NDArray[np.float32]:
    load_pulse_network(folder)  # says so if it is damaged, or of another kind
    # The paper's preset saw nothing but one load, sampled so finely that it covers every bin.
    preset = "paper" if manifest.inputs[1].low > 0.1 else "general"
    return random_set(preset, count + count // 10, 0, _STREAM).inputs[:count]
