"""Forests and the simulator in ONNX and C: on this machine, a Cortex-M4F and an ATmega328P."""

import ctypes
import json
import subprocess
from dataclasses import astuple

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

from benchmarks.references import direct_sum
from cellpulse import Circuit
from cellpulse.inference.bundle import Input, Manifest
from cellpulse_export import pack_forest
from cellpulse_export.bundle import write_bundle
from cellpulse_export.c_forest import forest_to_c
from cellpulse_export.c_text import compiled, predictor
from cellpulse_host.cli import main
from tests.export.targets import (
    calling,
    emlearn_on_cortex_m4,
    on_atmega328p,
    on_cortex_m4,
    simulating,
)
from tests.firmware.rig import need
from tests.host.tables.cells import cells, predict, train

NAME = "cellpulse_life"
CIRCUIT = Circuit(0.02, 0.01, 100, 0.8, 300)


@pytest.fixture(scope="module")
def problem():
    """Inputs in whole numbers, so that emlearn's int16 loses nothing either."""
    x, y = make_friedman1(3000, noise=0.5, random_state=0)
    x = (x * 10_000).round().astype(np.float32)
    model = RandomForestRegressor(10, max_leaf_nodes=100, random_state=0).fit(x[1000:], y[1000:])
    return model, x[:1000], y[:1000]


