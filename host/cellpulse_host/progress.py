"""Progress of long work, on standard error."""

import time
from collections.abc import Collection, Iterable
from typing import TypeVar

import rich.console
import rich.progress

_Item = TypeVar("_Item")


def track(items: Collection[_Item], description: str) -> Iterable[_Item]:
    """A bar on a terminal, and otherwise a line every few seconds."""
    console = rich.console.Console(stderr=True)
    if console.is_terminal:
        yield from rich.progress.track(items, description, console=console, transient=True)
        return
    said_s = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - said_s > 5:
            console.print(f"{description}: {done} of {len(items)}")
            said_s = time.monotonic()
        yield item
