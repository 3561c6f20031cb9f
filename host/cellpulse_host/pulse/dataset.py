"""Simulated pulses to train on. They reach the network through the device's own code."""

from collections.abc import Callable
from dataclasses import astuple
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

PAPER_LOW = np.array([0.0174, 0.0080, 82.85, 0.5, 253.26])
PAPER_HIGH = np.array([0.0260, 0.0120, 124.28, 1.0, 379.90])
_DIMENSIONS = 7  # the circuit and the sampling; the sensor's faults are drawn at random
_LEAD = 20
_PAPER_MARGIN = 0.06  # of each range

Simulator = Callable[[Floats, np.random.Generator], tuple[Circuit, Pulse]]


class Dataset(NamedTuple):
    inputs: NDArray[np.float32]
    targets: NDArray[np.float32]
    parameters: Floats  # [pulses, PARAMETERS]
    windows: list[Window]  # kept for random sets only


def paper_circuit(point: Floats) -> Circuit:
    """The paper's cell, within 20 %, at a point of the unit cube."""
    return Circuit(*(PAPER_LOW + point[:5] * (PAPER_HIGH - PAPER_LOW)).tolist())


def _step_a(load: int, relaxation: int) -> Floats:
    return np.repeat([0.0, 1.0, 0.0], [_LEAD, load, relaxation])


def _paper_pulse(point: Floats, rng: np.random.Generator) -> tuple[Circuit, Pulse]:
    """The paper does not say whether the samples at 20 s and 30 s belong, so either may."""
    circuit, load = paper_circuit(point), int(rng.integers(1000, 1002))
    current_a = _step_a(load, int(rng.integers(2000, 2002)) - load)
    time_s, voltage_v = np.arange(current_a.size) * 0.01, simulate(circuit, current_a, 0.01)
    return circuit, Pulse(Samples.of(time_s, voltage_v, current_a), _LEAD, _LEAD + load, 0)


def _paper_training_pulse(point: Floats, rng: np.random.Generator) -> tuple[Circuit, Pulse]:
    """A network errs most at the rim of what it saw, so that lies a little beyond the ranges.

    A fifth of the pulses are noisy. Without them, even a rounded voltage would mislead it.
    """
    wider = point * (1 + 2 * _PAPER_MARGIN) - _PAPER_MARGIN
    wider[3] = min(wider[3], 1.0)  # alpha ends at 1
    circuit, pulse = _paper_pulse(wider, rng)
    if rng.random() < 0.2:
        noise_v = 10 ** rng.uniform(-5.5, -4)
        pulse.samples.voltage_v[_LEAD:] += rng.normal(0, noise_v, len(pulse.samples) - _LEAD)
    return circuit, pulse


def _general_pulse(point: Floats, rng: np.random.Generator) -> tuple[Circuit, Pulse]:
    """Any shape, sampling and sensor.

    The encoding removes the scale, so every load is 1 A for 10 s, and R0 is 1 ohm.
    """

    def between(share: float, low: float, high: float) -> float:
        return float(low * (high / low) ** share)

    def sometimes(chance: float, low: float, high: float) -> float:
        return between(rng.random(), low, high) if rng.random() < chance else 0.0

    load = round(between(point[0], 5, 3000))
    r1_ohm, alpha = between(point[1], 0.1, 8.0), 0.45 + 0.55 * point[2]
    arc_time_s = 10 * between(point[3], max(0.4 / load, 0.001), 0.6)
    warburg_ohm = between(point[4], 0.02, 0.6) * (1 + r1_ohm)
    circuit = Circuit(1.0, r1_ohm, arc_time_s**alpha / r1_ohm, alpha, 10**0.5 / warburg_ohm)
    relaxation = round(load * between(point[5], 0.5, 4.0)) if point[6] > 0.15 else 0

    current_a = _step_a(load, relaxation)
    step_s = 10 / load * (1 + sometimes(0.3, 0.02, 0.5) * rng.uniform(-1, 1, current_a.size))
    voltage_v = simulate(circuit, current_a, step_s)
    voltage_v += sometimes(0.75, 5e-4, 0.04) * (1 + r1_ohm) * (current_a * step_s).cumsum()
    voltage_v += rng.normal(0.0, sometimes(0.7, 1e-4, 4e-2) * (1 + r1_ohm), current_a.size)
    if resolution_v := sometimes(0.4, 1e-3, 0.1) * (1 + r1_ohm):
        voltage_v = resolution_v * np.round(voltage_v / resolution_v + rng.random())

    logged, stop = np.ones(current_a.size, bool), _LEAD + load
    if load >= 50 and rng.random() < 0.15:  # a cycler that logs its rest ten times more sparsely
        logged[stop:] = np.arange(relaxation) % 10 == 9
    elif load >= 10 and rng.random() < 0.15:  # a board that leaves out the sample on each edge
        logged[_LEAD] = logged[stop : stop + 1] = False
    samples = Samples.of(step_s.cumsum(), voltage_v, current_a)[logged]
    return circuit, Pulse(samples, _LEAD, int(logged[:stop].sum()), 0)


_TRAINING: dict[str, Simulator] = {"general": _general_pulse, "paper": _paper_training_pulse}
_HELD_OUT: dict[str, Simulator] = {"general": _general_pulse, "paper": _paper_pulse}


def sobol_points(count: int, seed: int) -> Floats:
    """`count` is rounded up to a power of two, which keeps a Sobol sequence balanced."""
    points: Floats = qmc.Sobol(_DIMENSIONS, rng=seed).random_base2((count - 1).bit_length())
    return points


def sobol_set(preset: str, count: int, seed: int) -> Dataset:
    return _simulate_all(
        _TRAINING[preset], sobol_points(count, seed), np.random.default_rng(seed), False
    )


def random_set(preset: str, count: int, seed: int, stream: int) -> Dataset:
    """Sets of different `stream` are independent."""
    rng = np.random.default_rng([seed, stream])
    return _simulate_all(_HELD_OUT[preset], rng.random((count, _DIMENSIONS)), rng, True)


def _simulate_all(
    simulator: Simulator, points: Floats, rng: np.random.Generator, keep_windows: bool
) -> Dataset:
    inputs, targets, parameters, windows = [], [], [], []
    for point in track(points, "Simulating pulses"):
        circuit, pulse = simulator(point, rng)
        window = prepare(pulse)
        if window is not None:
            inputs.append(encode_pulse(window))
            targets.append(encode_circuit(circuit, window))
            parameters.append(astuple(circuit))
            if keep_windows:
                windows.append(window)
    return Dataset(np.array(inputs), np.array(targets, np.float32), np.array(parameters), windows)
