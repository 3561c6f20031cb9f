"""The papers' measures of error."""

import math

import numpy as np

from cellpulse.samples import Floats


def scores(truth: Floats, prediction: Floats) -> dict[str, float]:
    """NaN where one is not defined. MAPE is in %, over the rows whose truth is not 0."""
    errors, spread = prediction - truth, float(truth.std())
    mse, counted = float(np.mean(errors**2)), truth != 0
    return {
        "MAE": float(abs(errors).mean()),
        "MSE": mse,
        "RMSE": math.sqrt(mse),
        "R2": 1 - mse / spread**2 if spread else math.nan,
        "MAPE": 100 * float(abs(errors[counted] / truth[counted]).mean())
        if counted.any()
        else math.nan,
        "MBE": float(errors.mean()),
        "RPD": spread / math.sqrt(mse) if mse else math.nan,
    }
