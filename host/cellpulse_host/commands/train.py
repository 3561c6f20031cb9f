"""`cellpulse train pulse` and `cellpulse train capacity`"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cellpulse.errors import CellpulseError
from cellpulse_host.commands.logs import add_learning_options, credit

if TYPE_CHECKING:
    from cellpulse.inference.bundle import Manifest

_PRESETS = {"general": (65536, 20), "paper": (2048, 600)}  # pulses, epochs


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    models = add_parser("train", help="train a model").add_subparsers(
        required=True, metavar="MODEL"
    )
    pulse = models.add_parser("pulse", help="the CNN-GRU, on simulated pulses")
    pulse.add_argument(
        "--preset",
        choices=_PRESETS,
        default="general",
        help="any cell and sampling (the default), or only the paper's cell and pulse",
    )
    pulse.add_argument("--pulses", type=partial(_whole, 16, 2**20), help="how many to simulate")
    pulse.add_argument("--epochs", type=partial(_whole, 1, 10**6))
    capacity = models.add_parser("capacity", help="the forest, on logs of ageing cells")
    add_learning_options(capacity, "one cell's life each")
    for parser, train in ((pulse, _pulse), (capacity, _capacity)):
        parser.add_argument("--seed", type=partial(_whole, 0, 2**32 - 1), default=0)
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="BUNDLE")
        parser.set_defaults(run=partial(_run, train))


def _whole(least: int, most: int, text: str) -> int:
    if not (text.isdecimal() and least <= int(text) <= most):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
    return int(text)


def _run(train: Callable[[argparse.Namespace], "Manifest"], options: argparse.Namespace) -> None:
    nearest = next(path for path in (options.output, *options.output.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()  # find out now, not after the training
    except OSError as error:
        raise CellpulseError(
            f"Cannot make a bundle in {nearest}: {error.strerror}. Give -o another folder."
        ) from None
    try:
        manifest = train(options)
    except ModuleNotFoundError as error:
        raise CellpulseError(
            f"Training needs {error.name}. In the project's folder, run: pip install '.[host]'"
        ) from None
    scores = ", ".join(f"{name} {value:g}" for name, value in manifest.scores.items())
    print(f"Wrote {options.output}. On unseen data: {scores or 'no score, which takes two cells'}.")


def _pulse(options: argparse.Namespace) -> "Manifest":
    from cellpulse_host.pulse.training import train_pulse

    pulses, epochs = _PRESETS[options.preset]
    pulses, epochs = options.pulses or pulses, options.epochs or epochs
    return train_pulse(
        options.output, options.preset, pulses, epochs, options.seed, options.command
    )


def _capacity(options: argparse.Namespace) -> "Manifest":
    from cellpulse.sources.log_file import read_log
    from cellpulse_host.ageing.examples import life_of
    from cellpulse_host.ageing.training import train_capacity
    from cellpulse_host.profiling.limits import Stated
    from cellpulse_host.progress import track

    if len({path.resolve() for path in options.logs}) < len(options.logs):
        raise CellpulseError("A log is given twice, which would flatter the scores. Give it once.")
    stated, lives = Stated(options.full_v, options.cutoff_v, options.starts_full), []
    for path in track(options.logs, "Reading logs"):
        log = read_log(path, options.columns)
        try:
            lives.append(life_of(log, stated))
        except CellpulseError as error:
            raise CellpulseError(f"Cannot learn from {path}. {error}") from None
    return train_capacity(lives, options.output, options.seed, credit(options), options.command)
