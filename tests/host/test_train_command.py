from dataclasses import astuple

import numpy as np
import onnx
import pytest

from benchmarks.references import PAPER_CURRENT_A, PAPER_TIME_S, paper_test_set
from cellpulse import fit_pulses
from cellpulse.stored import PRETRAINED
from tests.helpers import assert_one_clear_line, one_cycle, run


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
