"""Raw samples in Battery Data Format, for `--record`."""

import io
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from cellpulse.errors import CellpulseError
from cellpulse.samples import UNRELIABLE, Samples
from cellpulse.sources.bdf import write_columns

_RESERVE_BYTES = 100_000_000  # left free, so that the cell's state can still be saved
_WRITE_EVERY_S = 5.0
_MOST_WAITING = 10_000


class Recording:
    """A file for each run, and never over another. It holds whole rows, or none of a batch."""

    def __init__(self, folder: Path, stem: str) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            paths = (folder / f"{stem}.{number:04}.bdf.csv" for number in count(1))
            self.path = next(path for path in paths if not path.exists())
            self._file = self.path.open("xb", buffering=0)
        except OSError as error:
            raise CellpulseError(
                f"Cannot record in {folder}: {error.strerror}. Give --record another folder."
            ) from None
        self.failure: str | None = None
        self._waiting: list[Samples] = []
        self._count, self._size, self._written_s = 0, 0, time.monotonic()

    def add(self, block: Samples) -> None:
        if len(block):
            self._waiting.append(block)
            self._count += len(block)
        if self._count >= _MOST_WAITING or time.monotonic() - self._written_s >= _WRITE_EVERY_S:
            self._write()

    def close(self) -> None:
        self._write()
        self._file.close()
        if not self._size:
            self.path.unlink(missing_ok=True)

    def _write(self) -> None:
        blocks, self._waiting, self._count, self._written_s = self._waiting, [], 0, time.monotonic()
        if not blocks:
            return
        samples, text = Samples.join(blocks), io.BytesIO()
        samples = samples[samples.flags & UNRELIABLE == 0]
        labels = ("Test Time / s", "Voltage / V", "Current / A", "Surface Temperature / degC")
        columns = dict(zip(labels, (samples.time_s.round(6), *samples.arrays[1:4]), strict=True))
        write_columns(columns, text, header=not self._size)
        try:
            if shutil.disk_usage(self.path.parent).free < _RESERVE_BYTES:
                raise OSError("the disk is nearly full")
            if self._file.write(text.getbuffer()) != text.tell():
                raise OSError("the disk is full")
            self._size, self.failure = self._size + text.tell(), None
        except OSError as error:
            self.failure = str(error)
            with suppress(OSError):
                self._file.truncate(self._file.seek(self._size))
