"""A simulated cell on a simulated board, for `--demo`."""

import threading
import time
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from cellpulse.estimate.cell_model import advance_model, new_model, next_branch, voltage_parts
from cellpulse.estimate.limits import limits_of
from cellpulse.estimate.profile import CircuitTable, Profile
from cellpulse.estimate.survey import survey
from cellpulse.jit import Record, kernel
from cellpulse.samples import Floats, Samples
from cellpulse.sources.protocol import ProtocolDecoder, encode, encode_sample

_CAPACITY_LEFT = 0.9
_RESISTANCE_GROWTH = 1.1
_NOISE_V, _NOISE_A = 1e-4, 2e-4  # about an ADS1115's
_TICK_S = 0.1
_FINE_S, _COARSE_S = 0.02, 1.0  # between samples: around the pulse, and after it
_ONSET_S = 0.2  # in the first minute of the discharge, which is a step from rest too
_PULSE_PART_S, _DISCHARGE_PART_S = 3.0, 12.0  # of real time


def new_cell(profile: Profile) -> Profile:
    """The demo's type of cell: a profile with an arc that a pulse shows, and its own 1C curve."""
    circuits = []
    for table in profile.circuits:
        fast_ohm = np.add(table.r0_ohm, table.r1_ohm)
        r0_ohm, r1_ohm = (0.7 * fast_ohm).tolist(), (0.3 * fast_ohm).tolist()
        circuits.append(replace(table, r0_ohm=r0_ohm, r1_ohm=r1_ohm))
    rated_ah = profile.rated_ah or profile.span_ah
    cell = replace(profile, generic=False, rated_ah=rated_ah, arc_time_s=0.7, circuits=circuits)
    return with_simulated_reference(cell, -rated_ah)


def with_simulated_reference(profile: Profile, current_a: float) -> Profile:
    log = run_test(profile, current_a, pulse=False)
    reference = survey(log, limits_of(profile), starts_full=True).discharges[0].as_reference()
    return replace(profile, reference=reference)


def aged(profile: Profile) -> Profile:
    circuits = [
        CircuitTable(
            table.temperature_c,
            *(
                [value * _RESISTANCE_GROWTH for value in values]
                for values in (table.r0_ohm, table.r1_ohm, table.warburg_ohm_per_sqrt_s)
            ),
        )
        for table in profile.circuits
    ]
    return replace(profile, span_ah=profile.span_ah * _CAPACITY_LEFT, circuits=circuits)


def run_test(cell: Profile, current_a: float, pulse: bool = True) -> Samples:
    """From full: a rest, a 10 s pulse and its relaxation, a discharge to the cut-off, a rest."""
    longest_s = 2 * 3600 * cell.span_ah / -current_a
    stages = [(_FINE_S, 5.0, 0.0), (_FINE_S, 10 * pulse, current_a), (_FINE_S, 45, 0.0)]
    stages += [(_COARSE_S, 30, 0.0), (_ONSET_S, 61, current_a), (_COARSE_S, longest_s, current_a)]
    counts = [round(length_s / step_s) for step_s, length_s, _ in stages]
    step_s, _, currents_a = np.repeat(stages, counts, axis=0).T.copy()
    voltage_v = np.empty(step_s.size)
    empty_at = _drive(new_model(cell), step_s, currents_a, cell.cutoff_v, voltage_v)
    time_s = (step_s.cumsum() - step_s[0]).round(3)
    temperature_c = np.full(time_s.size, cell.reference.temperature_c)
    return Samples.of(time_s, voltage_v, currents_a, temperature_c)[: empty_at + 120]


@kernel
def _drive(
    model: Record, step_s: Floats, current_a: Floats, cutoff_v: float, voltage_v: Floats
) -> int:
    """Fill in the voltage, switching the load off at the cut-off. Returns where that was."""
    depth, empty_at, model.branch = 0.0, step_s.size, 1.0
    for k in range(step_s.size):
        if k > empty_at:
            current_a[k] = 0.0
        charged = current_a[k] * step_s[k] / 3600 / model.span_ah
        depth, model.branch = depth - charged, next_branch(model.branch, charged)
        advance_model(model, step_s[k], current_a[k], np.nan)
        voltage_v[k] = sum(voltage_parts(model, depth))
        if voltage_v[k] <= cutoff_v:
            empty_at = min(empty_at, k)
    return empty_at


def demo_blocks(profile: Profile, stop: threading.Event) -> Iterator[Samples]:
    """An aged cell of that type, through the real protocol, at a pace that a person can follow."""
    log = run_test(aged(profile), profile.reference.current_a)
    rng = np.random.default_rng(0)
    voltage_v = log.voltage_v + rng.normal(0, _NOISE_V, len(log))
    current_a = log.current_a + rng.normal(0, _NOISE_A, len(log)) * profile.span_ah
    time_ms = (log.time_s * 1000).round().astype(int)
    frames = list(
        map(encode_sample, range(len(log)), time_ms, voltage_v, current_a, log.temperature_c)
    )
    decoder = ProtocolDecoder()
    decoder.feed(encode("HELLO board=virtual"))
    fine = int((np.diff(log.time_s) < 2 * _FINE_S).sum())
    for part, length_s in ((frames[:fine], _PULSE_PART_S), (frames[fine:], _DISCHARGE_PART_S)):
        size = -(-len(part) // round(length_s / _TICK_S))
        for start in range(0, len(part), size):
            if stop.is_set():
                return
            yield decoder.feed(b"".join(part[start : start + size]))
            time.sleep(_TICK_S)
