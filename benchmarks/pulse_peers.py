"""What a user could fit to a measured pulse in our place: SciPy, PyBOP, and RC pairs."""

import itertools
import os

import numpy as np
from numba import njit
from scipy.optimize import least_squares, minimize, nnls

from benchmarks.references import direct_sum
from cellpulse import Circuit, simulate


class Grid:
    """A pulse on steps of about its usual length, from rest. Longer steps are split."""

    def __init__(self, time_s, voltage_v, current_a):
        """`time_s` counts from the start of the load, and `voltage_v` from the rest's."""
        loaded = np.abs(current_a) > 0.2 * np.abs(current_a).max()
        self.first, last = np.flatnonzero(loaded)[[0, -1]]
        steps_s = np.diff(time_s[self.first :], prepend=0.0)
        self.usual_s = np.median(steps_s[loaded[self.first :]])
        self.voltage_v, self.load_s = voltage_v, time_s[last]
        self.volt, self.ohm = abs(voltage_v[last]), voltage_v[last] / current_a[last]
        counts = self._counts(np.round(steps_s / self.usual_s).astype(int))
        self.points = np.r_[np.zeros(self.first, int), counts.cumsum()]
        self.current_a = np.r_[0.0, np.repeat(current_a[self.first :], counts)]
        self.steps_s = np.r_[self.usual_s, np.repeat(steps_s / np.maximum(counts, 1), counts)]
        self.charge_ah = (self.current_a * self.steps_s).cumsum() / 3600

    @classmethod
    def of(cls, window):
        return cls(window.time_s, window.overpotential_v, window.current_a)

    def _counts(self, rounded):
        return np.maximum(rounded, 1)

    def circuit_v(self, parameters):
        return simulate(Circuit(*parameters), self.current_a, self.steps_s)

    def rmse_v(self, model_v):
        """Of the load and the relaxation, for a voltage on the grid."""
        return np.sqrt(np.mean((model_v[self.points] - self.voltage_v)[self.first :] ** 2))


class EvenGrid(Grid):
    """Each step is rounded to whole usual steps, as the paper's direct sum needs."""

    def _counts(self, rounded):
        return np.r_[max(rounded[0], 1), rounded[1:]]

    def circuit_v(self, parameters):
        return direct_sum(parameters, self.current_a, self.usual_s)


# As shares of the pulse's own scales: R0, R1, log arc time, alpha, 1/W, rest voltage, slope.
START = np.array([0.5, 0.3, -3.0, 0.75, 0.2, 0.0, 0.0])
LOW = np.array([0.0, 1e-6, -12.0, 0.3, 1e-6, -5.0, -50.0])
HIGH = np.array([5.0, 500.0, 4.0, 1.0, 50.0, 5.0, 50.0])


def fractional_v(grid, shares):
    r0, r1, log_time, alpha, per_w, offset, slope = shares
    q1 = (grid.load_s * np.exp(log_time)) ** alpha / (r1 * grid.ohm)
    circuit = r0 * grid.ohm, r1 * grid.ohm, q1, alpha, grid.load_s**0.5 / per_w / grid.ohm
    drift = offset + slope * grid.charge_ah / abs(grid.charge_ah[-1])
    return grid.circuit_v(circuit) + grid.volt * drift


def scipy_rmse_v(grid, start=START):
    def residual(shares):
        return (fractional_v(grid, shares)[grid.points] - grid.voltage_v) / grid.volt

    found = least_squares(residual, start, bounds=(LOW, HIGH), max_nfev=200)
    return grid.rmse_v(fractional_v(grid, found.x))


def many_start_rmse_v(grid):
    """The best of 12 starts, over the arc's time constant and order."""
    shapes = itertools.product((-7, -5.5, -4, -2.5, -1, 0.5), (0.5, 0.9))
    return min(scipy_rmse_v(grid, np.r_[0.4, 0.4, shape, START[4:]]) for shape in shapes)


def pybop_rmse_v(grid):
    """PyBaMM has no constant-phase element, so PyBOP gets the same compiled model as SciPy."""
    os.environ["PYBAMM_DISABLE_TELEMETRY"] = "true"
    import pybop

    class Simulator(pybop.BaseSimulator):
        def solve_batch(self, inputs, calculate_sensitivities=False):
            solutions = [pybop.Solution(each) for each in inputs]
            for each, solution in zip(inputs, solutions, strict=True):
                model_v = fractional_v(grid, np.ravel(list(each.values())))
                solution.set_solution_variable("Voltage [V]", model_v[grid.points] / grid.volt)
            return solutions

    parameters = {
        f"share {k}": pybop.Parameter(bounds=[low, high], initial_value=start)
        for k, (low, high, start) in enumerate(zip(LOW, HIGH, START, strict=True))
    }
    rows = {"Time [s]": np.arange(grid.points.size), "Voltage [V]": grid.voltage_v / grid.volt}
    problem = pybop.Problem(Simulator(parameters), pybop.SumSquaredError(pybop.Dataset(rows)))
    options = pybop.SciPyMinimizeOptions(method="SLSQP")
    return grid.rmse_v(fractional_v(grid, pybop.SciPyMinimize(problem, options).run().x))


@njit(cache=True)
def _pair_v(current_a, steps_s, time_constant_s):
    """One RC pair of 1 ohm, exactly."""
    voltage_v, now_v = np.empty(current_a.size), 0.0
    for k in range(current_a.size):
        now_v += (now_v - current_a[k]) * np.expm1(-steps_s[k] / time_constant_s)
        voltage_v[k] = now_v
    return voltage_v


def fit_pairs(grid, pairs):
    """R0 and RC pairs, with a free rest voltage and slope as ours has, from a grid of starts.

    Returns the fitted voltage, a function that predicts another grid's, and one for Z(frequency).
    """

    def columns(grid, log_times):
        each_v = [_pair_v(grid.current_a, grid.steps_s, np.exp(each)) for each in log_times]
        free = np.c_[grid.charge_ah, np.ones(grid.charge_ah.size)]
        return np.c_[np.transpose([grid.current_a, *each_v]), free, -free]

    def regress(log_times):
        return nnls(columns(grid, log_times)[grid.points], grid.voltage_v, maxiter=1000)

    limits = np.log([0.1 * grid.usual_s, 10 * grid.steps_s.sum()])
    starts = itertools.combinations(np.linspace(*limits, 12), pairs)
    log_times = min(starts, key=lambda each: regress(each)[1])
    if pairs:
        settings = {"method": "Nelder-Mead", "bounds": [limits] * pairs, "tol": 1e-2}
        log_times = minimize(lambda each: regress(each)[1], log_times, **settings).x
    values = regress(log_times)[0]

    def impedance_ohm(frequency_hz):
        s = 2j * np.pi * frequency_hz
        arcs = sum(r / (1 + s * np.exp(t)) for r, t in zip(values[1:], log_times, strict=False))
        return values[0] + arcs + (values[-4] - values[-2]) / 3600 / s

    def predict_v(other):
        return columns(other, log_times) @ values - (values[-3] - values[-1])

    return columns(grid, log_times) @ values, predict_v, impedance_ohm
