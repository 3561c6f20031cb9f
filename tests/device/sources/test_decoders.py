import re
from binascii import crc_hqx
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellpulse import CellpulseError, Samples
from cellpulse.samples import AFTER_GAP, UNRELIABLE
from cellpulse.sources.plain_numbers import NumbersDecoder
from cellpulse.sources.protocol import ProtocolDecoder, encode, encode_sample


def frame(sequence, time_ms):
    return encode_sample(sequence, time_ms, 3.7, -1.0, 25.0)


def test_the_documented_frames_decode():
    assert crc_hqx(b"123456789", 0xFFFF) == 0x29B1  # the catalogued check of CRC-16/CCITT-FALSE
    page = (Path(__file__).parents[3] / "docs/protocol.md").read_bytes()
    decoder = ProtocolDecoder()
    block = decoder.feed(b"".join(re.findall(rb"^CP1 .*\*[0-9A-F]{4}\n", page, re.MULTILINE)))
    assert (decoder.accepted, decoder.rejected) == (4, 0)
    expected = [[0, 0.01, 0.02], [4.1712, 4.1239, 4.1236], [0, -1.002, -0.82], [24.8, np.nan, 24.8]]
    np.testing.assert_array_equal(block.arrays[:4], expected)
    assert block.flags.tolist() == [0, 0, UNRELIABLE]


def test_the_longest_frames_fit_100_hz_at_115200_baud():
    assert 100 * 10 * len(encode_sample(65535, 2**32 - 1, 4.2, -100.0, -40.0)) < 0.6 * 115200


@given(seed=st.integers(0, 10**6), piece=st.integers(1, 200))
def test_a_damaged_stream_in_any_pieces_gives_only_true_samples(seed, piece):
    rng = np.random.default_rng(seed)
    stream = bytearray(b"".join(encode_sample(k, 10 * k, 3 + k / 1000, -1, 25) for k in range(60)))
    for _ in range(6):
        at = rng.integers(len(stream))
        stream[at : at + rng.integers(3)] = rng.bytes(rng.integers(3))
    decoder = ProtocolDecoder()
    got = Samples.join(decoder.feed(stream[k : k + piece]) for k in range(0, len(stream), piece))
    assert len(got) >= 60 - 2 * 6
    assert got.voltage_v == pytest.approx(3 + got.time_s / 10, abs=1e-9)
    assert got.time_s.tolist() == ProtocolDecoder().feed(bytes(stream)).time_s.tolist()


def test_a_frame_survives_any_amount_of_noise_before_it():
    assert len(ProtocolDecoder().feed(b"\xff" * 100_000 + frame(0, 0))) == 1


def test_the_clock_and_the_sequence_wrap_without_a_glitch():
    decoder = ProtocolDecoder()
    got = decoder.feed(b"".join(frame(65534 + k, 2**32 - 15 + 10 * k) for k in range(4)))
    assert np.diff(got.time_s) == pytest.approx([0.01] * 3)
    assert (got.flags.any(), decoder.lost) == (False, 0)


@pytest.mark.parametrize("greeting", [b"", encode("HELLO board=uno")])
@pytest.mark.parametrize("uptime_ms", [90_000, 4_000_000_000])
def test_a_reset_is_a_gap_and_time_goes_on(greeting, uptime_ms):
    got = ProtocolDecoder().feed(frame(900, uptime_ms) + greeting + frame(0, 1500) + frame(1, 1510))
    assert np.diff(got.time_s) == pytest.approx([1.5, 0.01])
    assert got.flags.tolist() == [0, AFTER_GAP, 0]


def test_few_lost_frames_are_bridged_and_many_are_a_gap():
    decoder = ProtocolDecoder()
    got = decoder.feed(frame(0, 0) + frame(3, 30) + frame(3, 30) + frame(1003, 10_030))
    assert (got.flags.tolist(), decoder.lost) == ([0, 0, AFTER_GAP], 1001)


def test_another_version_is_named():
    with pytest.raises(CellpulseError, match="speaks protocol 2"):
        ProtocolDecoder().feed(b"CP2 HELLO*%04X\n" % crc_hqx(b"CP2 HELLO", 0xFFFF))


@pytest.mark.parametrize(
    "line",
    [b"1500,3700,250\r\n", b"1500 3700  250\n", b"1500;\t3700; 250;\n", b"t:1500,V:3700,I=250\n"],
)
def test_a_sketchs_numbers_in_its_own_units(line):
    decoder = NumbersDecoder("time_ms,voltage_mv,discharge_ma")
    got = decoder.feed(b"Starting...\n1,2\n1,2,3,4\n1,nan,3\n" + line + b"1600,37")
    assert [array.tolist() for array in got.arrays[:3]] == [[1.5], [3.7], [-0.25]]
    assert decoder.rejected == 4


def test_a_sketch_with_no_clock_is_stamped_on_arrival():
    decoder = NumbersDecoder("voltage_v,skip,current_a")
    assert decoder.feed(b"3.7,x,0\n", 1.0).time_s.tolist() == [1.0]
    assert decoder.feed(b"3.7,x,0\n3.7,x,0\n", 2.0).time_s.tolist() == [1.5, 2.0]


def test_a_sketchs_cut_time_is_dropped_and_its_restart_is_a_gap():
    times = [100, 101, 2, 103, 0, 1, 2]
    got = NumbersDecoder("time_s,voltage_v,current_a").feed(
        b"".join(b"%d,3.7,0\n" % t for t in times)
    )
    assert got.time_s == pytest.approx([100, 101, 103, 104, 105], abs=0.01)
    assert got.flags.tolist() == [0, 0, 0, AFTER_GAP, 0]
