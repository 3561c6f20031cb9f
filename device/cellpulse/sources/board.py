"""Samples from a board on a serial port."""

import logging
import queue
import threading
import time
from collections.abc import Iterator

from cellpulse.errors import CellpulseError
from cellpulse.ports import only_usb_port, open_port
from cellpulse.samples import Samples
from cellpulse.sources.plain_numbers import NumbersDecoder
from cellpulse.sources.protocol import ProtocolDecoder

_POLL_S = 0.2
_MID_LINE_S = 0.02  # bytes this soon after opening may be the end of a line
_PATIENCE_S = 10.0  # an Uno resets as its port opens, and is silent for up to 3 s
_MOST_WAITING_CHUNKS = 100_000
_log = logging.getLogger(__name__)


class Board:
    """Reads from the moment that it is made, on a thread of its own.

    So no byte is lost, and no arrival time is wrong, while kernels compile or an output stalls.
    """

    def __init__(self, name: str, baud: int, columns: str | None, stop: threading.Event) -> None:
        self._decoder = ProtocolDecoder() if columns is None else NumbersDecoder(columns)
        self._name, self._baud, self._stop = only_usb_port() if name == "auto" else name, baud, stop
        self._port = open_port(self._name, baud, _POLL_S)
        self._opened_s = time.monotonic()
        self._chunks: queue.Queue[tuple[bytes | None, float]] = queue.Queue(_MOST_WAITING_CHUNKS)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        try:
            with self._port as port:
                chunk = port.read(1)
                if time.monotonic() - self._opened_s < _MID_LINE_S:
                    chunk = b"\0" + chunk  # spoils a cut number; a whole frame survives it
                while not self._stop.is_set():
                    self._chunks.put((chunk, time.monotonic() - self._opened_s))
                    chunk = port.read(max(port.in_waiting, 1))
                self._chunks.put((chunk, time.monotonic() - self._opened_s))
        except OSError:
            pass  # unplugged: `blocks` says so, once it has passed on all that came before
        finally:
            self._chunks.put((None, 0.0))

    def blocks(self) -> Iterator[Samples]:
        """Ends when `stop` is set, and raises if the port goes away."""
        decoder, heard_s, heard, quiet = self._decoder, 0.0, False, False
        while True:
            chunk, arrival_s = self._chunks.get()
            if chunk is None:
                break
            heard |= bool(chunk)
            if chunk and len(block := decoder.feed(chunk, arrival_s)):
                heard_s, quiet = arrival_s, False
                yield block
            elif arrival_s - heard_s > _PATIENCE_S and not quiet:
                # A user's sketch may simply print seldom. Anything else is the wrong port.
                if not decoder.accepted and (heard or isinstance(decoder, ProtocolDecoder)):
                    raise CellpulseError(
                        f"In {_PATIENCE_S:.0f} s at {self._baud} baud, {self._name} sent "
                        f"{'bytes, but not' if heard else 'nothing. Expected'} {decoder.expects}; "
                        "set the speed with --baud."
                    )
                _log.warning("No sample from %s for %.0f s; waiting.", self._name, _PATIENCE_S)
                quiet = True
        losses = f"{decoder.rejected} lines were unreadable, and {decoder.lost} samples lost."
        if not self._stop.is_set():
            raise CellpulseError(
                f"{self._name} went away. Check the cable and start again. {losses}"
            )
        if decoder.rejected or decoder.lost:
            _log.warning(losses)
