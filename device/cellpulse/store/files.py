"""Opening a cell's database: one writer at a time, a spare copy, and damage set aside."""

import fcntl
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from cellpulse.errors import CellpulseError
from cellpulse.store.database import DAMAGE, Database
from cellpulse.store.places import database_path, stored_cells
from cellpulse.stored import replacing

_log = logging.getLogger(__name__)


class Unwritable(CellpulseError):
    """The folder or the disk is at fault, and not the file."""


class CellFiles:
    """Holds the cell's lock, which the system frees however the process ends."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = database_path(folder, name)
        self._spare = self._beside("spare")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = self._beside("lock").open("ab")
        except OSError as error:
            raise self._unwritable(error.strerror) from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self._lock.close()
            raise CellpulseError(
                f"Another daemon is keeping the cell {name!r} in {folder}. "
                "Stop it, or give this one its own --cell-id."
            ) from None

    def close(self) -> None:
        self._lock.close()

    def open(self) -> Database:
        try:
            for fallback in (self._spare, None):
                try:
                    if self._spare.exists() and self.path.exists() and not self.path.stat().st_size:
                        raise sqlite3.DatabaseError("it is empty")
                    return Database(self.path)
                except DAMAGE as error:
                    if isinstance(error, sqlite3.OperationalError) and _is_the_disks(error):
                        raise
                    self._set_aside(error, fallback)
            return Database(self.path)
        except (OSError, sqlite3.Error) as error:
            raise self._unwritable(error) from None

    def keep_spare(self, database: Database) -> None:
        """Only a copy that has been read back replaces the last."""
        draft = self._beside("draft")
        with suppress(OSError, CellpulseError, *DAMAGE):  # the last one then stands
            try:
                draft.unlink(missing_ok=True)
                database.copy_to(draft)
                Database(draft, writes=False).close()
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(self._spare)
            finally:
                draft.unlink(missing_ok=True)

    def _set_aside(self, error: Exception, fallback: Path | None) -> None:
        aside = next(p for n in count(1) if not (p := self._beside(f"damaged-{n}")).exists())
        for ending in ("-wal", "-shm", "-journal", ""):
            with suppress(FileNotFoundError):
                os.rename(f"{self.path}{ending}", f"{aside}{ending}")
        sequel = "Starting afresh"
        if fallback and fallback.exists():
            with fallback.open("rb") as spare, replacing(self.path, "Free some space.") as file:
                shutil.copyfileobj(spare, file)
            sequel = "Going on from its spare copy"
        _log.warning("%s is damaged (%s), and is now %s. %s.", self.path, error, aside.name, sequel)

    def _beside(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{ending}")

    def _unwritable(self, reason: object) -> Unwritable:
        return Unwritable(
            f"Cannot keep state in {self.path.parent}: {reason}. "
            "Free some space, or choose another folder with --state."
        )


def _is_the_disks(error: sqlite3.OperationalError) -> bool:
    """Python 3.10 gives no error code, and a damaged schema raises the same class."""
    return not str(error).startswith(("no such", "unsupported file format", "Could not decode"))


@contextmanager
def reading_cell(folder: Path, name: str) -> Iterator[Database]:
    """Changes nothing, and works while a daemon has the cell."""
    path = database_path(folder, name)
    if not path.exists():
        others = ", ".join(map(repr, stored_cells(folder)))
        remedy = f"Give --cell-id one of {others}" if others else "Give the daemon's --state"
        raise CellpulseError(f"There is no cell {name!r} in {folder}. {remedy}.")
    try:
        with closing(Database(path, writes=False)) as database:
            yield database
    except DAMAGE as error:
        raise CellpulseError(
            f"Cannot read {path}: {error}. If it is damaged, the daemon's next start sets it aside."
        ) from None
