"""Where a cell's files are. Light enough for an option parser to import."""

import argparse
import os
from pathlib import Path
from urllib.parse import quote, unquote

DEFAULT_ID = "cell"
_LONGEST_NAME = 200  # of a file, less its endings
_ENDING = ".sqlite"


def cell_id(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(file_stem(text)) <= _LONGEST_NAME):
        raise argparse.ArgumentTypeError("give a short name of printable characters")
    return text


def add_store_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, metavar="DIR", help="where cells are kept (~/.local/state/cellpulse)")
    add("--cell-id", type=cell_id, metavar="NAME", help=f"which of them this is ({DEFAULT_ID})")


def state_folder(chosen: Path | None) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(os.path.expanduser(chosen)) if chosen else Path(home, "cellpulse")


def file_stem(name: str) -> str:
    return quote(name, safe="")


def database_path(folder: Path, name: str) -> Path:
    return folder / f"{file_stem(name)}{_ENDING}"


def stored_cells(folder: Path) -> list[str]:
    return sorted(unquote(path.stem) for path in folder.glob(f"*{_ENDING}"))
