"""The options of commands that learn from logs."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from cellpulse.command_line import add_log_options, positive
from cellpulse.errors import CellpulseError


def add_learning_options(parser: argparse.ArgumentParser, logs_help: str) -> None:
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help=logs_help)
    add_log_options(parser)
    parser.add_argument("--full-v", type=positive, metavar="V", help="the charger's voltage limit")
    parser.add_argument("--credit", metavar="TEXT", help="who measured the logs")


def credit(options: argparse.Namespace) -> str:
    return str(options.credit or f"Learned from {', '.join(path.name for path in options.logs)}.")


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    if output.is_dir() or (
        output.exists() and any(p.exists() and output.samefile(p) for p in inputs)
    ):
        raise CellpulseError(f"{output} is a folder or one of the logs. Give -o a new file's name.")
