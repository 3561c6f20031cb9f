"""Train the capacity forest, and take its scores and intervals from cells that it never saw."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from cellpulse.estimate.features import FEATURES, reference_tenth_v
from cellpulse.estimate.forest_evidence import SIGNATURE_POINTS, doubt, load_capacity_model
from cellpulse.inference.bundle import FOREST_FILE, Manifest
from cellpulse.inference.forest import Forest
from cellpulse.samples import Floats
from cellpulse_export import pack_forest
from cellpulse_export.bundle import describe_inputs, write_bundle
from cellpulse_host.ageing.examples import Examples, Life, examples_at, training_examples
from cellpulse_host.progress import track

_MOST_FOLDS = 16
_SHARES = (0.15, 0.3, 0.5, 0.7, 0.85, 0.95)  # of a discharge, at which intervals are calibrated
_ENOUGH_CELLS = 5  # fewer say too little about the next cell to narrow the shipped intervals


def train_capacity(
    lives: Sequence[Life], folder: Path, seed: int, credit: str, command: str
) -> Manifest:
    scores, widths = (
        _cross_validate(lives, seed) if len(lives) > 1 else ({}, np.zeros(len(_SHARES)))
    )
    if len(lives) < _ENOUGH_CELLS:
        widths = np.maximum(widths, shipped_widths() * (1 if scores else 2))
    return write_forest(lives, folder, seed, scores, widths, credit, command)


def shipped_widths() -> Floats:
    shares, widths = load_capacity_model("capacity").widths
    return np.array(np.interp(_SHARES, shares, widths))


def write_forest(
    lives: Sequence[Life],
    folder: Path,
    seed: int,
    scores: dict[str, float],
    widths: Floats,
    credit: str,
    command: str,
) -> Manifest:
    everything = training_examples(lives, seed)
    manifest = Manifest(
        kind="capacity",
        inputs=describe_inputs(FEATURES.items(), everything.features),
        outputs=["log_capacity_correction"],
        calibration={
            "share": list(_SHARES),
            "width": np.round(widths, 4).tolist(),
            "signatures_v": [
                round(reference_tenth_v(life.references[0], 1.0, tenth), 4)
                for life in lives
                for tenth in range(SIGNATURE_POINTS)
            ],
        },
        scores=scores,
        credit=credit,
        command=command,
    )
    write_bundle(folder, manifest, FOREST_FILE, _fit(everything, seed).to_bytes())
    return manifest


def _fit(examples: Examples, seed: int) -> Forest:
    forest = RandomForestRegressor(
        n_estimators=32, min_samples_leaf=5, max_features=0.33, n_jobs=-1, random_state=seed
    )
    return pack_forest(forest.fit(examples.features, np.log(examples.ratio / examples.base)))


def _predict(forest: Forest, examples: Examples) -> Floats:
    return examples.base * np.exp(forest.predict(examples.features))


def _cross_validate(lives: Sequence[Life], seed: int) -> tuple[dict[str, float], Floats]:
    """Scores halfway through a discharge, and the interval's width along it."""
    errors, baseline_errors = [], []
    surprises: dict[float, list[Floats]] = {share: [] for share in _SHARES}
    folds = min(len(lives), _MOST_FOLDS)
    for fold in track(range(folds), "Testing on cells left out"):
        left_out = range(fold, len(lives), folds)
        rest = [life for cell, life in enumerate(lives) if cell not in left_out]
        forest = _fit(training_examples(rest, seed), seed)
        for cell in left_out:
            for share in _SHARES:
                if (test := examples_at(lives[cell], share)) is None:
                    continue
                ratios = _predict(forest, test)
                surprises[share].append(
                    np.abs(np.log(ratios / test.ratio)) / list(map(doubt, ratios))
                )
                if share == 0.5:
                    errors.append(np.abs(ratios / test.ratio - 1))
                    baseline_errors.append(np.abs(1 / test.ratio - 1))

    widths = np.array([_ninth_decile(surprises[share]) for share in _SHARES])
    scores = {
        "halfway_mape_percent": np.concatenate(errors).mean(),
        "halfway_mape_percent_worst_cell": max(each.mean() for each in errors),
        "halfway_mape_percent_of_first_capacity": np.concatenate(baseline_errors).mean(),
    }
    return (
        {name: round(100 * float(value), 2) for name, value in scores.items()},
        np.maximum.accumulate(widths[::-1])[::-1],
    )


def _ninth_decile(by_cell: Sequence[Floats]) -> float:
    """Each cell counts alike, however long its life."""
    weights = np.concatenate([np.full(each.size, 1 / each.size) for each in by_cell])
    return float(np.quantile(np.concatenate(by_cell), 0.9, weights=weights, method="inverted_cdf"))
