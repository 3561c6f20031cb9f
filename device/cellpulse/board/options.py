"""The daemon's options that switch the load."""

import argparse

from cellpulse.command_line import positive

_SHORTEST_PULSE_S, _LONGEST_PULSE_S = 0.5, 60.0


def add_load_options(parser: argparse.ArgumentParser) -> None:
    load = parser.add_mutually_exclusive_group()
    load.add_argument(
        "--pulse-every", type=positive, metavar="SECONDS", help="pulse the board's load this often"
    )
    load.add_argument("--test", choices=["capacity"], help="discharge to the cut-off, then end")
    parser.add_argument(
        "--pulse-s", type=positive, default=10.0, metavar="SECONDS", help="a pulse's length (10)"
    )


def check_load_options(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if (options.pulse_every or options.test) and (options.port is None or options.columns):
        parser.error("--pulse-every and --test need --port, with the cellpulse sketch on the board")
    if not _SHORTEST_PULSE_S <= options.pulse_s <= _LONGEST_PULSE_S:
        parser.error(f"--pulse-s must be from {_SHORTEST_PULSE_S:g} to {_LONGEST_PULSE_S:g}")
    if options.pulse_every and options.pulse_every < (least_s := max(2 * options.pulse_s, 10)):
        parser.error(f"--pulse-every must be at least {least_s:g}, so that the cell can rest")
