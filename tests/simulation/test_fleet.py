import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfprint import RfprintError
from rfprint.dataset import find_bursts
from rfprint.simulation import PAPER_DEVICES, Conditions, Fleet, Hardware
from rfprint.simulation.channel import through_random_channels

RANGES = {
    "carrier_ppm": (-10, 10),
    "iq_gain_db": (-0.3, 0.3),
    "iq_phase_deg": (-2, 2),
    "leakage_dbc": (-45, -30),
    "leakage_deg": (-180, 180),
    "ripple_gain": (0.02, 0.06),
    "ripple_rad": (-0.025, 0.025),
    "phase_noise_deg": (0.5, 1.5),
    "third_order": (-0.24 - 0.06j, -0.08 - 0.02j),
    "fifth_order": (0.02 + 0.01j, 0.03 + 0.03j),
}


def column(radios, name):
    return np.array([getattr(radio.hardware, name) for radio in radios])


def test_a_thousand_radios_fill_the_reference_ranges():
    fleet = Fleet(devices=1000)
    assert len({radio.address for radio in fleet}) == 1000
    for name, (low, high) in RANGES.items():
        for part in (np.real, np.imag):
            values, span = part(column(fleet, name)), part(high - low)
            assert part(low) <= values.min() <= part(low) + span / 50
            assert part(high) >= values.max() >= part(high) - span / 50


def test_bpsk_radios_are_the_papers_three_or_lie_in_their_span():
    paper, drawn = Fleet("bpsk", preset="paper"), Fleet("bpsk", devices=300)
    assert column(paper, "third_order").tolist() == [device.l3 for device in PAPER_DEVICES]
    assert paper.link(1, session=3).hardware.ripple_gain == 0.0228
    for name in ("phase_noise_deg", "ripple_gain", "ripple_rad", "third_order", "fifth_order"):
        for part in (np.real, np.imag):
            span, values = part(column(paper, name)), part(column(drawn, name))
            assert span.min() <= values.min() and values.max() <= span.max()
            assert np.ptp(values) >= 0.95 * np.ptp(span)


@pytest.mark.parametrize(("preset", "share"), [("reference", 0.05), ("harsh", 0.25)])
def test_drift_and_level_between_sessions(preset, share):
    fleet = Fleet(preset=preset)
    days = [fleet.link(0, session=session) for session in range(600)]
    assert column(days, "carrier_ppm").std() == pytest.approx(1, rel=0.1)
    for name in {*RANGES, "leakage"} - {"carrier_ppm", "leakage_dbc", "leakage_deg"}:
        change = column(days, name) / getattr(fleet[0].hardware, name) - 1
        assert np.sqrt(np.mean(np.abs(change) ** 2)) == pytest.approx(share, rel=0.1)
    levels_db = 20 * np.log10([day.level / 0.1 for day in days])
    assert (levels_db.min(), levels_db.max()) == pytest.approx((-6, 6), abs=0.1)


def test_the_channel_is_rician_with_an_exponential_profile(rng):
    conditions = Conditions()
    response = conditions.response(conditions.scattered_paths(rng, 4000), rate=40e6, size=32)
    taps = np.fft.ifft(response)
    assert np.sum(np.abs(taps) ** 2, 1).mean() == pytest.approx(1, rel=0.02)
    scattered = taps.var(0)
    assert 10 * np.log10(abs(taps[:, 0].mean()) ** 2 / scattered.sum()) == pytest.approx(6, abs=0.2)
    slope = np.polyfit(np.arange(20) * 25e-9, np.log(scattered[:20]), 1)[0]
    assert -1 / slope == pytest.approx(50e-9, rel=0.02)


def test_random_channels_differ_by_row_and_keep_energy(rng):
    impulses = np.zeros((50, 64), np.complex64)
    impulses[:, 8] = 3
    faded = through_random_channels(impulses, rate=40e6, rng=rng)
    assert faded.dtype == np.complex64
    np.testing.assert_allclose(np.linalg.norm(faded, axis=1), 3, rtol=1e-5)
    assert np.abs(faded[:, :8]).max() < 1e-4 and faded[:, 9].std() > 0.3


