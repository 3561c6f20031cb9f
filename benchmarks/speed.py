"""The figures of docs/performance.md, each beside its peer in one run: `make speed`."""

import importlib.util
import os
import platform
import pty
import subprocess
import sys
import tempfile
import time
import timeit
import tty
from dataclasses import astuple
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
import torch
from sklearn.ensemble import RandomForestRegressor

import cellpulse
from benchmarks import measured, pulse_data, pulse_peers, references
from benchmarks.replays import first_cycles_profile
from cellpulse.inference.network import Network
from cellpulse.sources.protocol import encode_sample
from cellpulse_export import pack_forest
from cellpulse_export.network import to_onnx
from cellpulse_host.networks.architecture import SequenceNetwork
from cellpulse_host.pulse.dataset import random_set
from cellpulse_host.pulse.designs import paper_design

ROWS = 2_000_000
DAEMON = Path(sys.executable).with_name("edge-daemon")
# A child's peak memory starts at its parent's, so a small process starts the one that is measured.
_PEAK_MB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def median_s(work, budget_s=1.0):
    once_s = timeit.timeit(work, number=1)
    repeats = min(max(int(budget_s / once_s), 1), 2000)
    return float(np.median(timeit.repeat(work, number=1, repeat=repeats)))


def row(work, ours_s, peer, peer_s):
    print(
        f"| {work} | {ours_s * 1e6:,.1f} | {peer} | {peer_s * 1e6:,.0f} | {peer_s / ours_s:,.1f}x |"
    )


def simulation():
    parameters = (0.02, 0.01, 100.0, 0.8, 300.0)
    circuit = cellpulse.Circuit(*parameters)
    for count in (3001, 100_000):
        current_a = np.random.default_rng(0).normal(1, 1, count)

        def ours(current_a=current_a):
            return cellpulse.simulate(circuit, current_a, 0.01)

        def direct(current_a=current_a):
            return references.direct_sum(parameters, current_a, 0.01)

        assert np.abs(ours() - direct()).max() < 1e-6
        row(f"`simulate`, {count:,} samples", median_s(ours), "direct sum", median_s(direct))


def fitting():
    truth, voltages_v = references.paper_test_set(50)

    def ours():
        time_s, current_a = references.PAPER_TIME_S, references.PAPER_CURRENT_A
        return [astuple(cellpulse.fit_pulses(time_s, v, current_a)[0].circuit) for v in voltages_v]

    def scipy():
        return [references.scipy_fit(v) for v in voltages_v]

    assert np.allclose(ours(), truth, rtol=1e-4) and np.allclose(scipy(), truth, rtol=1e-4)
    row("`fit_pulses`, one pulse", median_s(ours) / 50, "SciPy", median_s(scipy) / 50)


def paper_network():
    """Trains ours. The paper's is timed untrained, since its speed does not depend on that."""
    with tempfile.TemporaryDirectory() as folder:
        command = DAEMON.with_name("cellpulse"), "train", "pulse", "--preset", "paper", "-o", folder
        training_s, _ = process(*command, runs=1)
        ours = Network(Path(folder, "network.onnx").read_bytes())
    traces = torch.rand(2, 1, references.PAPER_TIME_S.size)
    design = paper_design("cnn-gru", full_size=True).architecture
    theirs = Network(to_onnx(SequenceNetwork(design, traces, torch.rand(2, 5)), traces[:1]))
    bins, trace = random_set("paper", 1, 0, 1).inputs[0], traces[0].numpy()
    work = f"our CNN-GRU, trained in {training_s:.0f} s"
    row(work, median_s(lambda: ours(bins)), "the paper's", median_s(lambda: theirs(trace)))


def pulse_logs():
    """The peers are handed each pulse cut out and cleaned, and start once."""
    peers = {"SciPy": pulse_peers.scipy_rmse_v}
    if importlib.util.find_spec("pybop"):
        peers["PyBOP"] = pulse_peers.pybop_rmse_v
    else:
        print("PyBOP is left out. To time it: pip install '.[peers]'", file=sys.stderr)
    sets = {}
    for log in pulse_data.all_logs():
        sets.setdefault(log.name.split()[0], []).append(log)
    for name, logs in sets.items():
        arrays = [
            [log.table[key].to_numpy(copy=True) for key in measured.COLUMNS[:3]] for log in logs
        ]
        ours_s = median_s(lambda arrays=arrays: [cellpulse.fit_pulses(*each) for each in arrays])
        pulses = [pulse for log in logs for pulse in log.fitted()]
        grids = [pulse_peers.EvenGrid.of(pulse.window) for pulse in pulses]
        for peer, fit in peers.items():
            fit(grids[0])
            start_s = time.perf_counter()
            peer_v = np.array(list(map(fit, grids)))
            peer_s = time.perf_counter() - start_s
            close = np.mean(peer_v <= [1.05 * pulse.fit.rmse_v for pulse in pulses])
            work = f"{name} logs, for each of {len(pulses)} pulses"
            row(work, ours_s / len(pulses), f"{peer} ({close:.0%} as close)", peer_s / len(pulses))


