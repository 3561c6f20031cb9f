"""A table model on the daemon's samples: one prediction as each discharge ends."""

import math
from collections import deque
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cellpulse.cycles.columns import HNEI_NAMES
from cellpulse.cycles.features import cycles_in
from cellpulse.cycles.life import AGE_FEATURES, FEATURES, Life
from cellpulse.errors import CellpulseError
from cellpulse.estimate.limits import limits_of
from cellpulse.estimate.profile import Profile
from cellpulse.estimate.reading import ModelOutput, Reading
from cellpulse.inference.tables.model import TableModel
from cellpulse.samples import Samples

_SHORTEST_STEP_S = 0.5
_MOST_SAMPLES = 1_000_000  # of one cycle
_MOST_BEYOND = 0.15  # of an input's usual range
_MOST_MISSING = 0.35  # of the inputs


class LiveModel:
    """Unlike `cellpulse predict`, it gives nothing for a cycle unlike those it learned from."""

    def __init__(self, bundle: Path, profile: Profile, starts_full: bool, is_new: bool) -> None:
        self._model = model = TableModel.load(bundle)
        self._names = [HNEI_NAMES.get(name, name) for name in model.layout.inputs]
        if strangers := [name for name in self._names if name not in FEATURES]:
            raise CellpulseError(
                f"{bundle} needs {', '.join(strangers[:5])}, which the daemon does not measure. "
                "Train it on a table from `cellpulse cycles`."
            )
        if not is_new and (model.layout.order or set(self._names) & set(AGE_FEATURES)):
            raise CellpulseError(
                f"{bundle} counts from a cell's first cycle. Pass --new-cell if this is that, or "
                f"train it with no --order, and --drop for any of {', '.join(AGE_FEATURES)}."
            )
        if "soh" in self._names and not profile.rated_ah:
            raise CellpulseError(f"{bundle} takes soh as an input. Pass --rated-ah.")
        self._profile, self._limits, self._starts_full = profile, limits_of(profile), starts_full
        self._counts_age = bool(model.layout.order or set(self._names) & set(AGE_FEATURES))
        self._blocks: list[Samples] = []
        self._kept, self._latest_s, self._taken_s = 0, -math.inf, -math.inf
        self._seen: tuple[int, float | None] = (0, None)
        self._life, self._rows = Life(profile.rated_ah), list[list[float]]()
        self._outputs: deque[tuple[float, ModelOutput]] = deque()
        self._output = self._unknown = ModelOutput(model.layout.target, None, None, None)
        self._changed_cell = False

    def annotate(self, block: Samples | None, readings: list[Reading]) -> list[Reading]:
        """`readings` are the monitor's for that block, or for the end of the samples."""
        if block is not None and len(block):
            self._keep(block)
        if any((r.cycles, r.last_discharge_ah) != self._seen for r in readings) and self._blocks:
            self._take_cycles()
        annotated = []
        for reading in readings:
            if reading.cycles < self._seen[0]:  # another cell, of an age that nobody has stated
                self._output, self._changed_cell = self._unknown, True
            self._seen = reading.cycles, reading.last_discharge_ah
            while self._outputs and self._outputs[0][0] <= reading.time_s:
                self._output = self._outputs.popleft()[1]
            stale = self._changed_cell and self._counts_age
            annotated.append(replace(reading, model=self._unknown if stale else self._output))
        return annotated

    def _keep(self, block: Samples) -> None:
        slots = np.floor(np.append(self._latest_s, block.time_s) / _SHORTEST_STEP_S)
        self._latest_s = block.time_s[-1]
        if len(thinned := block[(np.diff(slots) > 0) | (block.flags != 0)]):
            self._blocks.append(thinned)
            self._kept += len(thinned)
        if len(self._blocks) > 1000:
            self._blocks = [Samples.join(self._blocks)]
        if self._kept > 2 * _MOST_SAMPLES:
            self._restart_at(Samples.join(self._blocks)[-_MOST_SAMPLES:])

    def _restart_at(self, log: Samples) -> None:
        self._blocks, self._kept, self._starts_full = [log], len(log), False

    def _take_cycles(self) -> None:
        """The latest cycle taken stays in the samples, since the next one's charge begins in it."""
        log, before_s = Samples.join(self._blocks), self._taken_s
        for cycle in cycles_in(log, self._limits, self._starts_full):
            if cycle.is_over and cycle.start_s > self._taken_s:
                row, self._taken_s = self._life.add(cycle), cycle.start_s
                self._rows = self._rows if self._model.layout.order else []
                self._rows.append([row[name] for name in self._names])
                if cycle.is_full:
                    self._outputs.append((cycle.end_s, self._predict()))
        if self._taken_s > before_s:
            self._restart_at(log[int(log.time_s.searchsorted(self._taken_s)) :])

    def _predict(self) -> ModelOutput:
        values = np.array(self._rows)
        groups, order = np.zeros(len(values), np.int64), np.arange(len(values), dtype=float)
        found = self._model.predict(values, groups, order, rows=np.array([len(values) - 1]))
        [beyond] = found.beyond
        if (beyond > _MOST_BEYOND).any() or np.isnan(beyond).mean() > _MOST_MISSING:
            return self._unknown
        return ModelOutput(self._unknown.name, *(float(f"{each[0]:.7g}") for each in found[:3]))