def test_bursts_vary_in_carrier_delay_and_scattered_paths():
    fleet = Fleet(hardware=[Hardware()], rician_k_db=-100, dc_db=-math.inf)
    recording = fleet.record(0, count=300, snr_db=math.inf)
    samples, truth = recording.samples, recording.truth
    assert np.std([sent.carrier_hz for sent in truth]) == pytest.approx(100, rel=0.15)
    assert np.std([sent.start % 1 for sent in truth]) == pytest.approx(12**-0.5, rel=0.1)
    tones = np.array([np.fft.fft(samples[int(sent.start) + 400 :][:128]) for sent in truth])
    assert abs(np.mean(tones[:, 1] / np.abs(tones[:, 1]))) < 0.15
    gains = np.abs(tones[:, np.r_[1:27, -26:0]])
    # Half of a circular change shows in the magnitude, less where the paths add up.
    assert 0.02 < np.sqrt(gains.var(0).mean() / np.mean(gains**2)) < 0.07


@pytest.mark.parametrize(
    ("signal", "settings"),
    [
        ("wifi", {}),
        ("wifi", {"sample_rate": 30.72e6}),
        ("bpsk", {"payload_symbols": 0}),
        ("fsk", {}),
    ],
)
def test_snr_counts_the_signals_band_and_dc_is_30_db_down(signal, settings):
    fleet = Fleet(signal, seed=2, **settings)
    recording = fleet.record(3, session=1, count=6, snr_db=12)
    clean = fleet.record(3, session=1, count=6, snr_db=math.inf).samples
    keyed = np.concatenate([clean[round(t.start) :][: t.length] for t in recording.truth])
    power = keyed.var()
    in_band = (
        np.var(recording.samples - clean) * fleet.waveform.bandwidth_hz / recording.sample_rate
    )
    assert 10 * np.log10(power / in_band) == pytest.approx(12, abs=0.3)
    assert 10 * np.log10(abs(clean[0]) ** 2 / power) == pytest.approx(-30, abs=0.3)


def test_a_receiver_can_clip():
    fleet = Fleet("ook", clip_db=-6)
    assert np.abs(fleet.record(0, count=1).samples.real).max() == pytest.approx(
        fleet.link(0).level / 2, rel=0.01
    )
    assert (fleet.bursts(devices=[0], count=3).clipped > 0.3).all()


@pytest.mark.parametrize("signal", ["wifi", "ook"])
def test_drawing_more_changes_nothing_already_drawn(signal):
    few = Fleet(signal, devices=2).record(1, session=2, count=2).samples
    many = Fleet(signal, devices=5).with_clone(1).record(1, session=2, count=7).samples
    np.testing.assert_allclose(many[: len(few) - 400], few[:-400], atol=1e-6)
    clean, faint = (Fleet(signal).record(1, session=2, count=2, snr_db=db) for db in (math.inf, 10))
    np.testing.assert_allclose(faint.samples - clean.samples, 10 * (few - clean.samples), atol=1e-5)
    assert not np.allclose(
        Fleet(signal, seed=1).record(1, session=2, count=2).samples[:99], few[:99]
    )


@given(size=st.integers(300, 20_000), reuse_noise=st.booleans())
def test_any_blocks_give_the_same_samples(shared_recordings, size, reuse_noise):
    recording, whole = shared_recordings[reuse_noise]
    np.testing.assert_allclose(np.concatenate(list(recording.blocks(size))), whole, atol=1e-6)


@pytest.fixture(scope="module")
def shared_recordings():
    fleet, colliding = Fleet(), [(4e-4, 2), (0, 0), (20e-6, 1), (3e-4, 0)]
    recordings = [fleet.record_shared(colliding, reuse_noise=reuse) for reuse in (False, True)]
    return [(recording, recording.samples) for recording in recordings]


def test_a_clone_has_its_victims_address_and_carrier_but_not_its_hardware():
    fleet = Fleet(devices=3).with_clone("radio01").with_clone(1)
    assert fleet.names[3:] == ["clone-of-radio01", "clone2-of-radio01"]
    assert len({radio.hardware.third_order for radio in fleet}) == 5
    assert Fleet(devices=6).with_clone(1)[-1] == fleet[3]
    bursts = fleet.bursts(devices=[1, 3], sessions=3, count=8)
    assert set(bursts.sender) == {fleet[1].address}
    victim, clone = bursts.carrier_hz.reshape(2, 3, 8).mean(2)
    np.testing.assert_allclose(clone, victim, atol=600)
    assert np.ptp(victim) > 2000


@pytest.mark.parametrize("settings", [{"sample_rate": 20e6, "mbps": 6}, {"mcs": 3, "octets": 90}])
def test_the_detector_finds_a_shared_channel_as_the_truth_has_it(settings):
    fleet = Fleet(devices=3, rician_k_db=math.inf, **settings).with_clone(0)
    recording = fleet.record_shared(fleet.turns(count=3, period_s=2e-4), session=1)
    bursts, truth = find_bursts(recording.capture), recording.truth
    assert [sent.device for sent in truth] == 3 * fleet.names
    assert bursts.sender.tolist() == [sent.sender for sent in truth]
    np.testing.assert_allclose(bursts.position, [sent.start for sent in truth], atol=1.1)
    np.testing.assert_allclose(bursts.carrier_hz, [sent.carrier_hz for sent in truth], atol=3e3)
    np.testing.assert_allclose(bursts.snr_db, [sent.snr_db for sent in truth], atol=2)


