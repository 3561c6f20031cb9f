"""The paper's two measures, for each parameter. It reports their means over the five."""

import numpy as np

from cellpulse.samples import Floats


def mape_percent(found: Floats, truth: Floats) -> Floats:
    return np.asarray(100 * np.abs(found / truth - 1).mean(0))


def rmse(found: Floats, truth: Floats) -> Floats:
    """In each parameter's own unit, so Q1 and W all but make up the mean."""
    return np.asarray(np.sqrt(np.square(found - truth).mean(0)))
