"""`cellpulse grade`"""

import argparse
import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cellpulse.command_line import positive
from cellpulse.errors import CellpulseError
from cellpulse_host.commands.logs import add_cell_options, cell_of, stem
from cellpulse_host.commands.training import whole

if TYPE_CHECKING:
    from cellpulse_host.grading.grades import Grader

_USAGE = """cellpulse grade [--port PORT] --cell PROFILE --rated-ah AH [--test TEST] [--id ID]...
       cellpulse grade LOG... --rated-ah AH
       cellpulse grade --voltage V --id ID --cell PROFILE
       cellpulse grade match --layout 4s3p"""
_METER_ERROR_V = 0.01  # one that shows two decimals
_BENCH_ONLY = ("port", "test", "count", "again", "max_c_rate")


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("grade", help="test used cells, and match them for a pack", usage=_USAGE)
    add = parser.add_argument
    add("logs", nargs="*", type=Path, metavar="LOG", help="one for each cell; or the word match")
    add("--ledger", type=Path, default=Path("ledger.csv"), metavar="CSV", help="(ledger.csv)")
    add("--id", action="append", default=[], help="repeat it for each cell, in order")
    add("--type", metavar="NAME", help="the make of cell (its chemistry and rating)")
    add_cell_options(parser)
    add = parser.add_argument_group("on the board").add_argument
    add("--port", help="the board's serial port (auto)")
    add("--test", choices=["quick", "full", "voltage"], help="(quick)")
    add("--count", type=partial(whole, 1, 10**6), metavar="N", help="end after so many cells")
    add("--again", action="store_true", help="also test cells that have had this test")
    add("--max-c-rate", type=positive, metavar="C", help="the most that the cells may give (2)")
    add = parser.add_argument_group("by hand").add_argument
    add("--voltage", type=positive, metavar="V", help="a meter's reading, for self-discharge")
    add = parser.add_argument_group("match").add_argument
    add("--layout", help="such as 4s3p: four groups in series, each of three cells")
    add("--estimates", action="store_true", help="also take cells that had only the quick test")
    parser.set_defaults(run=partial(_run, parser))


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    from cellpulse_host.grading.grades import Grader
    from cellpulse_host.grading.ledger import Ledger, check_name

    matching = options.logs == [Path("match")]
    on_bench = any(getattr(options, name) for name in _BENCH_ONLY)
    if matching != bool(options.layout) or (options.estimates and not matching):
        parser.error("write it as: grade match --layout 4s3p")
    if bool(options.logs) + bool(options.voltage) + on_bench > 1:
        parser.error("give logs, match, --voltage or the board's options, but only one of those")
    if matching:
        return _match(options)
    if not options.logs and options.cell is None:
        parser.error("--cell is needed: nmc, nca, lco, lfp, or a profile's file")
    options.id = list(map(check_name, options.id))
    if len(set(options.id)) < len(options.id):
        parser.error("an --id is given twice")
    _, profile, rated_ah = cell_of(options)
    cell_type = None if options.type is None else check_name(options.type)
    grader = Grader(Ledger(options.ledger), profile, rated_ah, cell_type)
    (_from_logs if options.logs else _by_meter if options.voltage else _on_bench)(options, grader)


def _match(options: argparse.Namespace) -> None:
    from cellpulse_host.grading.ledger import Ledger
    from cellpulse_host.grading.match import describe, match

    if not options.ledger.exists():
        raise CellpulseError(f"There is no {options.ledger}. Grade some cells, or give --ledger.")
    groups = match(Ledger(options.ledger), options.layout, options.type, options.estimates)
    print(*describe(groups), sep="\n")


def _from_logs(options: argparse.Namespace, grader: "Grader") -> None:
    from cellpulse_host.grading.from_logs import observe_log
    from cellpulse_host.grading.grades import summary
    from cellpulse_host.grading.ledger import check_name

    ids = options.id or [check_name(stem(path)) for path in options.logs]
    if not len(set(ids)) == len(ids) == len(options.logs):
        raise CellpulseError("Each log needs a name of its own. Rename them, or give each an --id.")
    failures, cell = 0, cell_of(options)
    for path, cell_id in zip(options.logs, ids, strict=True):
        try:
            seen = observe_log(path, cell_id, options.columns, *cell)
        except CellpulseError as error:
            if len(ids) == 1:
                raise
            logging.getLogger("cellpulse").warning("%s: %s", cell_id, error)
            failures += 1
        else:
            print(summary(grader.enter(seen)), flush=True)
    if failures:
        raise CellpulseError(f"{failures} of {len(ids)} logs were not graded; see above.")


def _by_meter(options: argparse.Namespace, grader: "Grader") -> None:
    from cellpulse.samples import HIGHEST_CELL_V
    from cellpulse_host.grading.grades import summary
    from cellpulse_host.grading.ledger import Record

    if len(options.id) != 1 or not grader.ledger.of(options.id[0]):
        raise CellpulseError(f"--voltage needs the --id of one cell that is in {options.ledger}.")
    if options.voltage > HIGHEST_CELL_V:
        raise CellpulseError(f"No cell reads {options.voltage:g} V. Give volts, such as 4.152.")
    seen = Record(id=options.id[0], test="meter", voltage_v=options.voltage)
    print(summary(grader.enter(seen, _METER_ERROR_V)))


def _on_bench(options: argparse.Namespace, grader: "Grader") -> None:
    from cellpulse.board.link import Link
    from cellpulse_host.grading.bench import Bench, Plan

    test: Any = options.test or "quick"
    if grader.profile is None or (grader.rated_ah is None and test != "voltage"):
        raise CellpulseError("A test needs --rated-ah, the capacity on the cells' label.")
    plan = Plan(
        test,
        options.id,
        _ask_id if sys.stdin and sys.stdin.isatty() else None,
        options.count,
        options.again,
        options.max_c_rate or 2.0,
        bool(options.cutoff_v),
    )
    grader.ledger.add(lambda: None)  # find out now that it cannot be written, not after a test
    with Link(options.port or "auto") as link:
        Bench(link, grader, grader.profile, plan, partial(print, flush=True)).run()


def _ask_id(suggestion: str) -> str:
    from cellpulse_host.grading.ledger import check_name

    while True:
        try:
            typed = input(f"Its ID, or Enter for {suggestion}: ").strip()
            return typed and check_name(typed)
        except EOFError:
            raise KeyboardInterrupt from None
        except CellpulseError as error:
            print(error)
