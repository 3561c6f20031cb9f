"""An output on a thread of its own, so that a slow reader costs readings and never samples."""

import logging
import threading
from collections import deque
from collections.abc import Sequence

from cellpulse.estimate.reading import Reading
from cellpulse.outputs.output import Output

_MOST_WAITING = 10_000
_BATCH = 50
_PATIENCE_S = 2.0  # at the end, with a reader that takes nothing
_log = logging.getLogger(__name__)


class Background:
    def __init__(self, output: Output, needed: bool) -> None:
        """If it is `needed`, its failure ends the daemon."""
        self._output, self._needed = output, needed
        self._waiting: deque[Reading] = deque(maxlen=_MOST_WAITING)
        self._news = threading.Condition()
        self._closing = self._dropping = False
        self._error: OSError | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def write(self, readings: Sequence[Reading]) -> None:
        if self._error is not None:
            if self._needed:
                raise self._error
            return
        with self._news:
            full = len(self._waiting) + len(readings) > _MOST_WAITING
            warn, self._dropping = (
                full and not self._dropping,
                full or (self._dropping and bool(self._waiting)),
            )
            self._waiting.extend(readings)
            self._news.notify()
        if warn:
            _log.warning("The output is not being read, so its oldest readings are dropped.")

    def close(self) -> None:
        with self._news:
            self._closing = True
            self._news.notify()
        left = -1
        while self._thread.is_alive() and left != len(self._waiting):
            left = len(self._waiting)
            self._thread.join(_PATIENCE_S)

    def _run(self) -> None:
        try:
            while batch := self._next_batch():
                self._output.write(batch)
        except OSError as error:
            self._error = error
            if not self._needed:
                _log.warning("Going on without standard output: %s.", error.strerror)
        finally:
            self._output.close()

    def _next_batch(self) -> list[Reading]:
        with self._news:
            self._news.wait_for(lambda: self._waiting or self._closing)
            return [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
