"""Claiming a cell's files as the daemon starts."""

import argparse
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cellpulse.store.files import CellFiles, Unwritable


def claim_cell(options: argparse.Namespace, stack: ExitStack) -> "CellFiles | Unwritable | None":
    """A board is watched even if the usual folder cannot be written; that error is returned."""
    if options.state is None and options.port is None:
        return None
    from cellpulse.store.files import CellFiles, Unwritable
    from cellpulse.store.places import state_folder

    try:
        return stack.enter_context(closing(CellFiles(state_folder(options.state), options.cell_id)))
    except Unwritable as error:
        if options.state is not None:
            raise
        return error
