"""Tuning an architecture and its recipe with Optuna, on validation examples alone."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import optuna

from cellpulse_host.networks.architecture import ACTIVATIONS, Architecture
from cellpulse_host.networks.loop import Diverged, Examples, Recipe, train

_TRIAL_SHARE = 0.1  # of the recipe's epochs
_RANDOM_TRIALS = 4  # before the sampler learns from results
_log = logging.getLogger("cellpulse.training")


def tune(
    design: Architecture,
    recipe: Recipe,
    training: Examples,
    validation: Examples,
    trials: int,
    seed: int = 0,
    folder: Path | None = None,
) -> tuple[Architecture, Recipe]:
    """The best of `trials` short runs, the first of which has the settings given.

    The sampler is seeded and each run is kept in `folder`, so the same call resumes a search.
    """
    if not trials:
        return design, recipe
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler)
    given = {name: getattr(recipe, name) for name in ("learning_rate", "weight_decay", "batch")}
    given |= {"width": 1.0, "activation": design.activation, "dropout": design.dropout}
    given |= {f"kernel_{layer}": size for layer, size in enumerate(design.kernels)}
    study.enqueue_trial(given | {"huber_weight": recipe.huber_weight})
    tried = []
    for number in range(trials):
        trial = study.ask()
        tried.append(_suggest(trial, design, recipe))
        short = replace(tried[-1][1], epochs=math.ceil(_TRIAL_SHARE * recipe.epochs))
        try:
            loss = train(tried[-1][0], short, training, validation, seed, folder).validation_loss
        except Diverged:
            loss = math.inf
        study.tell(trial, math.log(loss))
        _log.info("trial %d of %d: validation loss %.3g", number + 1, trials, loss)
    return tried[study.best_trial.number]


def _suggest(
    trial: optuna.Trial, design: Architecture, recipe: Recipe
) -> tuple[Architecture, Recipe]:
    design = replace(
        design.widened(trial.suggest_float("width", 0.5, 2.0, log=True)),
        kernels=tuple(trial.suggest_int(f"kernel_{k}", 3, 7) for k in range(len(design.kernels))),
        activation=trial.suggest_categorical("activation", list(ACTIVATIONS)),
        dropout=trial.suggest_categorical("dropout", [0.0, 0.1, 0.2, 0.3]),
    )
    return design, replace(
        recipe,
        learning_rate=trial.suggest_float("learning_rate", 1e-4, 2e-2, log=True),
        weight_decay=trial.suggest_float("weight_decay", 1e-6, 1e-2, log=True),
        batch=trial.suggest_int("batch", recipe.batch, 8 * recipe.batch, log=True),
        huber_weight=recipe.huber_weight and trial.suggest_float("huber_weight", 0.1, 1.0),
    )
