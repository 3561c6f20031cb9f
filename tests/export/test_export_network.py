"""`cellpulse export pulse`, with each file in its real runtime."""

import json
import platform
from dataclasses import astuple

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema

from benchmarks.pulse_data import all_logs
from cellpulse import Circuit, fit_pulses, simulate
from cellpulse.circuit.encoding import INPUTS, OUTPUTS
from cellpulse.inference.bundle import Input, Manifest, locate
from cellpulse.inference.network import Network
from cellpulse.inference.runtimes import TfLiteNetwork
from cellpulse_export import exporting
from cellpulse_export.bundle import write_bundle
from cellpulse_export.c_text import compiled, predictor
from cellpulse_export.network import to_onnx
from cellpulse_host.cli import main
from cellpulse_host.networks.architecture import Architecture, SequenceNetwork
from cellpulse_host.pulse.dataset import random_set
from tests.export.targets import WHOLE_PULSE, calling, on_cortex_m4
from tests.helpers import unavailable

SHIPPED = locate("pulse")


@pytest.fixture(scope="module")
def inputs():
    return random_set("general", 1050, 5, 1).inputs[:1000]


@pytest.fixture(scope="module")
def expected(inputs):
    return np.array(list(map(Network((SHIPPED / "network.onnx").read_bytes()), inputs)))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    made = {}

    def folder_of(target, precision="fp32"):
        if (target, precision) not in made:
            made[target, precision] = folder = tmp_path_factory.mktemp(target)
            assert (
                main(
                    ["export", "pulse", "--to", target, "--precision", precision, "-o", str(folder)]
                )
                == 0
            )
        return made[target, precision]

    return folder_of


def runner(folder, target):
    if target == "c":
        files = {f"src/{path.name}": path.read_bytes() for path in folder.glob("src/*")}
        return predictor(compiled(files, "cellpulse_pulse"), "cellpulse_pulse", 5)
    return {"onnx": Network, "tflite": TfLiteNetwork}[target](
        (folder / f"network.{target}").read_bytes()
    )


def assert_close(found, expected, precision):
    errors = abs(np.array(found) - expected[: len(found)]) / np.ptp(expected, 0)
    assert errors.max() <= 1e-5 if precision == "fp32" else 1e-4 < errors.mean(0).max() <= 0.01


def small_bundle(folder, inputs, **design):
    """An untrained network, and PyTorch's own answers."""
    torch.manual_seed(0)
    x = torch.from_numpy(inputs)
    network = SequenceNetwork(Architecture(**design), x, torch.randn(99, 5)).eval()
    described = [Input(name, "1", 0.0, 1.0) for name in INPUTS]
    manifest = Manifest(
        kind="pulse", inputs=described, outputs=list(OUTPUTS), scores={}, credit="", command=""
    )
    write_bundle(folder, manifest, "network.onnx", to_onnx(network, x[:1]))
    return network(x).detach().numpy()


@pytest.mark.parametrize("target", ["onnx", "tflite", "c"])
def test_fp32_gives_what_pytorch_gives(target, inputs, tmp_path):
    design = {"channels": (6, 9, 7), "kernels": (3, 4, 2), "strides": (2, 1, 2), "recurrent": "gru"}
    from_torch = small_bundle(tmp_path / "b", inputs, **design, hidden=11, dense=13, whitening=0.3)
    assert main(["export", str(tmp_path / "b"), "--to", target, "-o", str(tmp_path / "out")]) == 0
    assert_close(list(map(runner(tmp_path / "out", target), inputs)), from_torch, "fp32")


@pytest.mark.parametrize(
    "target, precision",
    [
        ("onnx", "fp16"),
        ("onnx", "int8"),
        ("tflite", "fp32"),
        ("tflite", "int8"),
        ("c", "fp32"),
        ("c", "int8"),
    ],
)
def test_the_shipped_network_on_inputs_that_its_export_never_saw(
    target, precision, export, inputs, expected
):
    folder = export(target, precision)
    assert_close(list(map(runner(folder, target), inputs)), expected, precision)
    [report] = json.loads((folder / "parity.json").read_text())["files"]
    assert report["inputs"] == 1000 and report["latency_us"] > 0 and len(report["errors"]) == 5
    if target == "onnx":
        onnx.checker.check_model(model := onnx.load(folder / "network.onnx"), full_check=True)
        assert model.ir_version <= 8 and [each.version for each in model.opset_import] == [13]


def test_int8_takes_at_most_two_fifths_of_the_space(export):
    sizes = [(f / "network.onnx").stat().st_size for f in (export("onnx", "int8"), SHIPPED)]
    assert sizes[0] <= 0.4 * sizes[1]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_tflite_micro_runs_it(precision, export, inputs, expected):
    if platform.machine() != "x86_64":
        pytest.skip("tflite-micro has no wheel for this machine")
    from tflite_micro import runtime

    content = (export("tflite", precision) / "network.tflite").read_bytes()
    model, micro = (
        schema.ModelT.InitFromPackedBuf(content),
        runtime.Interpreter.from_bytes(content, arena_size=80_000),
    )
    assert not any(code.customCode for code in model.operatorCodes)
    floats = [t for t in model.subgraphs[0].tensors if t.type == schema.TensorType.FLOAT32]
    assert bool(floats) == (precision == "fp32")

    def coding(details):
        found = details["quantization_parameters"]
        return (found["scales"][0], found["zero_points"][0]) if precision == "int8" else (1, 0)

    found, given = [], micro.get_input_details(0)
    for x in inputs[:300]:
        x = x / coding(given)[0] + coding(given)[1]
        micro.set_input((x.round() if precision == "int8" else x).astype(given["dtype"])[None], 0)
        micro.invoke()
        codings = [coding(micro.get_output_details(k)) for k in range(5)]
        found.append([(micro.get_output(k).item() - z) * s for k, (s, z) in enumerate(codings)])
    assert_close(found, expected, precision)


