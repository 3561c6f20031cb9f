"""The capacity forest in the live loop: when it may speak, and how far it is believed."""

import math
from os import PathLike
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellpulse.errors import CellpulseError
from cellpulse.estimate.capacity import TEMPERATURE_TOLERANCE_C
from cellpulse.estimate.curve import curve_means, is_steady
from cellpulse.estimate.features import FEATURES, fill_features, reference_tenth_v
from cellpulse.inference.bundle import FOREST_FILE, locate, read_manifest, remedy
from cellpulse.inference.forest import Forest, walk
from cellpulse.jit import Record, kernel
from cellpulse.samples import Floats

SIGNATURE_POINTS = 10
_RANGE_MARGIN = 0.02  # of a feature's trained range
_CURRENT_TOLERANCE = 0.2
_FAMILIAR_V = 0.04
_UNFAMILIAR_WIDENING = 2.5  # errors on a lab left out, over those on a cell left out


class CapacityModel(NamedTuple):
    nodes: NDArray[np.void]
    values: NDArray[np.float32]
    trees: int
    ranges: Floats  # [2, features]
    widths: Floats  # [2, points]: the share discharged, and the 90 % error for each unit of `doubt`
    signatures_v: Floats  # [cells, SIGNATURE_POINTS]: the reference curves trained on


def load_capacity_model(model: str | PathLike[str]) -> CapacityModel:
    folder = locate(model)
    manifest = read_manifest(folder, "capacity", list(FEATURES))
    forest = Forest.load(folder / FOREST_FILE)
    ranges = np.array([(item.low, item.high) for item in manifest.inputs]).T.copy()
    ranges += np.array([[-_RANGE_MARGIN], [_RANGE_MARGIN]]) * (ranges[1] - ranges[0])
    try:
        widths = np.array([manifest.calibration[key] for key in ("share", "width")], float)
        signatures_v = np.array(manifest.calibration["signatures_v"]).reshape(-1, SIGNATURE_POINTS)
        if not widths.size or (forest.features, forest.values.shape[1]) != (len(FEATURES), 1):
            raise ValueError
    except (KeyError, ValueError):
        raise CellpulseError(f"{folder} is damaged. {remedy('capacity')}") from None
    return CapacityModel(forest.nodes, forest.values, forest.trees, ranges, widths, signatures_v)


@kernel
def doubt(ratio: float) -> float:
    """Errors grow with the fade that the forest claims. Intervals are in units of this."""
    return 0.1 + abs(math.log(ratio))


@kernel
def is_alike(discharge: Record, curve: Record, reference: Record, up_to_ah: float) -> bool:
    """Whether a discharge has run steadily at the reference's current, from its temperature."""
    for part in range(5):
        current_a = curve_means(curve, part * up_to_ah / 5, (part + 1) * up_to_ah / 5)[1]
        if not abs(current_a / reference.current_a - 1.0) <= _CURRENT_TOLERANCE:
            return False
    apart_c = abs(discharge.start_c - reference.temperature_c)
    return is_steady(curve) and not apart_c > TEMPERATURE_TOLERANCE_C


@kernel
def forest_estimate(
    model: CapacityModel, curve: Record, reference: Record, progress: float
) -> tuple[float, float]:
    """Capacity in Ah and its relative 90 % error, or NaN outside what the forest was trained on."""
    features, answer = np.empty((1, model.ranges.shape[1]), np.float32), np.zeros((1, 1))
    ratio = fill_features(curve, reference, progress, features[0])
    for index in range(features.shape[1]):
        if not model.ranges[0, index] <= features[0, index] <= model.ranges[1, index]:
            return math.nan, math.nan
    walk(model.nodes, model.values, model.trees, features, answer)
    ratio *= math.exp(answer[0, 0])

    shares, widths = model.widths[0], model.widths[1]
    width = widths[0]
    for point in range(1, shares.size):
        reach = (progress / ratio - shares[point - 1]) / (shares[point] - shares[point - 1])
        width += min(max(reach, 0.0), 1.0) * (widths[point] - widths[point - 1])
    nearest = math.inf
    for cell in range(model.signatures_v.shape[0]):
        square = 0.0
        for tenth in range(SIGNATURE_POINTS):
            own_v = reference_tenth_v(reference, 1.0, tenth)
            square += (own_v - model.signatures_v[cell, tenth]) ** 2 / SIGNATURE_POINTS
        nearest = min(nearest, square)
    if nearest > _FAMILIAR_V**2:
        width *= _UNFAMILIAR_WIDENING
    return ratio * reference.capacity_ah, width * doubt(ratio)
