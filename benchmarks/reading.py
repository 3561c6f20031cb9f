"""How fast logs are read, beside pandas: python -m benchmarks.reading"""

import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import measured
from benchmarks.speed import DAEMON, process
from cellpulse import CellpulseError, read_log


def best_s(read, path):
    """By the clock, and of processor time, which counts all of pandas' threads."""
    times_s = []
    for _ in range(3):
        start_s = np.array([time.perf_counter(), time.process_time()])
        read(path)
        times_s.append([time.perf_counter(), time.process_time()] - start_s)
    return np.min(times_s, axis=0)


def drive_cycles(rows):
    table = measured.panasonic("LA92")[measured.COLUMNS].round(5)
    tiled = table.iloc[np.arange(rows) % len(table)]
    laps = np.arange(rows) // len(table)
    return tiled.assign(time_s=(tiled.time_s + laps * (table.time_s.max() + 600)).round(3))


def reading(folder):
    print("| File | read_log s | Over pandas | In processor time | Replay s | Peak MB |")
    print("|---" * 6 + "|")
    million, path = drive_cycles(1_000_000), folder / "log.csv"
    for name, table, options in (
        ("1 million rows", million, {}),
        ("with a text column", million.assign(mode="drive"), {}),
        ("with decimal commas", million, {"sep": ";", "decimal": ","}),
        ("10 million rows", drive_cycles(10_000_000), {}),
    ):
        table.to_csv(path, index=False, **options)
        ours_s = best_s(read_log, path)
        pandas_s = best_s(lambda path, options=options: pd.read_csv(path, **options), path)
        cell = "--cell", "nca", "--rated-ah", "2.9"
        replay_s, peak_mb = process(
            DAEMON, "--replay", path, "--every", "60", "--json", *cell, runs=2
        )
        ratios = " | ".join(f"{ratio:.2f}x" for ratio in ours_s / pandas_s)
        print(f"| {name} | {ours_s[0]:.2f} | {ratios} | {replay_s:.2f} | {peak_mb:.0f} |")


def refusals(folder):
    def refuse(path):
        try:
            read_log(path)
        except CellpulseError:
            return
        raise AssertionError(f"{path} was read")

    header = b"time_s,voltage_v,current_a\n"
    (folder / "line.csv").write_bytes(header + b"1" * 200_000_000)
    member = gzip.compress(b"1,4,0\n" * 2_000_000)
    (folder / "bomb.csv.gz").write_bytes(gzip.compress(header) + member * 1000)
    for name, what in (
        ("line.csv", "A line of 200 MB"),
        ("bomb.csv.gz", "12 GB packed into 18 MB"),
    ):
        print(f"{what} is refused in {best_s(refuse, folder / name)[0]:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reading(Path(scratch))
        refusals(Path(scratch))
