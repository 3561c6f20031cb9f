"""Tuning by swarm or Optuna. Both are seeded, so with a journal of losses a search resumes."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellpulse.samples import Floats
from cellpulse_host.tuning.swarm import PARTICLES, swarm

_OPTUNA_BATCH = 6  # fixed, so that the result does not depend on how many workers there are

Settings = dict[str, float]
Losses = Callable[[list[Settings]], Iterable[float]]


class Range(NamedTuple):
    """Searched evenly in its logarithm. With whole ends, it takes whole numbers."""

    low: float
    usual: float
    high: float

    def value(self, share: float) -> float:
        value = self.low * (self.high / self.low) ** share
        return round(value) if isinstance(self.high, int) else float(f"{value:.4g}")

    @property
    def usual_share(self) -> float:
        return math.log(self.usual / self.low) / math.log(self.high / self.low)


def search(
    space: dict[str, Range], losses: Losses, method: str, trials: int, seed: int, journal: Path
) -> Settings:
    """The best settings found. The usual ones are tried first."""
    known = dict(_read(journal))

    def settings_at(place: Floats) -> Settings:
        return {name: r.value(share) for (name, r), share in zip(space.items(), place, strict=True)}

    def losses_at(places: Floats) -> Floats:
        keys = [json.dumps(settings_at(place)) for place in places]
        new = [key for key in dict.fromkeys(keys) if key not in known]
        for key, loss in zip(new, losses([json.loads(key) for key in new]), strict=True):
            known[key] = loss
            journal.parent.mkdir(parents=True, exist_ok=True)
            with journal.open("a") as file:
                file.write("\n" + json.dumps([key, loss]))
        return np.array([known[key] for key in keys])

    start = np.array([each.usual_share for each in space.values()])
    if method == "pso":
        return settings_at(swarm(losses_at, start, math.ceil(trials / PARTICLES), seed))
    return settings_at(_optuna(losses_at, start, trials, seed))


def _read(journal: Path) -> Iterator[tuple[str, float]]:
    for line in journal.read_text(errors="replace").splitlines() if journal.exists() else ():
        with suppress(ValueError, TypeError):  # a line that an interruption cut short
            key, loss = json.loads(line)
            yield key, float(loss)


def _optuna(losses: Callable[[Floats], Floats], start: Floats, trials: int, seed: int) -> Floats:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    names = [str(k) for k in range(start.size)]
    study.enqueue_trial(dict(zip(names, start.tolist(), strict=True)))
    for done in range(0, trials, _OPTUNA_BATCH):
        batch = [study.ask() for _ in range(min(_OPTUNA_BATCH, trials - done))]
        places = np.array([[trial.suggest_float(name, 0, 1) for name in names] for trial in batch])
        for trial, loss in zip(batch, losses(places), strict=True):
            study.tell(trial, loss)
    return np.array([study.best_params[name] for name in names])