def forests():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(22_000, 12)).astype(np.float32)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * rng.normal(size=len(x))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for name, depth, trained in (
        ("100 full trees", None, 12_000),
        ("100 trees of depth 8", 8, 2000),
    ):
        model = RandomForestRegressor(100, max_depth=depth, random_state=0, n_jobs=-1)
        model.fit(x[:trained], y[:trained]).set_params(n_jobs=1)
        forest = pack_forest(model)
        graph = skl2onnx.to_onnx(model, x[:1], target_opset={"": 13, "ai.onnx.ml": 1})
        session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
        peers = {
            "onnxruntime": lambda rows, session=session: session.run(None, {"X": rows})[0][:, 0],
            "scikit-learn": model.predict,
        }
        unseen = x[12_000:]
        for size, batches in (
            ("the same row", [unseen[:1]] * 100),
            ("a new row each call", np.split(unseen[:200], 200)),
            ("10,000 rows", [unseen]),
        ):

            def time_s(predict, batches=batches):
                return median_s(lambda: [predict(rows) for rows in batches]) / len(batches)

            for peer, predict in peers.items():
                assert np.allclose(forest.predict(batches[-1]), predict(batches[-1]), atol=1e-5)
                row(f"{name}, {size}", time_s(forest.predict), peer, time_s(predict))


def process(*command, runs=3):
    """The best run's seconds, and the peak memory in MB."""
    results = []
    for _ in range(runs):
        start_s = time.perf_counter()
        peak_mb = float(subprocess.check_output([sys.executable, "-S", "-c", _PEAK_MB, *command]))
        results.append((time.perf_counter() - start_s, peak_mb))
    return min(results)


def replays():
    print(
        "\n| Log | Rows | Readings | Replay s | pandas s | Ratio | Peak MB |\n" + "|---" * 7 + "|"
    )
    for name, rows in (
        ("LA92", ROWS),
        ("HPPC", ROWS),
        ("B0005", ROWS),
        ("CS2_35", ROWS),
        ("LA92", 5 * ROWS),
    ):
        with tempfile.TemporaryDirectory() as folder:
            log, cell = f"{folder}/log.csv", ["--cell", "nca", "--rated-ah", "2.9"]
            table = measured.panasonic(name) if name in ("LA92", "HPPC") else measured.aged(name)
            if "cycle" in table:
                first_cycles_profile(table).save(f"{folder}/cell.json")
                cell = ["--cell", f"{folder}/cell.json"]
            laps = np.arange(rows) // len(table)
            tiled = table[measured.COLUMNS].iloc[np.arange(rows) % len(table)]
            tiled["time_s"] = (tiled.time_s + laps * (table.time_s.max() + 600)).round(3)
            tiled.to_csv(log, index=False)
            ours_s, peak_mb = process(DAEMON, "--replay", log, "--every", "60", "--json", *cell)
            pandas_s, _ = process(sys.executable, "-c", f"import pandas; pandas.read_csv({log!r})")
            readings = pd.unique(tiled.time_s // 60).size
            print(
                f"| {name} | {rows:,} | {readings:,} | {ours_s:.2f} | {pandas_s:.2f} "
                f"| {ours_s / pandas_s:.1f} | {peak_mb:.0f} |"
            )


def serial_port():
    """A board at 100 Hz on a pseudo-terminal, with a reading asked for at every sample."""
    near, far = pty.openpty()
    tty.setraw(far)
    words = ["--port", os.ttyname(far), "--cell", "nmc", "--every", "0.01", "--json"]
    with subprocess.Popen([DAEMON, *words], stdout=subprocess.PIPE) as daemon:
        time.sleep(3)
        delays_s = []
        for k in range(2100):
            if k == 100:
                start_s, used_s = time.perf_counter(), processor_s(daemon.pid)
            sent_s = time.perf_counter()
            os.write(near, encode_sample(k, 10 * k, 3.8, -1.0, 25.0))
            daemon.stdout.readline()
            delays_s.append(time.perf_counter() - sent_s)
            time.sleep(max(0.01 - delays_s[-1], 0))
        share = (processor_s(daemon.pid) - used_s) / (time.perf_counter() - start_s)
        daemon.terminate()
    median_ms, slow_ms = 1e3 * np.quantile(delays_s[100:], [0.5, 0.99])
    print(f"\nSerial byte to line: {median_ms:.2f} ms, p99 {slow_ms:.2f} ms, {share:.1%} of a core")


def processor_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def starts():
    with tempfile.TemporaryDirectory() as folder:
        log = f"{folder}/log.csv"
        measured.panasonic("HPPC").head(1000).to_csv(log, index=False)
        short = DAEMON, "--replay", log, "--cell", "nca"
        print("Replay of 1,000 rows: {:.2f} s, {:.0f} MB".format(*process(*short)))
        cold = process("env", f"NUMBA_CACHE_DIR={folder}", *short, runs=1)
        print("The same at the first start: {:.0f} s, {:.0f} MB".format(*cold))
        learning = DAEMON.with_name("cellpulse"), "profile", measured.aged_path("B0005"), "-o", log
        print("cellpulse profile on B0005's life: {:.1f} s, {:.0f} MB".format(*process(*learning)))


if __name__ == "__main__":
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Work | Ours µs | Peer | Peer µs | Ours is faster by |\n" + "|---" * 5 + "|")
    beside_peers = simulation, fitting, paper_network, pulse_logs, forests
    parts = {part.__name__: part for part in (*beside_peers, replays, serial_port, starts)}
    for part in sys.argv[1:] or parts:
        parts[part]()
