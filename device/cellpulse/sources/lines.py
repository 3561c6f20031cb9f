"""Whole lines out of the arbitrary pieces in which a port delivers them."""

_LONGEST_LINE = 256


class LineBuffer:
    def __init__(self) -> None:
        self._tail = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """An overlong line keeps only its end, behind a NUL that no parser takes for a number."""
        *lines, tail = (self._tail + chunk).split(b"\n")
        self._tail = _bounded(tail)  # endless noise cannot grow the buffer
        return [_bounded(line) for line in lines]


def _bounded(line: bytes) -> bytes:
    return line if len(line) <= _LONGEST_LINE else b"\0" + line[-_LONGEST_LINE:]
