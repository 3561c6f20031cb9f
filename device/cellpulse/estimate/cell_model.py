"""A profile as the live loop runs it: the open-circuit curve, and the circuit with its state.

Depth is the share of the profile's span that has been taken out: 0 is full and 1 is empty.

    overpotential = R0 i + R1 arc(i) + warburg(i) / W

where the arc has unit resistance, and R0, R1 and 1/W follow depth and temperature.
"""

import math

import numpy as np

from cellpulse.circuit.gl import ELEMENT, WARBURG_ORDER, advance, configure
from cellpulse.circuit.model import Circuit
from cellpulse.estimate.profile import MOST_TEMPERATURES, Profile
from cellpulse.jit import Record, kernel, new_record, record_type, vector_kernel
from cellpulse.samples import Floats

_OCV_STEPS = 200
_TABLE_STEPS = 20
_RESOLVED_STEP_S = 0.1
_PLUNGE_V = 20.0  # for each unit of depth: a gentler load than any logged gains a few percent

MODEL = record_type(
    arc=ELEMENT,
    warburg=ELEMENT,
    ocv_v=(np.float64, (_OCV_STEPS + 1,)),
    table=(np.float64, (MOST_TEMPERATURES, _TABLE_STEPS + 1, 3)),
    table_c=(np.float64, (MOST_TEMPERATURES,)),
    tables=np.int64,
    own_factor=(np.float64, (3,)),  # this cell over the table, from its latest clear pulse
    span_ah=np.float64,
    diffusion_time_s=np.float64,
    voltage_error_v=np.float64,
    generic=np.bool_,
    fast_ohm=np.float64,  # this and the rest are as of the latest sample
    fast_v=np.float64,  # across R0 and the arc
    slow_v=np.float64,  # across the Warburg element
    temperature_c=np.float64,
)


def new_model(profile: Profile | None) -> Record:
    """Without a profile, a model with no tables, which the loop leaves alone."""
    if profile is None:
        return new_record(MODEL)
    model = new_record(
        MODEL,
        ocv_v=_resample(profile.ocv_v, _OCV_STEPS),
        tables=len(profile.circuits),
        own_factor=1.0,
        span_ah=profile.span_ah,
        diffusion_time_s=profile.diffusion_time_s,
        voltage_error_v=profile.voltage_error_v,
        generic=profile.generic,
        temperature_c=profile.reference.temperature_c,
    )
    for row, table in enumerate(profile.circuits):
        model.table_c[row] = table.temperature_c
        for column, values in enumerate((table.r0_ohm, table.r1_ohm, table.warburg_ohm_per_sqrt_s)):
            model.table[row, :, column] = _resample(values, _TABLE_STEPS)
    shape_arc(model.arc, profile.arc_time_s, profile.alpha)
    shape_warburg(model.warburg, profile.diffusion_time_s)
    return model


def adopt_circuit(model: Record, depth: float, circuit: Circuit, current_a: float) -> None:
    """Take a pulse's circuit as this cell's, here; the tables still say how it varies elsewhere."""
    own = circuit.r0_ohm, circuit.r1_ohm, 1 / circuit.w
    factors = [value / (table_value(model, depth, k) + 1e-12) for k, value in enumerate(own)]
    if all(0.1 < factor < 10 for factor in factors):
        model.own_factor = factors
        shape_arc(model.arc, circuit.arc_time_s, circuit.alpha)
        advance(model.arc, current_a, 60.0)


def _resample(values: list[float], steps: int) -> Floats:
    return np.interp(np.linspace(0, 1, steps + 1), np.linspace(0, 1, len(values)), values)


def shape_arc(element: Record, time_s: float, alpha: float) -> None:
    configure(element, alpha, time_s**-alpha, _RESOLVED_STEP_S, max(10 * time_s, 1.0), False)


def shape_warburg(element: Record, diffusion_time_s: float) -> None:
    """Bounded: the paper's Warburg element would grow for as long as a current flows."""
    configure(element, WARBURG_ORDER, 0.0, _RESOLVED_STEP_S, max(diffusion_time_s, 1.0), True)


@kernel
def open_circuit_v(model: Record, depth: float) -> float:
    """Carried on in a straight line beyond full, and plunging beyond empty."""
    position = depth * _OCV_STEPS
    knot = int(min(position, _OCV_STEPS - 1.0)) if position > 0.0 else 0  # even NaN stays in bounds
    before_v: float = model.ocv_v[knot]
    after_v: float = model.ocv_v[knot + 1]
    return before_v + (position - knot) * (after_v - before_v) - _PLUNGE_V * max(depth - 1.0, 0.0)


@kernel
def depth_at(model: Record, voltage_v: float) -> float:
    """The depth, within 0 to 1, at which the open-circuit curve falls to a voltage."""
    for knot in range(_OCV_STEPS + 1):
        if model.ocv_v[knot] <= voltage_v:
            return knot / _OCV_STEPS
    return 1.0


@kernel
def table_value(model: Record, depth: float, column: int) -> float:
    """R0, R1 or 1/W at the model's temperature, held level beyond the tables' ends."""
    position = min(depth, 1.0) * _TABLE_STEPS if depth > 0.0 else 0.0
    knot = min(int(position), _TABLE_STEPS - 1)
    value, taken = 0.0, 0.0
    for row in range(model.tables - 1, -1, -1):
        reach = 1.0
        if row:
            below_c = model.table_c[row - 1]
            reach = (model.temperature_c - below_c) / (model.table_c[row] - below_c)
        weight = min(max(reach, 0.0), 1.0) - taken
        before, after = model.table[row, knot, column], model.table[row, knot + 1, column]
        value += weight * (before + (position - knot) * (after - before))
        taken += weight
    return value


@kernel
def untested_c(model: Record) -> float:
    """How far the temperature is outside those of the tables."""
    coldest_c, hottest_c = model.table_c[0], model.table_c[model.tables - 1]
    return float(max(coldest_c - model.temperature_c, model.temperature_c - hottest_c, 0.0))


@vector_kernel
def advance_model(
    model: Record, depth: float, step_s: float, current_a: float, temperature_c: float
) -> None:
    if math.isfinite(temperature_c):
        model.temperature_c = temperature_c
    r0_ohm = model.own_factor[0] * table_value(model, depth, 0)
    r1_ohm = model.own_factor[1] * table_value(model, depth, 1)
    per_w = model.own_factor[2] * table_value(model, depth, 2)
    model.fast_ohm = r0_ohm + r1_ohm
    arc_a = model.arc.leak * advance(model.arc, current_a, step_s)
    model.fast_v = r0_ohm * current_a + r1_ohm * arc_a
    model.slow_v = per_w * advance(model.warburg, current_a, step_s)