def test_a_network_that_bears_it_goes_to_full_int8(inputs, tmp_path):
    design = {"channels": (8,), "kernels": (3,), "strides": (16,), "recurrent": "gru", "hidden": 8}
    small_bundle(tmp_path / "b", inputs, **design, activation="tanh")
    assert (
        main(
            [
                "export",
                str(tmp_path / "b"),
                "--to",
                "tflite",
                "--precision",
                "int8",
                "-o",
                str(tmp_path),
            ]
        )
        == 0
    )
    model = schema.ModelT.InitFromPackedBuf((tmp_path / "network.tflite").read_bytes())
    assert {t.type for t in model.subgraphs[0].tensors} == {
        schema.TensorType.INT8,
        schema.TensorType.INT32,
    }


def test_the_shipped_tflite_file_is_the_shipped_networks(export):
    assert (export("tflite") / "network.tflite").read_bytes() == (
        SHIPPED / "network.tflite"
    ).read_bytes()


def test_on_a_cortex_m4f_the_whole_pulse_network_fits_and_agrees(export, inputs, expected):
    plain = on_cortex_m4(export("c"), calling("cellpulse_pulse"), inputs[:20], 5)
    assert_close(plain.answers, expected, "fp32")
    small = on_cortex_m4(export("c", "int8"), calling("cellpulse_pulse"), inputs[:100], 5)
    assert_close(small.answers, expected, "int8")
    assert small.flash_bytes <= 0.4 * plain.flash_bytes

    circuits = [Circuit(0.02, 0.01, 100, 0.8, 300), Circuit(0.1, 0.2, 2, 0.6, 20)]
    x, current_a = (
        np.array(list(map(astuple, circuits))),
        np.repeat([0, -2.0, 0], [100, 1000, 2000]),
    )
    time_s = 0.01 * np.arange(current_a.size)
    traces = (3.7 + simulate(circuit, current_a, 0.01) for circuit in circuits)
    guesses = [astuple(fit_pulses(time_s, v, current_a, refine=False)[0].circuit) for v in traces]
    assert on_cortex_m4(export("c"), WHOLE_PULSE, x, 6).answers[:, :5] == pytest.approx(
        np.array(guesses), rel=0.01
    )
    whole = on_cortex_m4(export("c", "int8"), WHOLE_PULSE, x, 6)
    assert whole.answers[:, 5].all() and whole.answers[:, 0] == pytest.approx(x[:, 0], rel=0.1)
    assert whole.flash_bytes <= 64_000 and whole.ram_bytes <= 16_000


def test_refining_the_int8_guess_ends_where_fp32_does_on_measured_pulses(data, export):
    ratios = []
    for log in all_logs():
        arrays = log.table[["time_s", "voltage_v", "current_a"]].to_numpy().T
        pairs = zip(
            fit_pulses(*arrays, model=export("onnx", "int8")), fit_pulses(*arrays), strict=True
        )
        ratios += [small.rmse_v / plain.rmse_v for small, plain in pairs]
    assert len(ratios) > 350 and np.mean(np.array(ratios) <= 1.01) >= 0.99


def test_tensorrt_builds_the_graph_and_the_report_says_that_it_never_ran(export, monkeypatch):
    if platform.machine() != "x86_64":
        unavailable("tensorrt-rtx has no wheel for this machine")
    monkeypatch.setenv("CELLPULSE_TENSORRT_PYTHON", "/no/python")
    [report] = json.loads((export("tensorrt", "fp16") / "parity.json").read_text())["files"]
    assert report["runtime"] is None and report["errors"] == []
    assert "TensorRT-RTX built an engine" in report["remark"]


def test_an_export_beyond_tolerance_fails_and_writes_nothing(tmp_path, monkeypatch, capsys):
    def misread(model, read=exporting.read_chain):
        chain = read(model)
        chain.gru[1].bias = chain.gru[1].bias * 0.99
        return chain

    monkeypatch.setattr(exporting, "read_chain", misread)
    assert main(["export", "pulse", "--to", "c", "-o", str(tmp_path / "out")]) == 1
    assert "fails its parity check" in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "words, said",
    [
        ("lstm --to c", "a LSTM layer, but c and tflite hold only"),
        ("lstm --to tflite", "--to onnx or --to tensorrt"),
        ("pulse --to tensorrt --precision int8", "onnx, tflite or c"),
        ("pulse --to c --precision fp16", "onnx or tensorrt"),
        ("pulse --to c --max-flash 9000", "--precision int8"),
        ("life --to tflite", "--to onnx in fp32, or --to c"),
        ("life --to c --max-flash 100", "Give at least"),
        ("nothing --to c", "cellpulse train"),
        ("lstm --to onnx --precision int8 -o lstm", "holds a trained model"),
    ],
)
def test_what_a_target_cannot_hold_gets_one_clear_line(
    words, said, inputs, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(exporting, "PROBES", 20)
    small_bundle(tmp_path / "lstm", inputs, recurrent="lstm", hidden=4)
    assert main(["export", "-o", "out", *words.split()]) == 1
    assert said in capsys.readouterr().err.splitlines()[-1] and not (tmp_path / "out").exists()
