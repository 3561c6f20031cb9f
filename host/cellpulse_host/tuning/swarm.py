"""Particle swarm optimisation in the unit cube, with the settings of the nine-model paper."""

from collections.abc import Callable

import numpy as np

from cellpulse.samples import Floats

PARTICLES = 30
_INERTIA, _COGNITIVE, _SOCIAL, _TOP_SPEED = 0.7, 1.5, 1.5, 0.2


def swarm(losses: Callable[[Floats], Floats], start: Floats, steps: int, seed: int) -> Floats:
    """The best place seen. `losses` takes all particles at once, and the first begins at `start`.

    v <- w v + c1 r1 (own best - x) + c2 r2 (swarm's best - x);  x <- x + v
    """
    chance = np.random.default_rng(seed)
    places = np.vstack([start, chance.random((PARTICLES - 1, start.size))])
    speeds = chance.uniform(-_TOP_SPEED, _TOP_SPEED, places.shape)
    best, least = places.copy(), np.full(PARTICLES, np.inf)
    for _ in range(steps):
        better = (found := losses(places)) < least
        best[better], least[better] = places[better], found[better]
        own, shared = chance.random((2, *places.shape))
        pull = _COGNITIVE * own * (best - places) + _SOCIAL * shared * (
            best[least.argmin()] - places
        )
        speeds = (_INERTIA * speeds + pull).clip(-_TOP_SPEED, _TOP_SPEED)
        places = (places + speeds).clip(0, 1)
    result: Floats = best[least.argmin()]
    return result
