import json
from dataclasses import astuple

import numpy as np
import onnx
import pytest

from benchmarks import accuracy, measured
from benchmarks.references import PAPER_CURRENT_A, PAPER_TIME_S, paper_test_set
from cellpulse import fit_pulses
from cellpulse.stored import PRETRAINED
from tests.helpers import Bench, assert_one_clear_line, one_cycle, readings, run


def test_a_trained_network_identifies_the_papers_pulses(tmp_path):
    result = run("cellpulse", "train", "pulse", "--preset", "paper", "--epochs", 40, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    truth, voltages_v = paper_test_set(50)
    fits = [
        fit_pulses(PAPER_TIME_S, v, PAPER_CURRENT_A, tmp_path, refine=False)[0] for v in voltages_v
    ]
    assert np.abs([astuple(fit.circuit) for fit in fits] / truth - 1).mean() < 0.01
    assert str(tmp_path) not in (tmp_path / "manifest.json").read_text()
    for folder in (tmp_path, PRETRAINED / "pulse"):  # what a Jetson Nano's runtimes read
        model = onnx.load(folder / "network.onnx")
        assert (model.opset_import[0].version, model.ir_version) == (13, 7)
        assert {"Conv", "GRU"} <= {node.op_type for node in model.graph.node}


def test_halfway_through_a_discharge_cells_left_out_are_within_three_percent(data, tmp_path):
    logs = map(measured.aged_path, ["B0006", "B0018", "B0036", "CS2_36", "CS2_38"])
    result = run("cellpulse", "train", "capacity", *logs, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    scores = json.loads((tmp_path / "manifest.json").read_text())["scores"]
    assert scores["halfway_mape_percent"] < scores["halfway_mape_percent_of_first_capacity"] / 5
    for cell in ("B0005", "CS2_35"):
        found = accuracy.halfway_estimates(cell, tmp_path)
        given = found.dropna()
        assert len(given) > 0.9 * len(found)
        assert (given.value / given.truth - 1).abs().mean() < 0.03
        assert given.truth.between(given.low, given.high).mean() > 0.85


def test_a_forest_learns_a_cell_type_of_its_own(profile, tmp_path):
    def aged(health, bench):
        bench.size_ah, bench.ohm = 2.0 * health, 0.05 / health**2
        return bench.charge().rest()

    for name, lowest in (("a", 0.7), ("b", 0.75)):
        bench = Bench(depth=0.98)
        for health in np.linspace(1, lowest, 12):
            aged(health, bench).discharge().rest()
        bench.csv(tmp_path / f"{name}.csv")
    result = run("cellpulse", "train", "capacity", "a.csv", "b.csv", "-o", "forest", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    half = aged(0.83, Bench(depth=0.98)).hold(-2.0, 1500)
    reading = readings(half.samples, profile, capacity_model=tmp_path / "forest")[-1]
    assert reading.capacity_source == "estimated"
    assert reading.capacity_ah == pytest.approx(
        half.discharge().given_ah + 2 * 1500 / 3600, rel=0.02
    )


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("", "required"),
        ("train pulse --epochs 0 -o out", "whole number"),
        ("train pulse -o log.csv/out", "another folder"),
        ("train capacity missing.csv -o out", "No such file"),
        ("train capacity log.csv -o out", "at least 5"),
        ("train capacity log.csv log.csv -o out", "twice"),
    ],
)
def test_bad_input_gets_one_clear_line(tmp_path, words, phrase):
    one_cycle().csv(tmp_path / "log.csv")
    assert_one_clear_line(run("cellpulse", *words.split(), cwd=tmp_path), phrase)
    assert not (tmp_path / "out").exists()
