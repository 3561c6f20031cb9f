"""What the daemon asks of an output."""

import os
import sys
from collections.abc import Sequence
from typing import Protocol

from cellpulse.estimate.reading import Reading


def print_bytes(text: bytes) -> None:
    """Past Python's buffer, whose lock a thread stalled on a full pipe would hold at the exit."""
    rest = memoryview(text)
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


class Output(Protocol):
    def write(self, readings: Sequence[Reading]) -> None:
        """Take one or more readings."""

    def close(self) -> None: ...
