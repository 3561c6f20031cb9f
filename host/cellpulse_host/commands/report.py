"""`cellpulse report`"""

import argparse
from collections.abc import Callable
from pathlib import Path

from cellpulse_host.commands.logs import add_cell_options, cell_of, check_output, stem


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("report", help="write one HTML page on the cell in a log")
    parser.add_argument("log", type=Path, metavar="LOG")
    add_cell_options(parser)
    parser.add_argument("--id", help="the cell's name on the page (the log's)")
    parser.add_argument("-o", "--output", type=Path, metavar="PAGE", help="(NAME.report.html)")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from cellpulse.sources.tables.table import missing_extra
    from cellpulse.stored import write_whole

    try:
        from cellpulse_host.reports.page import render
    except ModuleNotFoundError:
        raise missing_extra("A report", "analysis") from None
    from cellpulse_host.reports.sources import findings_of

    output = options.output or Path(f"{stem(options.log)}.report.html")
    check_output(output, [options.log])
    name = options.id or stem(options.log)
    verdict, page = render(findings_of(options.log, name, options.columns, *cell_of(options)))
    write_whole(output, page.encode(errors="replace"))
    print(f"{verdict}\nWrote {output}.")
