"""`edge-daemon`: one source, one monitor, and the outputs."""

import argparse
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from cellpulse.board.options import add_load_options, check_load_options
from cellpulse.command_line import Parser, add_log_options, positive, run_command
from cellpulse.errors import CellpulseError
from cellpulse_firmware import BAUD

if TYPE_CHECKING:
    from cellpulse.cycles.live import LiveModel
    from cellpulse.estimate.monitor import Monitor
    from cellpulse.estimate.profile import Profile
    from cellpulse.estimate.reading import Reading
    from cellpulse.outputs.output import Output
    from cellpulse.samples import Samples

_log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="edge-daemon", description="Show a lithium cell's charge and health, live."
    )
    source = parser.add_mutually_exclusive_group(required=True)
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
    options = parser.parse_args(argv)
    check_load_options(parser, options)
    if options.demo and options.columns is not None:
        parser.error("--columns describes a port or a log, not --demo")
    if (options.cutoff_v or options.model) and options.cell is None and not options.demo:
        parser.error("--cutoff-v and --model need --cell")
    # Nothing here gains from BLAS threads, and they spin while the daemon waits.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # until the imports are done, which it would slow by a fifth
    return run_command("edge-daemon", lambda: _monitor(options))


def _monitor(options: argparse.Namespace) -> None:
    # Imports wait until here, and the port opens before the slow ones, so that it misses nothing.
    with ExitStack() as stack:
        profile, blocks = _source(options, stack)
        outputs = [stack.enter_context(closing(output)) for output in _outputs(options, profile)]

        from cellpulse.estimate.monitor import Monitor
        from cellpulse.jit import FIRST_RUN

        monitor = Monitor(
            profile,
            options.every,
            starts_full=options.starts_full,
            simulated=options.demo,
            load_a=options.load_a,
            load_ohm=options.load_ohm,
            end_soh=options.end_soh,
            pulse_model=options.pulse_model,
            capacity_model=options.capacity_model,
            life_model=options.life_model,
            runtime=options.runtime,
        )
        own = None
        if options.model and profile:
            from cellpulse.cycles.live import LiveModel

            own = LiveModel(options.model, profile, options.starts_full, options.new_cell)
        gc.freeze()
        gc.enable()
        if FIRST_RUN and sys.stderr.isatty():
            _log.info("The first start compiles the kernels, which takes a little while.")
        for readings in _readings(monitor, blocks, own):
            for output in outputs if readings else ():
                output.write(readings)


def _readings(
    monitor: "Monitor", blocks: Iterable["Samples"], own: "LiveModel | None"
) -> Iterator[list["Reading"]]:
    from cellpulse.board.source import BoardSource

    board = blocks if isinstance(blocks, BoardSource) else None

    def annotate(block: "Samples | None", readings: list["Reading"]) -> list["Reading"]:
        readings = board.annotate(readings) if board else readings
        return own.annotate(block, readings) if own else readings

    try:
        for block in blocks:
            if board:
                monitor.set_accuracy(board.accuracy)
            yield annotate(block, monitor.feed(block))
    except CellpulseError:
        yield annotate(None, monitor.finish())  # after a pulled cable, what was counted still holds
        raise
    yield annotate(None, monitor.finish())


def _source(
    options: argparse.Namespace, stack: ExitStack
) -> tuple["Profile | None", Iterable["Samples"]]:
    from cellpulse.estimate.profile import load_profile

    cell, rated_ah = options.cell, options.rated_ah
    if options.demo and cell is None:
        cell, rated_ah = "lco", rated_ah or 1.1
    profile = None if cell is None else load_profile(cell, rated_ah, options.cutoff_v)
    if options.replay is not None:
        from cellpulse.sources.replay import replay_blocks

        return profile, replay_blocks(options.replay, options.columns, needs_current=False)
    stop = _stop_on_signal()
    if options.demo and profile is not None:
        from cellpulse.sources.virtual_cell import demo_blocks, new_cell

        profile = new_cell(profile)
        return profile, demo_blocks(profile, stop)
    from cellpulse.board.source import BoardSource
    from cellpulse.sources.plain_numbers import NumbersDecoder

    numbers = None if options.columns is None else NumbersDecoder(options.columns)
    board = BoardSource(options, numbers, profile.cutoff_v if profile else None, stop)
    stack.callback(board.close)
    if board.raised_cutoff_v is not None:
        profile = load_profile(cell, rated_ah, board.raised_cutoff_v)
    return profile, board


def _stop_on_signal() -> threading.Event:
    """The first Ctrl-C or SIGTERM ends the run with a last reading, and a second one at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


def _outputs(options: argparse.Namespace, profile: "Profile | None") -> Iterable["Output"]:
    from cellpulse.outputs.json_lines import JsonLines
    from cellpulse.outputs.plain import PlainLines, SerialConsole

    if options.console is not None:
        yield SerialConsole(options.console, int(options.console_baud))
    terminal = os.environ.get("TERM", "dumb")
    if options.json:
        yield JsonLines()
    elif sys.stdout.isatty() and not terminal.startswith(("dumb", "unknown", "vt")):
        from cellpulse.outputs.panel import Panel

        source = "SIMULATED CELL" if options.demo else options.port or Path(options.replay).name
        title = " · ".join(["cellpulse", source, *([profile.name] if profile else [])])
        yield Panel(title, options.every if options.port else None)
    else:
        yield PlainLines()
