"""`cellpulse train pulse`"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cellpulse.errors import CellpulseError
from cellpulse_host.commands.training import add_training_options, whole

if TYPE_CHECKING:
    from cellpulse.inference.bundle import Manifest

# Pulses, epochs, batch, whitening.
_PRESETS = {"general": (131072, 12, 256, 0.0), "paper": (2048, 400, 128, 0.003)}


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    pulse = add_parser("pulse", help="the CNN-GRU, on simulated pulses")
    pulse.add_argument(
        "--preset",
        choices=_PRESETS,
        default="general",
        help="any cell and sampling (the default), or only the paper's cell and pulse",
    )
    pulse.add_argument("--pulses", type=partial(whole, 16, 2**20), help="how many to simulate")
    pulse.add_argument("--epochs", type=partial(whole, 1, 10**6))
    pulse.add_argument(
        "--trials", type=partial(whole, 0, 10**4), default=0, help="tune first, with Optuna"
    )
    paper = pulse.add_argument_group("the paper's networks, in place of ours")
    paper.add_argument("--network", choices=("lstm", "gru", "cnn", "cnn-lstm", "cnn-gru"))
    paper.add_argument("--plain", action="store_true", help="without the Huber loss, SWA and EMA")
    paper.add_argument("--full-size", action="store_true", help="as in its Table 2, not an eighth")
    add_training_options(pulse, _pulse)


def _pulse(options: argparse.Namespace) -> "Manifest":
    if (options.plain or options.full_size) and not options.network:
        raise CellpulseError("--plain and --full-size are for the paper's networks. Add --network.")
    from cellpulse_host.pulse.designs import Design, our_design, paper_design, plain
    from cellpulse_host.pulse.training import train_pulse

    pulses, epochs, batch, whitening = _PRESETS[options.preset]
    architecture, recipe = our_design(epochs, batch, whitening)
    if options.network:
        architecture, recipe = paper_design(options.network, options.full_size)
    recipe = replace(recipe, epochs=options.epochs or recipe.epochs)
    return train_pulse(
        options.output,
        options.preset,
        options.pulses or pulses,
        Design(architecture, plain(recipe) if options.plain else recipe),
        options.trials,
        options.seed,
        options.command,
    )
