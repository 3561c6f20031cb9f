"""`--runtime`. The TensorRT worker runs under a real Python 3.6, against a stand-in."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from cellpulse import CellpulseError
from cellpulse.circuit.encoding import plain_inputs
from cellpulse.circuit.pulses import load_pulse_network
from cellpulse.inference.bundle import locate
from tests.helpers import Bench, assert_one_clear_line, json_lines, run, unavailable

X = plain_inputs()[1] * np.float32(0.99)


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    pythons = [*Path(sys.prefix).glob("python36/bin/python3.6"), *pyenv.glob("3.6*/bin/python3.6")]
    if not pythons:
        unavailable("there is no Python 3.6; install it with pyenv, or run `make toolchain`")
    for name, value in {
        "CELLPULSE_TENSORRT_PYTHON": pythons[0],
        "PYTHONPATH": Path(__file__).with_name("stand_in"),
        "PYTHONDONTWRITEBYTECODE": 1,
        "STAND_IN_PYTHON": sys.executable,
        "STAND_IN_VERSION": "8.2.1.8",
        "XDG_CACHE_HOME": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))
    return lambda name, value: monkeypatch.setenv(f"STAND_IN_{name}", value)


@pytest.mark.parametrize("version", ["8.2.1.8", "10.3.0"])
def test_the_worker_builds_an_engine_once_and_again_if_it_is_damaged(version, stand_in, tmp_path):
    stand_in("VERSION", version)
    expected = load_pulse_network("pulse")(X)
    assert load_pulse_network("pulse", "tensorrt")(X) == pytest.approx(expected, abs=1e-5)
    [engine] = tmp_path.glob(f"cellpulse/engines/*{version}.engine")
    stand_in("FAULT", "cached")  # under which a build fails
    assert load_pulse_network("pulse", "tensorrt")(X) == pytest.approx(expected, abs=1e-5)
    engine.write_bytes(b"another GPU's")
    stand_in("FAULT", "")
    load_pulse_network("pulse", "tensorrt")
    assert engine.read_bytes().startswith(version.encode())


@pytest.mark.parametrize(
    "name, value, said",
    [
        ("FAULT", "unparsed", "no importer"),
        ("FAULT", "wrong", "is off by"),
        ("VERSION", "8.0.1", "4.6.1"),
    ],
)
def test_a_runtime_that_cannot_start_says_why(name, value, said, stand_in):
    stand_in(name, value)
    with pytest.raises(CellpulseError, match=said):
        load_pulse_network("pulse", "tensorrt")


@pytest.mark.parametrize("fault", ["dies", "hangs"])
def test_one_that_fails_later_gives_way_to_the_cpu(fault, stand_in, caplog):
    stand_in("FAULT", fault)
    network, expected = load_pulse_network("pulse", "tensorrt"), load_pulse_network("pulse")(X)
    assert network(X) == pytest.approx(expected, abs=1e-5) and not caplog.text.count("CPU")
    assert network(X) == network(X) == expected and caplog.text.count("with the CPU") == 1


def test_the_daemon_finds_the_same_circuit_in_tflite_and_names_what_is_missing(tmp_path):
    log = Bench().rest(10, 0.1).hold(-2, 10, 0.1).rest(50, 0.1).csv(tmp_path / "log.csv")
    words = ["--replay", log, "--json", "--every", "100", "--runtime"]
    plain, lite = (
        json_lines(run("edge-daemon", *words, name).stdout)[-1] for name in ("onnx", "tflite")
    )
    assert lite["circuit"]["r0_ohm"] == pytest.approx(plain["circuit"]["r0_ohm"], rel=1e-3)
    bundle = shutil.copytree(locate("pulse"), tmp_path / "bundle")
    (bundle / "network.tflite").write_bytes(b"damaged")
    assert_one_clear_line(
        run("edge-daemon", *words, "tflite", "--pulse-model", bundle), "cannot load"
    )
    result = run(
        "edge-daemon",
        *words,
        "tensorrt",
        env=os.environ | {"CELLPULSE_TENSORRT_PYTHON": sys.executable},
    )
    assert result.returncode == 1 and "cannot import it" in result.stderr and not result.stdout


@pytest.mark.gpu
def test_real_tensorrt_agrees_with_onnxruntime():
    """Collected only where the system's Python has TensorRT."""
    network, cpu = load_pulse_network("pulse", "tensorrt"), load_pulse_network("pulse")
    assert network(X) == pytest.approx(cpu(X), abs=0.1) and network(X) != cpu(X)
