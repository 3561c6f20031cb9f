"""A table of made-up cells whose health is a known function of two noisy measurements."""

import numpy as np
import pandas as pd

from cellpulse_host.cli import main

NOISE = 0.002


def cells(count=8, cycles=30, seed=0):
    chance = np.random.default_rng(seed)
    cycle = np.tile(np.arange(1, cycles + 1), count)
    wear = cycle / cycles * np.repeat(chance.uniform(0.1, 0.3, count), cycles)
    ohm = 0.05 + 0.02 * chance.random(cycle.size)
    return pd.DataFrame(
        {
            "cell": np.repeat([f"c{seed}-{k}" for k in range(count)], cycles),
            "cycle": cycle,
            "charge_s": (3000 * (1 - wear)).round(2),
            "ohm": ohm.round(6),
            "soh": (1 - wear - 2 * (ohm - 0.06) + chance.normal(0, NOISE, cycle.size)).round(5),
        }
    )


def train(folder, frame, *options):
    """The exit status. The bundle is `folder / "bundle"`."""
    if isinstance(frame, str):
        (folder / "train.csv").write_text(frame)
    else:
        frame.to_csv(folder / "train.csv", index=False)
    words = ["--target", "soh", "--group", "cell", "--jobs", "1", "-o", folder / "bundle", *options]
    return main(list(map(str, ["train", "table", folder / "train.csv", *words])))


def predict(folder, frame, bundle=None):
    frame.to_csv(folder / "new.csv", index=False)
    words = ["predict", bundle or folder / "bundle", folder / "new.csv", "-o", folder / "out.csv"]
    return pd.read_csv(folder / "out.csv") if main(list(map(str, words))) == 0 else None
