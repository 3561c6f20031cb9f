"""Simulated pulses to train on. They reach the network through the device's own code."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc

from cellpulse.circuit.detect import Pulse
from cellpulse.circuit.encoding import encode_circuit, encode_pulse
from cellpulse.circuit.model import Circuit, simulate
from cellpulse.circuit.window import Window, prepare
from cellpulse.samples import Floats, Samples
from cellpulse_host.progress import track

_DIMENSIONS = 11
_PAPER_LOW = np.array([0.0174, 0.0080, 82.85, 0.5, 253.26])
_PAPER_HIGH = np.array([0.0260, 0.0120, 124.28, 1.0, 379.90])


class Case(NamedTuple):
    """A 1 A pulse to simulate."""

    circuit: Circuit
    dt_s: float
    load_samples: int
    relaxation_samples: int
    slope_v_per_as: float = 0.0
    noise_v: float = 0.0


class Dataset(NamedTuple):
    inputs: NDArray[np.float32]
    targets: NDArray[np.float32]
    circuits: list[Circuit]
    windows: list[Window]  # kept for test sets only


def _paper_case(point: Floats) -> Case:
    """The paper's cell, within 20 %, under its one noise-free pulse."""
    return Case(Circuit(*(_PAPER_LOW + point[:5] * (_PAPER_HIGH - _PAPER_LOW))), 0.01, 1000, 1001)


def _general_case(point: Floats) -> Case:
    """Any shape and sampling. The encoding removes the scale, so the load is 1 s and R0 1 ohm."""

    def between(k: int, low: float, high: float) -> float:
        return float(low * (high / low) ** point[k])

    load_samples = round(between(0, 8, 2000))
    r1_ohm, alpha = between(1, 0.1, 5.0), 0.45 + 0.55 * point[2]
    arc_time_s = between(3, max(0.5 / load_samples, 0.002), 0.5)
    warburg_ohm = between(4, 0.02, 0.6) * (1 + r1_ohm)
    return Case(
        Circuit(1.0, r1_ohm, arc_time_s**alpha / r1_ohm, alpha, 1 / warburg_ohm),
        dt_s=1 / load_samples,
        load_samples=load_samples,
        relaxation_samples=round(load_samples * between(5, 0.5, 4.0)) if point[6] > 0.15 else 0,
        slope_v_per_as=between(7, 0.005, 0.4) * (1 + r1_ohm) if point[8] > 0.25 else 0.0,
        noise_v=between(9, 1e-4, 2e-2) * (1 + r1_ohm) if point[10] > 0.25 else 0.0,
    )


PRESETS: dict[str, Callable[[Floats], Case]] = {"general": _general_case, "paper": _paper_case}


def training_set(preset: str, count: int, seed: int) -> Dataset:
    """`count` is rounded up to a power of two, which keeps a Sobol sequence balanced."""
    points = qmc.Sobol(_DIMENSIONS, rng=seed).random_base2((count - 1).bit_length())
    return _simulate_all(preset, points, np.random.default_rng(seed), keep_windows=False)


def held_out_set(preset: str, count: int, seed: int) -> Dataset:
    rng = np.random.default_rng([seed, 1])
    return _simulate_all(preset, rng.random((count, _DIMENSIONS)), rng, keep_windows=True)


def _simulate_all(
    preset: str, points: Floats, rng: np.random.Generator, keep_windows: bool
) -> Dataset:
    inputs, targets, circuits, windows = [], [], [], []
    lead = 10
    for point in track(points, "Simulating pulses"):
        case = PRESETS[preset](point)
        current_a = np.repeat([0.0, 1.0, 0.0], [lead, case.load_samples, case.relaxation_samples])
        voltage_v = simulate(case.circuit, current_a, case.dt_s)
        voltage_v += case.slope_v_per_as * case.dt_s * current_a.cumsum()
        voltage_v += rng.normal(0.0, case.noise_v, current_a.size)
        samples = Samples.of(np.arange(current_a.size) * case.dt_s, voltage_v, current_a)
        window = prepare(Pulse(samples, lead, lead + case.load_samples, 0))
        if window is not None:
            inputs.append(encode_pulse(window))
            targets.append(encode_circuit(case.circuit, window))
            circuits.append(case.circuit)
            if keep_windows:
                windows.append(window)
    return Dataset(np.array(inputs), np.array(targets, np.float32), circuits, windows)
