"""One JSON object a line, for programs."""

import sys
from collections.abc import Sequence

import msgspec

from cellpulse.estimate.reading import Reading


class JsonLines:
    def __init__(self) -> None:
        self._encoder = msgspec.json.Encoder()

    def write(self, readings: Sequence[Reading]) -> None:
        sys.stdout.buffer.write(self._encoder.encode_lines(readings))
        sys.stdout.buffer.flush()

    def close(self) -> None:
        pass
