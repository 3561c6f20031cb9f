"""One JSON object a line, for programs."""

from collections.abc import Sequence

import msgspec

from cellpulse.estimate.reading import Reading
from cellpulse.outputs.output import print_bytes


class JsonLines:
    def __init__(self) -> None:
        self._encoder = msgspec.json.Encoder()

    def write(self, readings: Sequence[Reading]) -> None:
        print_bytes(self._encoder.encode_lines(readings))

    def close(self) -> None:
        pass
