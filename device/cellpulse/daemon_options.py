"""The command line of `edge-daemon`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cellpulse.board.options import add_load_options, check_load_options
from cellpulse.command_line import Parser, add_log_options, positive
from cellpulse.service.options import add_service_options, check_service_options, parse_with_file
from cellpulse.store.places import DEFAULT_ID
from cellpulse_firmware import BAUD


def parse_options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = Parser(
        prog="edge-daemon", description="Show a lithium cell's charge and health, live."
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--port", help="a board's serial port, or auto")
    source.add_argument("--demo", action="store_true", help="a simulated cell, for about 15 s")
    source.add_argument("--replay", metavar="LOG", help="a log file, as fast as it can be read")
    add = parser.add_argument
    add("--cell", metavar="PROFILE", help="nmc, nca, lco, lfp, or a file from `cellpulse profile`")
    add("--rated-ah", type=positive, metavar="AH", help="the capacity on the cell's label")
    add_log_options(parser)
    add_load_options(parser)
    stated = parser.add_mutually_exclusive_group()
    stated.add_argument(
        "--load-a",
        type=positive,
        metavar="AMPS",
        help="with no current sensor: what your load draws",
    )
    stated.add_argument("--load-ohm", type=positive, metavar="OHMS", help="or its resistance")
    add(
        "--end-soh",
        type=positive,
        default=0.8,
        metavar="SHARE",
        help="the health at which life ends (0.8)",
    )
    add("--json", action="store_true", help="print one JSON object for each reading")
    add("--every", type=positive, default=1.0, metavar="SECONDS", help="of the cell's time (1)")
    add("--baud", type=positive, default=BAUD, help=f"of --port ({BAUD})")
    add("--console", metavar="DEVICE", help="also send plain lines to this serial port")
    add("--console-baud", type=positive, default=BAUD, metavar="BAUD")
    add("--pulse-model", default="pulse", metavar="BUNDLE", help="in place of the shipped one")
    add("--capacity-model", default="capacity", metavar="BUNDLE", help="likewise")
    add("--life-model", default="life", metavar="BUNDLE", help="likewise")
    add("--runtime", choices=["onnx", "tensorrt", "tflite"], default="onnx", help="of the network")
    add("--model", type=Path, metavar="BUNDLE", help="your own, from `cellpulse train table`")
    add("--new-cell", action="store_true", help="for --model: the first cycle seen is its first")
    add_service_options(parser)
    options = parse_with_file(parser, argv)
    if options.port is None and options.replay is None and not options.demo:
        parser.error("one of --port, --demo and --replay is required")
    options.cell_id = options.cell_id or ("demo" if options.demo else DEFAULT_ID)
    check_service_options(parser, options)
    check_load_options(parser, options)
    if options.demo and options.columns is not None:
        parser.error("--columns describes a port or a log, not --demo")
    if (options.cutoff_v or options.model) and options.cell is None and not options.demo:
        parser.error("--cutoff-v and --model need --cell")
    return options
