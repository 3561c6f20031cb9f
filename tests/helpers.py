"""Logs with known answers, from a cell that shares no code with the product."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cellpulse import Monitor, Samples

BIN = Path(sys.executable).parent
OCV = (
    [0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.96, 1.0, 1.02],
    [4.19, 4.06, 3.9, 3.76, 3.66, 3.5, 3.35, 2.9, 2],
)


class Bench:
    """A cell of one resistor and one RC pair on a cycler. Calls chain, and add to its log."""

    def __init__(self, size_ah=2.0, depth=0.0, ohm=0.05, temperature_c=25.0):
        self.size_ah, self.depth, self.ohm, self.temperature_c = size_ah, depth, ohm, temperature_c
        self.time_s, self.rc_v, self.rows, self.given_ah = 0.0, 0.0, [], 0.0

    def _step(self, current_a, step_s):
        self.time_s += step_s
        self.depth -= current_a * step_s / 3600 / self.size_ah
        self.rc_v += (0.4 * self.ohm * current_a - self.rc_v) * -np.expm1(-step_s / 30)
        voltage_v = np.interp(self.depth, *OCV) + self.ohm * current_a + self.rc_v
        self.rows.append(
            [round(self.time_s, 3), round(voltage_v, 5), round(current_a, 5), self.temperature_c]
        )
        return voltage_v

    def hold(self, current_a, length_s, step_s=5.0):
        for _ in range(round(length_s / step_s)):
            self._step(current_a, step_s)
        return self

    def rest(self, length_s=300, step_s=5.0):
        return self.hold(0.0, length_s, step_s)

    def discharge(self, current_a=-2.0, to_v=2.8, step_s=5.0):
        start = self.depth
        while self._step(current_a, step_s) > to_v:
            pass
        self.given_ah = (self.depth - start) * self.size_ah
        return self

    def charge(self, limit_a=1.0, stop_a=0.05):
        while True:
            room_v = 4.2 - np.interp(self.depth, *OCV) - self.rc_v
            current_a = min(limit_a, room_v / self.ohm)
            self._step(current_a, 5.0)
            if current_a <= stop_a or self.depth < -0.002:
                return self

    def unlogged(self, action):
        kept = len(self.rows)
        action(self)
        del self.rows[kept:]
        return self

    @property
    def samples(self):
        return Samples.of(*np.array(self.rows).T)

    def csv(self, path):
        lines = ["time_s,voltage_v,current_a,temperature_c"]
        path.write_text("\n".join(lines + [",".join(map(str, row)) for row in self.rows]) + "\n")
        return path


def unavailable(reason):
    """Skip a test. CI has all that the tests need, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def one_cycle(**cell):
    return Bench(depth=0.98, **cell).rest(60).charge().rest().discharge().rest()


def readings(samples, profile, every_s=1.0, **options):
    monitor = Monitor(profile, every_s, **options)
    return monitor.feed(samples) + monitor.finish()


def run(program, *words, **options):
    command = [str(BIN / program), *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def json_lines(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in text.splitlines()]


def assert_one_clear_line(result, *phrases):
    assert result.returncode != 0
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for phrase in phrases:
        assert phrase in result.stderr
