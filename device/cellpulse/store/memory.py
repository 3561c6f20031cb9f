"""Saving a monitor, and bringing it back under the same options or under others."""

import hashlib
import math
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from cellpulse.circuit.pulses import PulseFit
from cellpulse.estimate.profile import Profile
from cellpulse.store.database import Database

if TYPE_CHECKING:
    from cellpulse.estimate.monitor import Monitor

_HEAD = ("", "head")
_TALLY = ("discharge.cycles", "discharge.last_discharge_ah", "changes", "latest")
_CAPACITY = ("history", *(f"capacity.measured_{n}" for n in ("ah", "variance", "slack_ah", "h")))


class Setup(msgspec.Struct, frozen=True):
    """The options on which learned values depend. Each setup has a memory of its own."""

    key: str = ""
    profile_name: str | None = None
    rated_ah: float | None = None
    full_v: float = math.nan
    cutoff_v: float = math.nan
    load: tuple[float | None, float | None] = (None, None)  # as stated, in amps or in ohms
    simulated: bool = False

    @classmethod
    def of(
        cls, profile: Profile | None, load: tuple[float | None, float | None], simulated: bool
    ) -> "Setup":
        if profile is None:
            return cls(_digest(load), load=load)
        # Not the whole profile: a release may add fields to it, and the key must stay.
        limits = profile.full_v, profile.cutoff_v
        shape = profile.span_ah, profile.ocv_v, profile.reference.current_a
        key = _digest(load, simulated, profile.name, limits, shape)
        return cls(key, profile.name, profile.rated_ah, *limits, load, simulated)

    def means_the_same(self, other: "Setup") -> bool:
        """By capacity."""
        ours, theirs = ((s.profile_name, s.cutoff_v, s.load, s.simulated) for s in (self, other))
        return ours == theirs


def _digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:16]


class PulseCurve(msgspec.Struct, frozen=True):
    time_s: list[float]  # since the load began
    measured_v: list[float]
    fitted_v: list[float]


class Latest(msgspec.Struct):
    """Of the pulses."""

    fit: PulseFit | None = None
    r10_ohm: tuple[float | None, ...] = (None, None, None)  # with its interval
    curve: PulseCurve | None = None
    rise: float = math.nan  # over the first pulses of its kind


class Head(msgspec.Struct):
    """Where the latest run stood at its latest save."""

    setup: Setup = Setup()
    cell_number: int = 0
    cycles: int = 0
    stretch: int = 0
    time_s: float = -math.inf  # by the cell's clock
    shift_s: float = 0.0  # the cell's clock less the source's
    log: int | None = None  # the number of the log, in a replay
    recent: list[list[float]] = []  # its last minutes, which may hold a pulse under way
    boot: str = ""
    uptime_s: float = 0.0  # the host's, at the latest sample
    gap: bool = False
    doubted_ah: float = math.nan  # the capacity, while the cell may not be the one that had it
    doubted_cycle: int = 0


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def read_head(database: Database) -> tuple[Head, Latest]:
    parts = database.memory(_HEAD[0])
    return (
        msgspec.convert(parts.get(_HEAD[1], {}), Head),
        msgspec.convert(parts.get("pulse", {}), Latest),
    )


def memory_of(monitor: "Monitor", head: Head, latest: Latest) -> dict[tuple[str, str], Any]:
    from cellpulse.store.fields import learned

    parts = {(head.setup.key, part): fields for part, fields in learned(monitor.cell).items()}
    return {**parts, _HEAD: copy(head), ("", "pulse"): copy(latest)}


def restore(monitor: "Monitor", database: Database, head: Head, setup: Setup) -> bool:
    """Returns whether the monitor is just as it was saved."""
    from cellpulse.estimate.capacity import age_capacity
    from cellpulse.store.fields import recall

    cell, last = monitor.cell, database.memory(head.setup.key)
    if setup.key == head.setup.key:
        return recall(cell, last)
    own = database.memory(setup.key)
    if setup.means_the_same(head.setup):
        recall(cell, last, _CAPACITY)
    elif own and own["cell"].get("changes") == head.cell_number:
        recall(cell, own, _CAPACITY)
        age_capacity(cell.capacity, float(head.cycles - own["cell"]["discharge.cycles"]), 0.0, True)
    recall(cell, last, _TALLY)
    return False
