"""A profile as the live loop runs it: the open-circuit curve, and the circuit with its state.

Depth is the share of the profile's span that has been taken out: 0 is full and 1 is empty.

    voltage = ocv + branch * hysteresis + R0 i + R1 arc(i) + warburg(i) / W

where the arc has unit resistance, and R0, R1 and 1/W follow depth and temperature. The open-circuit
curve is the one after a discharge; `branch` goes from 0 to 1 as a charge lifts the cell off it.
"""

import math

import numpy as np

from cellpulse.circuit.gl import ELEMENT, WARBURG_ORDER, advance, configure
from cellpulse.circuit.model import Circuit
from cellpulse.estimate.profile import MOST_TEMPERATURES, Profile
from cellpulse.jit import Record, kernel, new_record, record_type, vector_kernel
from cellpulse.samples import Floats

BRANCH_DEPTH = 0.15  # the charge that takes a cell from one branch to the other
COLDEST_C, HOTTEST_C = -40.0, 80.0  # beyond these a thermometer has failed
_OCV_STEPS = 200
_TABLE_STEPS = 20
_RESOLVED_STEP_S = 0.1
_PLUNGE_V = 20.0  # for each unit of depth: a gentler load than any logged gains a few percent

MODEL = record_type(
    arc=ELEMENT,
    warburg=ELEMENT,
    ocv_v=(np.float64, (_OCV_STEPS + 1,)),
    hysteresis_v=(np.float64, (_TABLE_STEPS + 1,)),
    table=(np.float64, (MOST_TEMPERATURES + 1, _TABLE_STEPS + 1, 3)),  # each over its `coldness`
    table_c=(np.float64, (MOST_TEMPERATURES,)),
    tables=np.int64,
    own_factor=(np.float64, (3,)),  # this cell over the table, from its latest clear pulse
    span_ah=np.float64,
    diffusion_time_s=np.float64,
    settled_warburg=np.float64,  # its response to a steady 1 A
    voltage_error_v=np.float64,
    generic=np.bool_,
    temperature_c=np.float64,  # this and the rest are as of the latest sample
    row=np.int64,  # the colder of the two tables in use
    row_weights=(np.float64, (2,)),
    drive=(np.float64, (3,)),  # the current, and the arc's and the Warburg element's responses
    branch=np.float64,
)


def new_model(profile: Profile | None) -> Record:
    """Without a profile, a model with no tables, which the loop leaves alone."""
    if profile is None:
        return new_record(MODEL)
    model = new_record(
        MODEL,
        ocv_v=_resample(profile.ocv_v, _OCV_STEPS),
        hysteresis_v=_resample(profile.hysteresis_v, _TABLE_STEPS),
        tables=len(profile.circuits),
        own_factor=1.0,
        span_ah=profile.span_ah,
        diffusion_time_s=profile.diffusion_time_s,
        voltage_error_v=profile.voltage_error_v,
        generic=profile.generic,
    )
    for row, table in enumerate(profile.circuits):
        model.table_c[row] = table.temperature_c
        for column, values in enumerate((table.r0_ohm, table.r1_ohm, table.warburg_ohm_per_sqrt_s)):
            model.table[row, :, column] = _resample(values, _TABLE_STEPS)
        model.table[row] /= coldness(table.temperature_c)
    set_temperature(model, profile.reference.temperature_c)
    shape_arc(model.arc, profile.arc_time_s, profile.alpha)
    shape_warburg(model.warburg, profile.diffusion_time_s)
    modes = int(model.warburg.modes)
    model.settled_warburg = (model.warburg.weight[:modes] / model.warburg.rate_per_s[:modes]).sum()
    return model


def adopt_circuit(model: Record, depth: float, circuit: Circuit, current_a: float) -> bool:
    """Take a pulse's circuit as this cell's, here; the tables still say how it varies elsewhere."""
    own = circuit.r0_ohm, circuit.r1_ohm, 1 / circuit.w
    factors = [value / (table_value(model, depth, k) + 1e-12) for k, value in enumerate(own)]
    if not all(0.1 < factor < 10 for factor in factors):
        return False
    model.own_factor = factors
    shape_arc(model.arc, circuit.arc_time_s, circuit.alpha)
    advance(model.arc, current_a, 60.0)
    return True


def _resample(values: list[float], steps: int) -> Floats:
    return np.interp(np.linspace(0, 1, steps + 1), np.linspace(0, 1, len(values)), values)