def test_the_end_of_a_ten_minute_recording_is_read_alone():
    recording = Fleet().record_shared([(1, 0), (599.5, 1)], duration_s=600)
    end = recording.capture.read(round(599.5 * 40e6) - 1000, 2000)
    assert recording.sample_count == 24_000_000_000
    assert end[1000:].var() > 30 * end[:1000].var()


@pytest.mark.parametrize("signal", ["wifi", "ook", "fsk"])
def test_bursts_are_labelled(signal):
    bursts = Fleet(signal, devices=2).bursts(sessions=[0, 4], count=3)
    assert bursts.signal == ("wifi" if signal == "wifi" else "any")
    assert bursts.device.tolist() == 6 * ["radio00"] + 6 * ["radio01"]
    assert bursts.session.tolist() == 2 * (3 * ["day00"] + 3 * ["day04"])
    assert bursts.simulated.all()
    assert bursts.time_s[3] - bursts.time_s[0] == pytest.approx(4 * 86_400, abs=1)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: Fleet("zigbee"), "choose from wifi"),
        (lambda: Fleet(preset="paper"), "choose from reference, harsh, restarting$"),
        (lambda: Fleet(devices=0), "devices is 0"),
        (lambda: Fleet(seed=-1), "seed"),
        (lambda: Fleet(baud=9600), "unknown setting 'baud'"),
        (lambda: Fleet(sample_rate=1e6), "sample_rate"),
        (lambda: Fleet(gap_s="long"), "gap_s"),
        (lambda: Fleet(octets=40.5), "whole number"),
        (lambda: Fleet(flaw_drift=math.nan), "flaw_drift"),
        (lambda: Fleet(hardware=3), "one Hardware for each"),
        (lambda: Fleet(devices=3, hardware=[Hardware()]), "disagree"),
        (lambda: Fleet(addresses=["me"]), "write it as '02:"),
        (lambda: Fleet("bpsk", payload_symbols=10**9), "over the limit"),
        (lambda: Fleet("ook", preamble="abc"), "not bits"),
        (lambda: Fleet("ook", center_frequency=1e11).record(0).samples, "outside the capture"),
        (lambda: Fleet().record("nobody"), "no device 'nobody'"),
        (lambda: Fleet().record(0, snr_db=math.nan), "SNR"),
        (lambda: Fleet().record(0, count=10**9), "number of bursts"),
        (lambda: Fleet().record_shared([]), "empty"),
        (lambda: Fleet().bursts(sessions=[1, 1]), "only once"),
        (lambda: Hardware(phase_noise_deg=-1), "0 or more"),
    ],
)
def test_bad_settings_are_refused(attempt, words):
    with pytest.raises(RfprintError, match=words):
        attempt()


def test_a_restarting_radio_draws_its_leakage_anew_and_moves_its_iq():
    fleet = Fleet(devices=1, preset="restarting", flaw_drift=0)
    days = [fleet.link(0, session=session).hardware for session in range(400)]
    leakage = np.array([day.leakage for day in days])
    assert (abs(leakage.mean()), leakage.std()) == pytest.approx((0, 0.008), abs=0.001)
    assert np.std([day.iq_gain_db for day in days]) == pytest.approx(0.035, rel=0.15)
    assert np.std([day.iq_phase_deg for day in days]) == pytest.approx(0.23, rel=0.15)


def test_one_crystal_drives_carrier_and_clock_against_the_receivers():
    fleet = Fleet(hardware=[Hardware(carrier_ppm=7)], carrier_drift_ppm=0, mbps=6, octets=300)
    receiver = Hardware(carrier_ppm=-15, iq_gain_db=0.4)
    bursts = fleet.heard_by(0, hardware=receiver).bursts(count=3)
    assert set(bursts.receiver) == {"receiver00"}
    assert bursts.carrier_hz == pytest.approx(22 * 5180, abs=500)
    assert bursts.measured["clock"] == pytest.approx(22e-6, abs=0.3e-6)
    assert bursts.measured["receiver_image_i"] == pytest.approx(0.023, abs=0.002)
    assert bursts.measured["image_i"] == pytest.approx(0, abs=0.001)
