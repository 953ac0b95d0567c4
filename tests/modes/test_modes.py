"""Mode S against published frames, real captures, dump1090, and pulses made apart from ours."""

import csv
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from scipy.signal import resample_poly

import rfprint
from rfprint import Bursts, io
from rfprint.bursts import FrontEnd
from rfprint.inspection import inspect
from rfprint.io import Capture
from rfprint.receiver import find_bursts
from rfprint.signals import family
from rfprint.signals.modes import frames
from rfprint.simulation import Fleet

FAMILY, FINE = family("modes"), 200  # samples a microsecond, at which pulses are drawn
# Frames of real aircraft: a squitter, an all-call reply, and an altitude reply.
SQUITTER, ALL_CALL, ALTITUDE = "8f4d2023587f345e35837e2218b2", "5d4d20237a55a6", "20000f1f684a6c"


def unpacked(text):
    return np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8))


def on_air(rng, sent, *, mhz=4.0, hz=130e3, snr_db=30, wider_ns=0, droop_db=0, chirp=0, wild=False):
    """Trapezoid pulses, 300 µs from frame to frame. ``chirp`` is in Hz a microsecond."""
    time_us = np.arange(300 * FINE) / FINE - 100
    parts = []
    for bits in sent:
        starts = np.r_[0, 1, 3.5, 4.5, 8.5 + np.arange(len(bits)) - 0.5 * bits] + rng.random()
        gate = np.zeros(len(time_us), complex)
        for start in np.rint((starts + 100) * FINE).astype(int):
            turn = np.exp(2j * np.pi * rng.random() * wild)
            gate[start : start + FINE // 2 + wider_ns * FINE // 1000] = turn
        gate = np.convolve(gate, np.ones(FINE // 10) / (FINE // 10), "same")
        turns = rng.random() + 1e-6 * (hz * time_us + chirp * (time_us - 40) ** 2 / 2)
        parts.append(gate * 10 ** (-droop_db / 20 * time_us / 64) * np.exp(2j * np.pi * turns))
    samples = resample_poly(np.concatenate(parts), round(10 * mhz), 10 * FINE)
    noise = rng.standard_normal((len(samples), 2)) @ [1, 1j] * (mhz / 4) ** 0.5
    samples = 0.2 * (samples + noise * 10 ** (-snr_db / 20))
    return Capture.from_samples(samples.astype(np.complex64), sample_rate=mhz * 1e6)


def squitters(rng, count, address="abc123"):
    return [frames.frame(address, rng.bytes(11)) for _ in range(count)]


def estimates(bursts):
    values = FAMILY.estimator().measure(bursts).values
    return dict(zip((each.name for each in FAMILY.features), np.median(values, 0), strict=True))


def test_real_frames_are_remade_from_their_fields():
    for text, kind in (SQUITTER, 17), (ALL_CALL, 11), (ALTITUDE, 4):
        made = frames.frame("4d2023", bytes.fromhex(text.ljust(22, "0")), downlink_format=kind)
        np.testing.assert_array_equal(made, unpacked(text))


@pytest.mark.parametrize(("mhz", "hz"), [(2, -90e3), (2.4, 200e3), (3.3, 0), (10, -3e6), (25, 9e6)])
def test_frames_are_recognised_and_read_at_any_rate_and_tuning(rng, mhz, hz):
    sent = [unpacked(ALL_CALL), *squitters(rng, 7)]
    bursts = find_bursts(on_air(rng, sent, mhz=mhz, hz=hz, snr_db=20))
    assert bursts.sender.tolist() == ["4d2023"] + ["abc123"] * 7
    np.testing.assert_allclose(bursts.length / mhz, [64] + [120] * 7, atol=0.3)
    assert estimates(bursts)["carrier_hz"] == pytest.approx(hz, abs=500)


def test_pulses_with_no_common_phase_are_read(rng):
    bursts = find_bursts(on_air(rng, squitters(rng, 6), mhz=10, wild=True))
    assert bursts.sender.tolist() == ["abc123"] * 6
    assert estimates(bursts)["scatter_deg"] > 60


def test_an_overlaid_address_counts_only_beside_a_frame_that_proves_it(rng):
    replies = [frames.frame("abc123", rng.bytes(11), downlink_format=kind) for kind in (4, 21)]
    asked = frames.frame("abc123", rng.bytes(11), downlink_format=11, interrogator=0x25)
    broken = unpacked(SQUITTER) ^ (np.arange(112) == 111)
    capture = on_air(rng, [replies[0], unpacked(ALTITUDE), broken, asked, replies[1]])
    bursts = find_bursts(capture)
    assert bursts.sender.tolist() == ["abc123", "", "", "abc123", "abc123"]
    rows = FAMILY.synchronize(Bursts.from_rows(list(bursts.rows()), sample_rate=4e6))
    assert rows.sender.tolist() == bursts.sender.tolist()

    live = FAMILY.detector(4e6, FrontEnd("modes"))
    heard = Bursts.concatenate([live.push(capture.samples), live.flush()])
    assert heard.sender.tolist() == ["", "", "", "abc123", "abc123"]


@pytest.mark.parametrize("mhz", [2.4, 10])
def test_flaws_are_measured(rng, mhz):
    capture = on_air(
        rng, squitters(rng, 12), mhz=mhz, snr_db=40, wider_ns=30, droop_db=0.5, chirp=90
    )
    found = estimates(find_bursts(capture))
    assert found["width_ns"] == pytest.approx(30, abs=8)
    assert found["droop_db"] == pytest.approx(0.5, abs=0.1)
    assert found["drift_hz_per_us"] == pytest.approx(90, abs=10)
    assert found["settling_hz"] == pytest.approx(90 * (8 - 40), abs=300)
    assert found["late_hz"] == pytest.approx(90 * (92 - 40), abs=100)


def test_one_hardware_with_other_addresses_and_messages_is_named_at_chance(rng):
    def heard(count):
        sent = [frames.frame("000001", bytes(11)), frames.frame("fa5c96", b"\x55" * 11)] * count
        bursts = find_bursts(on_air(rng, sent, mhz=2.4, snr_db=25, wider_ns=20, chirp=50))
        return bursts.replace(device=bursts.sender)

    model, later = rfprint.train(heard(25)), heard(50)
    assert np.mean([each.best for each in model.identify(later)] == later.device) < 0.65


def test_neither_range_nor_speed_refuses_a_claim(rng):
    near = find_bursts(on_air(rng, squitters(rng, 20), snr_db=35, chirp=50))
    model = rfprint.train(near.replace(device="jet"))
    far = on_air(rng, squitters(rng, 10), hz=132.2e3, snr_db=16, chirp=50)
    loud = (8 * on_air(rng, squitters(rng, 10), chirp=50).samples.view("f4")).clip(-1, 1)
    for capture in far, Capture.from_samples(loud.view("c8"), sample_rate=4e6):
        assert {each.verdict for each in model.verify(capture, pool=5)} <= {"match", "unproven"}


def test_a_survey_tells_of_addresses_that_share_a_transmitter(rng):
    injected = [each for name in ("aa0001", "aa0002", "aa0003") for each in squitters(rng, 8, name)]
    parts = [on_air(rng, injected, hz=12e3)]
    for number, hz in enumerate([-80e3, 45e3]):
        parts.append(on_air(rng, squitters(rng, 8, f"bb000{number}"), hz=hz, chirp=hz / 500))
    found = rfprint.survey(Bursts.concatenate([find_bursts(each) for each in parts]))
    assert len(found.emitters) == 3
    [finding] = found.findings
    assert sorted(finding["senders"]) == ["aa0001", "aa0002", "aa0003"]


def test_noise_and_sensors_are_not_taken_for_it(rng):
    noise = rng.standard_normal((500_000, 2), np.float32).view("c8")[:, 0]
    assert not len(find_bursts(Capture.from_samples(noise, sample_rate=2e6), FrontEnd("modes")))
    sensor = Fleet("ook", sample_rate=2e6).record(0, count=2).samples
    assert not FAMILY.recognizes(Capture.from_samples(sensor, sample_rate=2e6))


@pytest.mark.skipif(not shutil.which("dump1090-mutability"), reason="dump1090 is not installed")
def test_dump1090_reads_the_simulated_frames(tmp_path):
    fleet = Fleet("modes", devices=3)
    samples = fleet.record_shared(fleet.turns(count=10), duration_s=0.1).samples
    io.encode(2 * samples, "cu8").tofile(path := tmp_path / "capture")
    command = ["dump1090-mutability", "--ifile", path, "--raw"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert Counter(line[3:9] for line in lines) == {radio.address: 10 for radio in fleet}


def test_real_frames_are_read(real_data):
    with (real_data / "modes" / "frames.csv").open() as table:
        listed = list(csv.DictReader(table))
    read = 0
    for name, address in {(row["file"], row["address"]) for row in listed}:
        bursts = rfprint.load(real_data / "modes" / name, labelled=False)
        assert set(bursts.sender) <= {address, ""}
        starts = [[int(row["start"])] for row in listed if row["file"] == name]
        read += (abs(bursts.position[bursts.sender != ""] - starts).min(1) <= 2).sum()
    assert read >= 0.95 * len(listed)


def test_real_rows_without_addresses_are_recognised_and_measured(real_data):
    bursts = rfprint.load(real_data / "modes" / "aircraft.npz")
    assert (bursts.signal, set(bursts.sender)) == ("modes", {""})
    assert (FAMILY.estimator().measure(bursts).cause == "").mean() > 0.9


def test_a_detector_that_passes_over_most_of_a_capture_does_not_call_it_fit(real_data):
    path = real_data / "modes" / "one_1090M_2000k.cu8"
    assert inspect(path).fit
    [finding, *_] = [each for each in inspect(path, signal="any").findings if each.level == "bad"]
    assert "--signal" in finding.message
