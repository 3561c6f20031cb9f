"""`cellpulse train pulse`"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from cellpulse_host.commands.training import add_training_options, whole

if TYPE_CHECKING:
    from cellpulse.inference.bundle import Manifest

_PRESETS = {"general": (65536, 20), "paper": (2048, 600)}  # pulses, epochs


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
    add_training_options(pulse, _pulse)


def _pulse(options: argparse.Namespace) -> "Manifest":
    from cellpulse_host.pulse.training import train_pulse

    pulses, epochs = _PRESETS[options.preset]
    pulses, epochs = options.pulses or pulses, options.epochs or epochs
    return train_pulse(
        options.output, options.preset, pulses, epochs, options.seed, options.command
    )
