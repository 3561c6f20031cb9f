"""What both commands share: options, and ending in one clear line."""

import argparse
import logging
import math
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from cellpulse.errors import CellpulseError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {' '.join(message.split())}. See {self.prog} --help.\n")


def positive(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0, such as 2.5")
    return value


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        metavar="NAMES",
        help="the columns in order, as in time_ms,voltage_v,skip,current_ma; or some by their "
        "headers, as in time=time_ms,current=discharge_a; for rows with no time, add every=SECONDS",
    )


def add_log_options(parser: argparse.ArgumentParser) -> None:
    add_columns_option(parser)
    parser.add_argument(
        "--cutoff-v", type=positive, metavar="V", help="the voltage at which the cell is empty"
    )
    parser.add_argument(
        "--starts-full", action="store_true", help="the cell is full at the first sample"
    )


def run_command(name: str, command: Callable[[], None]) -> int:
    """The exit status. Bad input, Ctrl-C and a closed pipe end without a traceback."""
    logging.basicConfig(format=f"{name}: %(message)s")
    logging.getLogger("cellpulse").setLevel(logging.INFO)
    try:
        command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 0
    except (CellpulseError, OSError) as error:
        line = "".join(each if each.isprintable() else " " for each in str(error))
        print(f"{name}: {line}", file=sys.stderr)
        return 1
    return 0