@pytest.fixture(scope="module")
def bundle(problem, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest")
    inputs = [Input(f"*/ x{k} \\\n??/", "V", 0, 10_000) for k in range(10)]
    manifest = Manifest(kind="life", inputs=inputs, outputs=["y"], scores={}, credit="", command="")
    write_bundle(folder, manifest, "forest.npz", pack_forest(problem[0]).to_bytes())
    return folder


def export(bundle, folder, words):
    assert main(["export", str(bundle), "-o", str(folder), *words.split()]) == 0
    return json.loads((folder / "parity.json").read_text())["files"][0]


def on_host(folder, name=NAME):
    return compiled({f"src/{p.name}": p.read_bytes() for p in folder.glob("src/*")}, name)


def beside_thresholds(model, x):
    """For each split, a row that reaches it, moved onto its threshold and to either side."""
    rows = []
    for tree in model.estimators_:
        reaches = tree.decision_path(x).tocsc()
        for node in np.flatnonzero((tree.tree_.children_left > 0) & (reaches.getnnz(0) > 0)):
            near = np.float32(tree.tree_.threshold[node])
            for value in (np.nextafter(near, -np.inf), near, np.nextafter(near, np.inf)):
                rows.append(x[reaches[:, node].indices[0]].copy())
                rows[-1][tree.tree_.feature[node]] = value
    return np.array(rows)


def test_fp32_gives_what_scikit_learn_gives_on_and_beside_every_threshold(
    problem, bundle, tmp_path
):
    model, x, _ = problem
    x = np.vstack([beside_thresholds(model, x), x])
    expected = model.predict(x)[:, None]
    export(bundle, tmp_path, "--to onnx")
    export(bundle, tmp_path, "--to c")
    found = [
        onnxruntime.InferenceSession(tmp_path / "forest.onnx").run(None, {"x": x})[0],
        np.array(list(map(predictor(on_host(tmp_path), NAME, 1), x))),
        on_cortex_m4(tmp_path, calling(NAME), x).answers,
        on_atmega328p(tmp_path, calling(NAME), x[:300]).answers,
    ]
    for each in found:
        assert abs(each - expected[: len(each)]).max() <= 1e-5 * np.ptp(expected)
    knows = on_host(tmp_path)[f"{NAME}_knows"]
    rows = x[-1], x[-1] + np.float32(12_000), x[-1] * np.float32("nan")
    assert [knows(ctypes.c_void_p(row.ctypes.data)) for row in rows] == [1, 0, 0]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_max_flash_holds_on_both_chips_and_reports_what_it_cost(
    precision, problem, bundle, tmp_path
):
    model, x, y = problem
    report = export(bundle, tmp_path, f"--to c --precision {precision} --max-flash 6000")
    ran = [run(tmp_path, calling(NAME), x[:200]) for run in (on_cortex_m4, on_atmega328p)]
    assert all(
        3000 < each.flash_bytes <= 6000 + 900 * k for k, each in enumerate(ran)
    )  # its floats
    assert ran[0].answers == pytest.approx(ran[1].answers, rel=1e-5)
    lost = abs(ran[0].answers[:, 0] - model.predict(x[:200])).mean()
    assert report["given_up"][0]["mean"] == pytest.approx(lost, rel=0.3)
    assert np.std(ran[0].answers[:, 0] - y[:200]) < 1.25 * np.std(model.predict(x[:200]) - y[:200])


def test_int8_keeps_its_accuracy_where_inputs_have_gross_outliers():
    x, y = make_friedman1(3000, noise=0.5, random_state=1)
    wild = np.random.default_rng(0).random(x.shape) < 0.03
    x = np.where(wild, x * 1000, x).astype(np.float32)
    model = RandomForestRegressor(10, max_leaf_nodes=300, random_state=0).fit(x[1000:], y[1000:])
    inputs = [Input(f"x{k}", "", 0, 1000) for k in range(10)]
    code = compiled(forest_to_c(pack_forest(model), NAME, inputs, "y", "int8"), NAME)
    found = np.concatenate(list(map(predictor(code, NAME, 1), x[:1000])))
    assert abs(found - model.predict(x[:1000])).mean() < 0.005 * np.ptp(y)


def test_int8_takes_half_of_emlearns_flash_and_no_more_instructions(problem, bundle, tmp_path):
    """On so small a forest, its inline int16 takes fewer instructions (docs/export.md)."""
    model, x, y = problem
    export(bundle, tmp_path, "--to c --precision int8")
    ours = on_cortex_m4(tmp_path, calling(NAME), x)
    for method, dtype in (("inline", "float"), ("loadable", "int16_t")):
        peer = emlearn_on_cortex_m4(tmp_path / f"{method}{dtype}", model, x, method, dtype)
        flash, work = ours.flash_bytes / peer.flash_bytes, ours.work[0] / peer.work[0]
        assert (
            np.std(ours.answers[:, 0] - y) <= 1.01 * np.std(peer.answers[:, 0] - y) < 0.5 * y.std()
        )
        assert min(flash, work) <= 0.5 and max(flash, work) <= 1


@pytest.mark.parametrize(
    "circuit", [CIRCUIT, Circuit(0.1, 0.3, 0.5, 1.0, 20), Circuit(0.01, 0.05, 9, 0.5, 1e4)]
)
def test_the_simulator_gives_the_direct_sum_on_both_chips(circuit, bundle, tmp_path):
    export(bundle, tmp_path, "--to c --max-flash 1500")
    current_a = np.repeat(np.random.default_rng(0).uniform(-2, 1, 20), 50).astype(np.float32)
    expected = direct_sum(astuple(circuit), current_a.astype(float), 0.01)
    for run in (on_cortex_m4, on_atmega328p):
        found = run(tmp_path, simulating(circuit), current_a[:, None]).answers[:, 0]
        assert abs(found - expected).max() <= 1e-5 * np.ptp(expected)


def test_the_capacity_forest_and_the_simulator_fit_an_uno_at_100_hz(tmp_path):
    need("arduino-builder")
    library = tmp_path / "libraries/cellpulse_capacity"
    export("capacity", library, "--to c --max-flash 22000")
    (tmp_path / "build").mkdir()
    command = (
        "arduino-builder -compile -fqbn arduino:avr:uno -tools /usr/bin "
        "-hardware /usr/share/arduino/hardware -hardware /usr/share/arduino-builder "
        "-prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"
    ).split()
    example = library / "examples/cellpulse_capacity/cellpulse_capacity.ino"
    places = ["-libraries", tmp_path / "libraries", "-build-path", tmp_path / "build", example]
    subprocess.run([*command, *places], check=True)  # which fails if it does not fit
    glue = '#include "cellpulse_capacity.h"\n' + simulating(
        CIRCUIT, "cellpulse_capacity_predict(x + 1, y + 1);"
    )
    ran = on_atmega328p(library, glue, np.random.default_rng(0).normal(0, 0.1, (8, 41)), 2)
    assert ran.work[1:].max() < 160_000 and ran.ram_bytes < 1024


@pytest.mark.parametrize("model", ["random-forest", "lightgbm"])
def test_a_table_model_of_trees_exports_with_its_scaling(model, tmp_path):
    assert train(tmp_path, cells(), "--model", model, "--folds", "2") == 0
    export(tmp_path / "bundle", tmp_path / "c", "--to c")
    new = cells(3, seed=1)
    x = np.ascontiguousarray(new[["cycle", "charge_s", "ohm"]], np.float32)
    expected = predict(
        tmp_path, pd.DataFrame(x.astype(float), columns=["cycle", "charge_s", "ohm"])
    )
    run = predictor(on_host(tmp_path / "c", "cellpulse_table"), "cellpulse_table", 1)
    assert np.concatenate(list(map(run, x))) == pytest.approx(expected["prediction"], abs=1e-6)


def test_any_other_table_model_says_what_can_be_exported(tmp_path, capsys):
    assert train(tmp_path, cells(), "--model", "ridge") == 0
    assert main(["export", str(tmp_path / "bundle"), "--to", "c", "-o", str(tmp_path / "c")]) == 1
    assert "a --model of trees" in capsys.readouterr().err
