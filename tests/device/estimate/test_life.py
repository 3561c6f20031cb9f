"""Remaining life, on histories whose end is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from cellpulse import CellpulseError, forecast_life
from cellpulse.estimate.life import load_life_model
from cellpulse.estimate.life_features import part_means
from cellpulse.estimate.life_history import HISTORY, note_capacity
from cellpulse.jit import new_record

CYCLE = np.arange(1.0, 801)
FADES = {  # each reaches 1.6 Ah at cycle 800
    "straight": 2 - 0.4 * CYCLE / 800,
    "square root": 2 - 0.4 * np.sqrt(CYCLE / 800),
    "knee": 2 - 0.2 * CYCLE / 800 - 0.2 * (CYCLE / 800) ** 4,
}


@pytest.mark.parametrize("seen", [400, 600, 750])
@pytest.mark.parametrize("shape", FADES)
def test_the_interval_holds_the_end_of_a_known_curve(shape, seen):
    found = forecast_life(CYCLE[:seen], FADES[shape][:seen], 1.6)
    assert found.low <= found.value <= found.high
    assert found.low < 800 - seen < found.high
    assert found.value == pytest.approx(800 - seen, rel=0.4)


def test_size_order_and_the_first_cycles_number_do_not_matter():
    cycle, capacity_ah = CYCLE[:500], FADES["knee"][:500]
    other = forecast_life(cycle[::-1] + 3000, 64 * capacity_ah[::-1], 64 * 1.6)
    assert other == forecast_life(cycle, capacity_ah, 1.6)


def test_spikes_and_missing_cycles_hardly_move_the_forecast():
    cycle, capacity_ah = CYCLE[:600], FADES["knee"][:600].copy()
    clean = forecast_life(cycle, capacity_ah, 1.6)
    capacity_ah[[0, 50, 51, 300, 597, 599]] = [0.9, 0, np.nan, 2.9, np.inf, 1.2]
    kept = (cycle < 200) | (cycle > 260) & (cycle % 3 != 1)
    found = forecast_life(cycle[kept], capacity_ah[kept], 1.6)
    assert found.value == pytest.approx(clean.value, rel=0.15)


def test_a_used_cell_met_in_mid_life_gets_a_forecast():
    found = forecast_life(CYCLE[:150], FADES["straight"][500:650], 1.6)
    assert found.low < 150 < found.high < 4 * 150


def test_a_lower_limit_is_further_away():
    ends_ah = [1.75, 1.7, 1.6, 1.4, 1.2, 1.0]
    values = [forecast_life(CYCLE[:400], FADES["straight"][:400], end).value for end in ends_ah]
    assert values == sorted(values)


def test_past_the_limit_nothing_is_left():
    found = forecast_life(CYCLE, FADES["straight"], 1.7)
    assert (found.value, found.low, found.high) == (0, 0, 0)


@pytest.mark.parametrize(
    ("cycle", "capacity_ah"),
    [
        ([], []),
        (CYCLE[:9], FADES["straight"][:9]),
        (CYCLE[:50], np.full(50, np.nan)),
        (CYCLE, 2 + CYCLE / 400),
        (1000 * CYCLE, FADES["straight"] + 1),
    ],
    ids=["empty", "short", "missing", "rising", "endless"],
)
def test_too_little_or_the_unheard_of_gets_no_forecast(cycle, capacity_ah):
    assert forecast_life(cycle, capacity_ah, 1.6) is None


@pytest.mark.parametrize(
    ("capacity_ah", "end_ah", "phrase"),
    [([2], 1.6, "one capacity for each"), ([2, 2], np.nan, "end_ah"), ([-2, -2], 1, "negative")],
)
def test_bad_input_is_named(capacity_ah, end_ah, phrase):
    with pytest.raises(CellpulseError, match=phrase):
        forecast_life([1, 2], capacity_ah, end_ah)


@given(seed=st.integers(0, 10**6), size=st.integers(0, 60))
def test_wild_histories_give_an_ordered_interval_or_none(seed, size):
    rng = np.random.default_rng(seed)
    capacity_ah = 2 + rng.normal(-0.005, rng.choice([0, 0.01, 0.2]), size).cumsum()
    found = forecast_life(rng.integers(0, 200, size), capacity_ah.clip(0), rng.uniform(0.1, 2.2))
    assert found is None or 0 <= found.low <= found.value <= found.high < 1e6


@given(seed=st.integers(0, 10**6))
def test_part_means_are_integrals_of_the_joined_points(seed):
    rng = np.random.default_rng(seed)
    cycle, capacity_ah = rng.uniform(0.1, 9, 6).cumsum(), rng.random(6)
    edges = np.linspace(cycle[0], cycle[-1], 5)
    exact = [
        quad(np.interp, a, b, (cycle, capacity_ah), points=cycle)[0] / (b - a)
        for a, b in zip(edges, edges[1:], strict=False)
    ]
    assert part_means(cycle, capacity_ah, 4) == pytest.approx(exact)


def test_a_live_history_longer_than_its_memory_forecasts_as_the_whole_would():
    cycle = np.arange(1, 2001)
    capacity_ah = 2 - 0.2 * cycle / 2600 - 0.2 * (cycle / 2600) ** 4
    history, forest = new_record(HISTORY, end_ah=1.6), load_life_model("life")
    for point in zip(cycle.tolist(), capacity_ah.tolist(), strict=True):
        note_capacity(history, forest, *point)
    assert history.points < cycle.size / 2
    assert history.left[0] == pytest.approx(forecast_life(cycle, capacity_ah, 1.6).value, rel=0.1)
