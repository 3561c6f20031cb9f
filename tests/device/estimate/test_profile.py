import json
from pathlib import Path

import pytest

from cellpulse import CellpulseError, Monitor, load_profile
from tests.helpers import one_cycle, readings

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("cell", ["nmc", "nca", "lco", "LFP"])
def test_a_built_in_profile_names_its_source_and_scales(cell):
    small, large = load_profile(cell, 1.0), load_profile(cell, 10.0)
    assert len(small.source) > 50
    assert large.reference.capacity_ah == pytest.approx(10, rel=0.07)
    assert large.circuits[0].r0_ohm[0] == pytest.approx(small.circuits[0].r0_ohm[0] / 10)
    assert load_profile(cell).rated_ah is None


def test_a_profile_of_format_1_opens_whole(tmp_path):
    profile = load_profile(FIXTURES / "profile_1.json")
    profile.save(tmp_path / "again.json")
    stored = json.loads((FIXTURES / "profile_1.json").read_text())
    assert json.loads((tmp_path / "again.json").read_text()) == stored
    assert readings(one_cycle().samples, profile)[-1].capacity_source == "measured"


def test_a_higher_cutoff_counts_capacity_to_it(profile_path):
    profile = load_profile(profile_path, cutoff_v=3.3)
    bench = one_cycle().charge().rest().discharge(to_v=3.3).rest()
    assert profile.reference.capacity_ah == pytest.approx(bench.given_ah, rel=0.01)
    assert readings(bench.samples, profile)[-1].capacity_ah == pytest.approx(
        bench.given_ah, rel=0.003
    )


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"rated_ah": -1}, "rated_ah"),
        ({"ocv_v": [3.0, 4.0]}, "must fall"),
        ({"cutoff_v": 4.5}, "cut-off"),
        ({"circuits": []}, "circuits"),
        ({"rated_mah": 2000}, "unknown field"),
    ],
)
def test_a_nonsensical_profile_says_what_is_wrong(profile_path, tmp_path, change, phrase):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(json.loads(profile_path.read_text()) | change))
    with pytest.raises(CellpulseError, match=phrase):
        load_profile(path)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe", b'{"a":' * 100_000], ids=len)
def test_a_file_that_is_no_profile_is_refused(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(CellpulseError, match="not a valid profile"):
        load_profile(tmp_path / "bad.json")


def test_bundles_are_not_taken_for_each_other():
    with pytest.raises(CellpulseError, match="train capacity"):
        Monitor(capacity_model="pulse")
