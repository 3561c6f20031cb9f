"""Finding current steps from rest in a stream of samples.

The cell's size is not known here, so every test is relative to the step's own current.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellpulse.jit import Record, kernel, new_record, record_type
from cellpulse.samples import HIGHEST_CELL_V, Floats, Samples

REST_SHARE = 0.2  # of the step's current: less than this is rest
R10_SHORTEST_S = 9.5
_SMALLEST_STEP_A = 0.005
_MEMORY_S = 3.0  # earlier current fades at this rate, so an equal pulse needs 4.8 s of rest
_EDGE_S = 0.3  # a load may take this long to rise or fall
_SHORTEST_LOAD_S = 0.15  # a cycler stops a pulse this soon, if it reaches the voltage limit
_BRIEF_LOAD_S = 0.5  # a shorter load counts only with this much relaxation
_LONE_SAMPLE_S = 0.9  # one loaded sample is a glitch, unless it stands for this long
_LONGEST_FIRST_STEP_S = 1.0  # rests are logged sparsely, so a longer step was not all load
_FEWEST_SAMPLES = 8
_LONGEST_PART_S = 60.5  # of load, and of relaxation
_RELAXATION_PER_LOAD = 4.0
_STALEST_REST_S = 120.0
_LEAD_S = 10.0  # of rest, kept before the step
_MOST_LEAD_SAMPLES = 2_000
_MOST_SAMPLES = 250_000

_IDLE, _LOADED, _RELAXING = 0, 1, 2
_DETECTOR = record_type(
    phase=np.int64,
    count=np.int64,  # samples seen; the two after it are positions in the whole stream
    start=np.int64,
    last_loaded=np.int64,
    start_s=np.float64,
    first_step_s=np.float64,
    last_loaded_s=np.float64,
    level_a=np.float64,
    recent_a=np.float64,
    previous_s=np.float64,
    after_good_sample=np.bool_,
)


class Pulse(NamedTuple):
    samples: Samples  # some rest, the load, and any relaxation
    start: int  # of the load, within `samples`
    stop: int  # just after the load
    known_at: int  # position, in the block just fed, of the sample that closed the pulse


class PulseFinder:
    """Finds the same pulses wherever the stream is cut, and keeps only the one under way."""

    def __init__(self) -> None:
        self._detector = new_record(_DETECTOR)
        self._tail: Samples | None = None
        self._count = 0

    def feed(self, block: Samples) -> list[Pulse]:
        if not len(block):
            return []
        found = np.empty((len(block) // 3 + 1, 3), np.int64)
        count, pending = _scan(
            self._detector, block.time_s, block.voltage_v, block.current_a, block.flags, found
        )
        kept = self._tail = block if self._tail is None else Samples.join([self._tail, block])
        self._count += len(block)
        pulses = [self._cut(kept, row, len(block)) for row in found[:count].tolist()]
        first = self._lead(kept, pending - self._count + len(kept))
        self._tail = Samples.join([kept[first:]])  # a copy: the caller may reuse its arrays
        return pulses

    def finish(self) -> list[Pulse]:
        """The pulse that the end of the stream cuts short, if enough of it was seen."""
        found = np.empty((1, 3), np.int64)
        if self._tail is None or not _close(self._detector, found, 0, False):
            return []
        return [self._cut(self._tail, found[0].tolist(), 0)]

    def _cut(self, kept: Samples, found: list[int], block_size: int) -> Pulse:
        start, stop, end = found
        offset = self._count - len(kept)
        first = self._lead(kept, start - offset)
        return Pulse(
            kept[first : end - offset],
            start - offset - first,
            stop - offset - first,
            end - self._count + block_size,
        )

    @staticmethod
    def _lead(kept: Samples, start: int) -> int:
        first = int(kept.time_s.searchsorted(kept.time_s[start - 1] - _LEAD_S))
        return max(first, start - _MOST_LEAD_SAMPLES)


def find_pulses(blocks: Iterable[Samples]) -> Iterator[Pulse]:
    finder = PulseFinder()
    for block in blocks:
        yield from finder.feed(block)
    yield from finder.finish()


@kernel
def _close(detector: Record, found: NDArray[np.int64], count: int, interrupted: bool) -> int:
    """End the pulse under way, and add it to `found` if it can be fitted."""
    load_s = detector.last_loaded_s - detector.start_s + detector.first_step_s
    shortest_s = _SHORTEST_LOAD_S if detector.last_loaded > detector.start else _LONE_SAMPLE_S
    if (
        detector.phase != _IDLE
        and load_s >= (R10_SHORTEST_S if interrupted else shortest_s)
        and max(load_s, detector.previous_s - detector.last_loaded_s) >= _BRIEF_LOAD_S
        and detector.count - detector.start >= _FEWEST_SAMPLES
    ):
        found[count, 0] = detector.start
        found[count, 1] = detector.last_loaded + 1
        found[count, 2] = detector.count
        count += 1
    detector.phase = _IDLE
    return count


@kernel
def _scan(
    detector: Record,
    time_s: Floats,
    voltage_v: Floats,
    current_a: Floats,
    flags: NDArray[np.uint8],
    found: NDArray[np.int64],
) -> tuple[int, int]:
    """Returns how many pulses ended, and where in the stream the next one can start at the soonest.

    A row of `found` is a pulse's start, the end of its load, and its end.
    """
    count = len(found[:0])  # zero, but not a literal, for which numba would compile `_close` again
    for k in range(time_s.size):
        now_s, current = time_s[k], current_a[k]
        step_s = now_s - detector.previous_s
        good = flags[k] == 0 and abs(voltage_v[k]) <= HIGHEST_CELL_V
        is_step = abs(current) > max(detector.recent_a / REST_SHARE, _SMALLEST_STEP_A)
        if detector.phase != _IDLE:
            share = current / detector.level_a
            load_s = detector.last_loaded_s - detector.start_s
            since_load_s = now_s - detector.last_loaded_s
            if not good or detector.count - detector.start >= _MOST_SAMPLES:
                count = _close(detector, found, count, detector.phase == _LOADED)
            elif detector.phase == _RELAXING or abs(share) < REST_SHARE:
                detector.phase = _RELAXING
                longest_s = min(max(_RELAXATION_PER_LOAD * load_s, 10.0), _LONGEST_PART_S)
                loaded_again = abs(share) >= REST_SHARE or (is_step and abs(share) > 0.02)
                if since_load_s > longest_s or (loaded_again and step_s > 0.0):
                    count = _close(detector, found, count, False)
            elif now_s - detector.start_s > _LONGEST_PART_S:
                count = _close(detector, found, count, False)
            else:
                rising = now_s - detector.start_s <= _EDGE_S or detector.count == detector.start + 1
                falling = since_load_s <= _EDGE_S or detector.count == detector.last_loaded + 1
                if rising and share > 1.0 and not is_step:
                    detector.level_a, share = current, 1.0
                if 0.75 <= share <= 1.33:
                    detector.last_loaded, detector.last_loaded_s = detector.count, now_s
                elif not (falling and 0.0 < share < 0.75):
                    count = _close(detector, found, count, True)
        rested = detector.after_good_sample and step_s <= _STALEST_REST_S
        if detector.phase == _IDLE and is_step and good and rested:
            detector.phase, detector.level_a = _LOADED, current
            detector.start = detector.last_loaded = detector.count
            detector.start_s = detector.last_loaded_s = now_s
            detector.first_step_s = min(step_s, _LONGEST_FIRST_STEP_S)
        if math.isfinite(current):
            faded_a = detector.recent_a * math.exp(-max(step_s, 0.0) / _MEMORY_S)
            detector.recent_a = max(abs(current), faded_a, 1e-9)
        detector.previous_s, detector.after_good_sample = now_s, good
        detector.count += 1
    return count, detector.count if detector.phase == _IDLE else detector.start
