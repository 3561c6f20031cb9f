"""The present state of things, which the sampling loop updates and the page and MQTT read."""

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import msgspec

from cellpulse.estimate.reading import Reading
from cellpulse.samples import AFTER_GAP, UNRELIABLE, Samples
from cellpulse.service.alerts import Alerts
from cellpulse.store.memory import Latest
from cellpulse.store.rows import CycleRow

_TRACE_STEP_S, _TRACE_POINTS = 3.0, 1200


class Status:
    def __init__(self, cell_id: str, alerts: Alerts, end_ah: float | None) -> None:
        self.cell_id, self.alerts, self.end_ah = cell_id, alerts, end_ah
        self.reading: Reading | None = None
        self.pulse = Latest()
        self.cycles: Sequence[CycleRow] = ()
        self.trace: deque[tuple[float, float, float]] = deque(maxlen=_TRACE_POINTS)
        self.samples = self.gaps = 0
        self.sampled_s = time.monotonic()
        self._latest_s, self._steps_s = math.nan, deque[float](maxlen=3)

    @property
    def overdue_s(self) -> float:
        """Of the next sample, by the pace of the last. A user's sketch may print once a minute."""
        return time.monotonic() - self.sampled_s - min(self._steps_s, default=0.0)

    @property
    def fresh(self) -> Reading | None:
        """The reading, unless the board has gone quiet since."""
        return None if "silent" in self.alerts.active else self.reading

    def take_samples(self, block: Samples) -> None:
        self.sampled_s, self.samples = time.monotonic(), self.samples + len(block)
        before_s = block.time_s[-2] if len(block) > 1 else self._latest_s
        self._latest_s = block.time_s[-1]
        if not block.flags[-1] & AFTER_GAP and self._latest_s > before_s:
            self._steps_s.append(self._latest_s - before_s)
        if gaps := int((block.flags & AFTER_GAP).sum()):
            self.gaps += gaps
            self.trace.append((float(block.time_s[0]) - _TRACE_STEP_S, math.nan, math.nan))
        due_s = self.trace[-1][0] + _TRACE_STEP_S if self.trace else -math.inf
        due_s = max(due_s, block.time_s[-1] - _TRACE_STEP_S * _TRACE_POINTS)
        while (k := int(block.time_s.searchsorted(due_s))) < len(block):
            time_s, voltage_v, current_a = (float(column[k]) for column in block.arrays[:3])
            sound = not block.flags[k] & UNRELIABLE
            self.trace.append(
                (time_s, voltage_v, current_a) if sound else (time_s, math.nan, math.nan)
            )
            due_s = max(time_s + _TRACE_STEP_S, math.nextafter(time_s, math.inf))

    def summary(self) -> dict[str, Any]:
        """The keys of `--json`, all null until there is a reading, and three more."""
        reading = self.reading
        values = (
            msgspec.structs.asdict(reading) if reading else dict.fromkeys(Reading.__struct_fields__)
        )
        extra = {"cell_id": self.cell_id, "stale": self.fresh is None, "alerts": self.alerts.active}
        return {**values, **extra}
