"""A log is known by its samples, so a second replay adds only what the log has gained."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from cellpulse.samples import Floats, Samples
from cellpulse.store.rows import LogRow


def _table(block: Samples) -> Floats:
    """Row by row, so that the digest does not depend on where blocks are cut."""
    table = np.stack(block.arrays[:4], axis=1)
    return np.where(np.isnan(table), np.nan, table + 0.0).astype("<f8", copy=False)


class LogPlace:
    def __init__(self, known: Iterable[LogRow]) -> None:
        self._known = list(known)
        self.number, self.count = len(self._known), 0
        self._first, self._hash = b"", hashlib.sha256()

    @property
    def row(self) -> LogRow:
        return LogRow(self.number, self._first, self.count, self._hash.digest())

    def advance(self, block: Samples) -> None:
        self._hash.update(_table(block).data)
        self.count += len(block)

    def unseen(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """The rows after the longest stored log that this one begins with."""
        rest: Iterator[Samples] = filter(len, blocks)
        if (first := next(rest, None)) is None:
            return
        self._first, rest = hashlib.sha256(_table(first[:1]).data).digest(), chain([first], rest)
        alike = sorted((k for k in self._known if k.first == self._first), key=lambda k: -k.rows)
        digest, count, held = hashlib.sha256(), 0, 0
        # Whether it is the same log shows only at the last stored row, and a pipe is read once.
        with tempfile.TemporaryFile() if alike else open("/dev/null", "rb") as spool:
            while alike and (block := next(rest, None)) is not None:
                table, done = _table(block), 0
                np.save(spool, table)
                while alike and (stop := alike[-1].rows - count) <= len(table):
                    digest.update(table[done:stop].data)
                    log, done = alike.pop(), stop
                    if log.digest == digest.digest():
                        self.number, self.count, self._hash = log.number, log.rows, digest.copy()
                digest.update(table[done:].data)
                count, held = count + len(table), held + 1
            spool.seek(0)
            skip = self.count
            for _ in range(held):
                table = np.load(spool)
                if skip < len(table):
                    yield Samples.of(*table[skip:].T, needs_current=False)
                skip = max(skip - len(table), 0)
        yield from rest
