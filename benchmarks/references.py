"""The paper's method, written straight from its equations: the answer and the time to beat."""

import numpy as np
from numba import njit
from scipy.optimize import least_squares

# R0, R1, Q1, alpha, W, and the pulse of the paper's section 3.1.
PAPER_LOW = np.array([0.0174, 0.0080, 82.85, 0.5, 253.26])
PAPER_HIGH = np.array([0.0260, 0.0120, 124.28, 1.0, 379.90])
PAPER_DT_S = 0.01
PAPER_NOISE_SHARES = (0.0005, 0.001, 0.002)  # of the peak overpotential
PAPER_TIME_S = np.arange(3001) * PAPER_DT_S
PAPER_CURRENT_A = np.where((np.arange(3001) >= 1000) & (np.arange(3001) < 2000), 1.0, 0.0)


@njit(cache=True, fastmath=True)
def _direct_state(current_a, dt_s, order, a, b):
    """Equation 10: D^order v = a v + b i, summed over the whole history at each step."""
    n = current_a.size
    reversed_c = np.ones(n + 1)  # c_j is at n - j, so that both vectors run forwards
    for j in range(1, n + 1):
        reversed_c[n - j] = (1 - (order + 1) / j) * reversed_c[n - j + 1]
    v, scale = np.zeros(n), dt_s**order
    for k in range(n):
        c, memory = reversed_c[n - k : n], 0.0
        for j in range(k):
            memory += c[j] * v[j]
        v[k] = (b * scale * current_a[k] - memory) / (1 - a * scale)
    return v


def direct_sum(parameters, current_a, dt_s):
    """Equation 12, compiled and vectorised."""
    r0, r1, q1, alpha, w = parameters
    arc_v = _direct_state(current_a, dt_s, alpha, -1 / (r1 * q1), 1 / q1)
    return r0 * current_a + arc_v + _direct_state(current_a, dt_s, 0.5, 0.0, 1 / w)


def paper_test_set(count=1000):
    """Uniformly random circuits from the paper's ranges, and their voltages on 3.7 V."""
    truth = np.random.default_rng(2026).uniform(PAPER_LOW, PAPER_HIGH, (count, 5))
    return truth, [3.7 + direct_sum(row, PAPER_CURRENT_A, PAPER_DT_S) for row in truth]


def with_noise(overpotentials_v, share):
    """White noise, whose standard deviation is a share of each pulse's peak."""
    noise = np.random.default_rng(round(1e6 * share)).normal(size=overpotentials_v.shape)
    return overpotentials_v + share * overpotentials_v.max(1, keepdims=True) * noise


def paper_jacobian(parameters):
    """How the paper's pulse moves with a relative change of each parameter: [samples, 5]."""

    def moved(shares):
        return direct_sum(parameters * (1 + shares), PAPER_CURRENT_A, PAPER_DT_S)

    return np.transpose([moved(nudge) - moved(-nudge) for nudge in 1e-5 * np.eye(5)]) / 2e-5


def cramer_rao_shares_per_v(parameters):
    """The least relative standard error of each parameter, for each volt of white noise.

    It holds for an unbiased estimate. The first row is for one that is told the rest voltage
    exactly, and the second for one that reads it off the same trace.
    """
    jacobian = paper_jacobian(parameters)
    both = jacobian, np.c_[jacobian, np.ones(len(jacobian))]
    return [np.sqrt(np.diag(np.linalg.inv(each.T @ each)))[:5] for each in both]


def scipy_fit(voltage_v):
    """SciPy on the direct sum, given the paper's ranges and their middle as its start."""
    start = (PAPER_LOW + PAPER_HIGH) / 2

    def residual_mv(shares):
        return 1e3 * (3.7 + direct_sum(shares * start, PAPER_CURRENT_A, PAPER_DT_S) - voltage_v)

    return least_squares(residual_mv, np.ones(5), method="lm").x * start
