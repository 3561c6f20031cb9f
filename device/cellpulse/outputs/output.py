"""What the daemon asks of an output."""

from collections.abc import Sequence
from typing import Protocol

from cellpulse.estimate.reading import Reading


class Output(Protocol):
    def write(self, readings: Sequence[Reading]) -> None:
        """Take one or more readings."""

    def close(self) -> None: ...
