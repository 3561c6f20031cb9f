"""`cellpulse train capacity`"""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from cellpulse.errors import CellpulseError
from cellpulse_host.commands.logs import add_learning_options, credit
from cellpulse_host.commands.training import add_training_options

if TYPE_CHECKING:
    from cellpulse.inference.bundle import Manifest


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    capacity = add_parser("capacity", help="the forest, on logs of ageing cells")
    add_learning_options(capacity, "one cell's life each")
    add_training_options(capacity, _capacity)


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