def shape_arc(element: Record, time_s: float, alpha: float) -> None:
    configure(element, alpha, time_s**-alpha, _RESOLVED_STEP_S, max(10 * time_s, 1.0), False)


def shape_warburg(element: Record, diffusion_time_s: float) -> None:
    """Bounded: the paper's Warburg element would grow for as long as a current flows."""
    configure(element, WARBURG_ORDER, 0.0, _RESOLVED_STEP_S, max(diffusion_time_s, 1.0), True)


@kernel
def coldness(temperature_c: float) -> float:
    """A usual cell's resistance over that at 25 C: a fixed part and an Arrhenius one.

    It bends the straight line between two tables, and carries on beyond them.
    """
    return 0.7 + 0.3 * math.exp(0.07 * (25.0 - temperature_c))


@kernel
def set_temperature(model: Record, temperature_c: float) -> None:
    row, warmer = 0, 0.0
    while row + 1 < model.tables and model.table_c[row + 1] <= temperature_c:
        row += 1
    if row + 1 < model.tables:
        below_c = model.table_c[row]
        warmer = max(temperature_c - below_c, 0.0) / (model.table_c[row + 1] - below_c)
    factor = coldness(temperature_c)
    model.temperature_c, model.row = temperature_c, row
    model.row_weights[0], model.row_weights[1] = factor * (1.0 - warmer), factor * warmer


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
    for knot in range(1, _OCV_STEPS + 1):
        if model.ocv_v[knot] <= voltage_v:
            back = (voltage_v - model.ocv_v[knot]) / (
                model.ocv_v[knot - 1] - model.ocv_v[knot] + 1e-12
            )
            return float(knot - min(back, 1.0)) / _OCV_STEPS
    return 1.0


@kernel
def _place(depth: float) -> tuple[int, float]:
    position = min(depth, 1.0) * _TABLE_STEPS if depth > 0.0 else 0.0
    knot = min(int(position), _TABLE_STEPS - 1)
    return knot, position - knot


@kernel
def table_value(model: Record, depth: float, column: int) -> float:
    """R0, R1 or 1/W at the model's temperature."""
    knot, along = _place(depth)
    value = 0.0
    for side in range(2):
        before = model.table[model.row + side, knot, column]
        after = model.table[model.row + side, knot + 1, column]
        value += model.row_weights[side] * (before + along * (after - before))
    return value


@kernel
def circuit_at(model: Record, depth: float) -> tuple[float, float, float, float]:
    """This cell's R0, R1 and 1/W, and the hysteresis."""
    knot, along = _place(depth)
    before_v, after_v = model.hysteresis_v[knot], model.hysteresis_v[knot + 1]
    return (
        model.own_factor[0] * table_value(model, depth, 0),
        model.own_factor[1] * table_value(model, depth, 1),
        model.own_factor[2] * table_value(model, depth, 2),
        before_v + along * (after_v - before_v),
    )


@kernel
def steady_ohms(model: Record, depth: float) -> tuple[float, float]:
    """The resistance that acts within seconds, and the one that takes minutes."""
    r0_ohm, r1_ohm, per_w, _ = circuit_at(model, depth)
    return r0_ohm + r1_ohm, per_w * model.settled_warburg


@kernel
def voltage_parts(model: Record, depth: float) -> tuple[float, float, float]:
    """At the latest sample: the rest voltage, that across R0 and the arc, and the Warburg's."""
    r0_ohm, r1_ohm, per_w, hysteresis_v = circuit_at(model, depth)
    return (
        open_circuit_v(model, depth) + model.branch * hysteresis_v,
        r0_ohm * model.drive[0] + r1_ohm * model.drive[1],
        per_w * model.drive[2],
    )


@kernel
def untested_c(model: Record) -> float:
    """How far the temperature is outside those of the tables."""
    coldest_c, hottest_c = model.table_c[0], model.table_c[model.tables - 1]
    return float(max(coldest_c - model.temperature_c, model.temperature_c - hottest_c, 0.0))


@kernel
def next_branch(branch: float, charged_share: float) -> float:
    return min(max(branch + charged_share / BRANCH_DEPTH, 0.0), 1.0)


@vector_kernel
def advance_model(model: Record, step_s: float, current_a: float, temperature_c: float) -> None:
    if COLDEST_C <= temperature_c <= HOTTEST_C and abs(temperature_c - model.temperature_c) > 0.1:
        set_temperature(model, temperature_c)
    model.drive[0] = current_a
    model.drive[1] = model.arc.leak * advance(model.arc, current_a, step_s)
    model.drive[2] = advance(model.warburg, current_a, step_s)
