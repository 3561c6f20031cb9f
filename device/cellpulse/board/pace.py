"""How long to let frames gather in a port. Waking for each costs more than all the estimators."""

import math

_LONGEST_S = 0.2
_MOST_BYTES = 1500  # a port's own buffer holds 4,096
_REVIEW_S = 0.5


class Pace:
    def __init__(self) -> None:
        self._since_s = self._board_s = math.nan
        self._bytes, self._wait_s = 0, 0.0

    def wait_s(self, now_s: float, board_s: float, count: int) -> float:
        """After `count` bytes. No time at all while samples come faster than they were taken."""
        self._bytes += count
        passed_s = now_s - self._since_s
        if not passed_s < _REVIEW_S:
            on_time = board_s - self._board_s < 1.5 * passed_s
            self._wait_s = min(_LONGEST_S, _MOST_BYTES * passed_s / self._bytes) if on_time else 0.0
            self._since_s, self._board_s, self._bytes = now_s, board_s, 0
        return self._wait_s if count < 2 * _MOST_BYTES else 0.0
