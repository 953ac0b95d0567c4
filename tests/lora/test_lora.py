"""LoRa against lora-phy's modulator, with flaws put in apart from the estimator's model."""

import h5py
import numpy as np
import pytest
from lora_phy import LoRaTransmitter
from scipy.interpolate import CubicSpline
from scipy.signal import resample_poly, stft

import rfprint
from rfprint import Bursts
from rfprint.bursts import FrontEnd, Window
from rfprint.io import Capture
from rfprint.receiver import find_bursts
from rfprint.signals import family
from rfprint.signals.lora.spectrogram import channel_independent_spectrogram
from rfprint.simulation import Fleet
from rfprint.support.errors import RfprintError

FAMILY, RATE = family("lora"), 1e6


def packet(rng, sf=7, width=125e3, *, ups=8, payload=None, rate=RATE):
    radio = LoRaTransmitter(sf, width, rate, preamble_len=ups)
    return radio.modulate(rng.integers(2**sf, size=6) if payload is None else payload)


def flawed(sent, *, gain_db=0.0, leak=0j, pull_hz=0.0, droop_db=0.0, ppm=0.0):
    """I and Q are scaled apart, the frequency is summed to a phase, and time is interpolated."""
    time_s = np.arange(len(sent)) / RATE
    sent = sent.real * 10 ** (gain_db / 40) + 1j * sent.imag / 10 ** (gain_db / 40) + leak
    turns = np.cumsum(pull_hz * np.exp(-time_s / 0.4e-3)) / RATE
    sent = sent * np.exp(2j * np.pi * turns) * 10 ** (-droop_db / 20 * time_s / 8.192e-3)
    return CubicSpline(time_s, sent)(time_s * (1 + 1e-6 * ppm)) if ppm else sent


def received(rng, samples, *, hz=0.0, snr_db=30.0, width=125e3, rate=RATE):
    turns = rng.random() + hz / rate * np.arange(len(samples))
    noise = rng.standard_normal((len(samples), 2)) @ [1, 1j] * (rate / width / 2) ** 0.5
    samples = samples * np.exp(2j * np.pi * turns) + noise * 10 ** (-snr_db / 20)
    return (0.05 * samples).astype(np.complex64)


def on_air(rng, packets, *, gap=20_003, rate=RATE, **conditions):
    samples = np.concatenate([*(np.pad(each, (gap, 0)) for each in packets), np.zeros(gap)])
    return Capture.from_samples(received(rng, samples, rate=rate, **conditions), sample_rate=rate)


def estimates(bursts):
    values = FAMILY.estimator().measure(bursts).values
    return dict(zip((each.name for each in FAMILY.features), values.mean(0), strict=True))


@pytest.mark.parametrize(
    ("sf", "width", "hz", "snr_db", "ups"),
    [
        (7, 125e3, 310e3, -2, 8),
        (7, 125e3, -9e3, 40, 6),
        (8, 500e3, -120e3, -4, 8),
        (9, 250e3, 17e3, 30, 12),
        (10, 125e3, -200e3, -10, 8),
        (11, 500e3, 3e3, 20, 8),
        (12, 250e3, 260e3, -15, 8),
    ],
)
def test_each_preamble_is_found_once_with_no_option(rng, sf, width, hz, snr_db, ups):
    sent = [packet(rng, sf, width, ups=ups) for _ in range(2)]
    bursts = find_bursts(on_air(rng, sent, hz=hz, snr_db=snr_db, width=width))
    assert bursts.mode.tolist() == [f"LoRa SF{sf} {width / 1e3:g} kHz"] * 2
    np.testing.assert_allclose(bursts.position, [20_003, 40_006 + len(sent[0])], atol=RATE / width)
    np.testing.assert_allclose(bursts.length, (ups + 4.25) * 2**sf * RATE / width)
    np.testing.assert_allclose(bursts.snr_db, snr_db, atol=3)
    assert estimates(bursts)["carrier_hz"] == pytest.approx(hz, abs=30)
    assert set(bursts.sender) == {""}


@pytest.mark.parametrize("rate", [125e3, 250e3, 1.024e6, 2.4e6])
def test_any_rate_serves(rng, rate):
    sent = resample_poly(np.pad(packet(rng), (3, 0)), round(rate / 1e3), 1000)
    bursts = find_bursts(on_air(rng, [sent] * 8, gap=5003, hz=-6.3e3, snr_db=15, rate=rate))
    np.testing.assert_allclose(bursts.carrier_hz, [-6.3e3] * 8, atol=50)


@pytest.mark.parametrize("sf", [7, 11])
def test_flaws_are_measured(rng, sf):
    flaws = {"gain_db": 0.5, "leak": 0.02 - 0.01j, "pull_hz": 500, "droop_db": 0.1, "ppm": 25}
    sent = [flawed(packet(rng, sf), **flaws) for _ in range(6 if sf == 7 else 2)]
    found = estimates(find_bursts(on_air(rng, sent, hz=21e3, snr_db=35)))
    assert found["carrier_hz"] == pytest.approx(21e3, abs=3)
    assert found["clock_ppm"] == pytest.approx(25, abs=3)
    assert found["settling_hz"] == pytest.approx(500 * 0.4 / 1.024 * (1 - np.exp(-2.56)), abs=8)
    assert found["droop_db"] == pytest.approx(0.1, abs=0.02)
    assert (found["iq_gain_db"], found["iq_skew_deg"]) == pytest.approx((0.5, 0), abs=0.1)
    assert found["leakage_i_percent"] == pytest.approx(2, abs=0.15)
    assert found["leakage_q_percent"] == pytest.approx(-1, abs=0.15)


def test_rows_of_up_chirps_alone_are_recognised_and_named(rng, tmp_path):
    """In LoRa_RFFI's layout, and with the carrier taken off, as its authors do."""
    radios = [{"gain_db": 0.5}, {"gain_db": -0.5}, {"leak": 0.03}, {"pull_hz": 200}]
    sent = [flawed(packet(rng), **flaws) for flaws in radios for _ in range(10)]
    rows = np.array([received(rng, each[rng.integers(4) :][:8192], snr_db=25) for each in sent])
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file["data"], file["label"] = np.hstack([rows.real, rows.imag]), [np.arange(40) // 10 + 1]
    bursts = rfprint.load(tmp_path / "set.h5")
    assert bursts.signal == "lora"
    np.testing.assert_allclose(bursts.carrier_hz, 0, atol=100)
    model = rfprint.train(bursts[::2])
    assert [each.best for each in model.identify(bursts[1::2])] == bursts.device[1::2].tolist()


def test_one_hardware_with_other_payloads_is_named_at_chance(rng):
    sent = [flawed(packet(rng, payload=np.full(6, shift)), gain_db=0.3) for shift in (0, 77)]
    bursts = find_bursts(on_air(rng, sent * 45, gap=3001, hz=4e3))
    bursts = bursts.replace(device=["one", "other"] * 45)
    model = rfprint.train(bursts[:30])
    assert np.mean([each.best for each in model.identify(bursts[30:])] == bursts.device[30:]) < 0.66


def test_packets_of_several_formats_and_channels_at_once_are_each_found(rng):
    sent = [(7, 125e3, -300e3), (9, 250e3, 200e3), (7, 125e3, -100e3), (8, 125e3, -300e3)]
    samples = np.zeros(80_000, complex)
    for place, (sf, width, hz) in enumerate(sent):
        own = received(rng, packet(rng, sf, width), hz=hz, snr_db=30)
        samples[5000 + 900 * place :][: len(own)] += own
    bursts = find_bursts(Capture.from_samples(samples.astype("c8"), sample_rate=RATE))
    np.testing.assert_allclose(bursts.carrier_hz, [hz for *_, hz in sent], atol=100)


def test_noise_tones_and_sensors_are_not_taken_for_it(rng):
    steady = received(rng, np.ones(300_000), hz=40e3)
    others = [received(rng, np.zeros(500_000)), steady]
    others += [Fleet(name, sample_rate=RATE).record(0, count=2).samples for name in ("ook", "fsk")]
    for samples in others:
        assert not FAMILY.recognizes(Capture.from_samples(samples, sample_rate=RATE))
    rows = Bursts.from_rows([steady[:8192], np.zeros(900)], sample_rate=RATE)
    assert set(FAMILY.estimator().measure(FAMILY.synchronize(rows)).cause) == {"unreadable"}


def test_the_spectrogram_is_the_quotient_of_successive_frames(rng):
    row = received(rng, packet(rng)[:8192])
    frames = stft(row, window="boxcar", return_onesided=False, padded=False, boundary=None)[2]
    frames = np.fft.fftshift(frames, axes=0)[77:179]
    expected = np.log10(np.abs(frames[:, 1:] / frames[:, :-1]) ** 2)
    assert expected.shape == (102, 62)
    np.testing.assert_allclose(channel_independent_spectrogram(row), expected, atol=0.01)


def test_the_equalised_input_hardly_shows_an_echo(rng):
    sent = packet(rng)
    echoed = np.convolve(sent, [1, 0, 0, 0.5j])
    bursts = find_bursts(on_air(rng, [sent, echoed], snr_db=60), FrontEnd("lora"))
    window = Window(0, 2000)
    plain = np.abs(FAMILY.condition(bursts, rate=250e3, window=window))
    equalised = FAMILY.equalized(bursts, window=window)
    assert equalised.shape == plain.shape
    assert np.corrcoef(equalised.real)[0, 1] > 0.95
    assert np.linalg.norm(np.diff(plain, axis=0)) > 0.1


def test_a_long_payload_holds_no_preamble(rng):
    near = np.r_[rng.integers(128, size=9), 60 + rng.integers(3, size=7), rng.integers(128, size=9)]
    sent = [
        packet(rng, payload=near),
        *(packet(rng, payload=rng.integers(128, size=350)) for _ in range(20)),
    ]
    assert len(find_bursts(on_air(rng, sent))) == len(sent)


@pytest.mark.parametrize(("ups", "lost"), [(8, 800), (8, 2000), (8, 2048), (16, 1400), (16, 5000)])
def test_a_turn_on_that_the_capture_missed_is_not_measured(rng, ups, lost):
    sent = flawed(packet(rng, ups=ups), pull_hz=500, gain_db=0.5)
    capture = Capture.from_samples(received(rng, sent[lost:], hz=4e3), sample_rate=RATE)
    found = estimates(find_bursts(capture, FrontEnd("lora")))
    assert np.isnan([found[name] for name in ("turn_on_hz", "settling_hz", "droop_db")]).all()
    assert found["carrier_hz"] == pytest.approx(4e3, abs=10)
    assert found["iq_gain_db"] == pytest.approx(0.5, abs=0.1)


def node(rng, name, sf=7, *, hz=0.0, count=10):
    sent = flawed(packet(rng, sf), gain_db={"one": 0.5, "other": -0.5, "new": 0}[name])
    return find_bursts(on_air(rng, [sent] * count, hz=hz), FrontEnd("lora")).replace(device=name)


def test_a_waveform_method_judges_only_the_format_that_it_learned(rng, tmp_path, caplog):
    slow = node(rng, "new", 9, count=12)
    bursts = Bursts.concatenate([node(rng, "one"), node(rng, "other"), slow[:5]])
    rfprint.train(bursts, "dtcwt", equalize=True).save(tmp_path / "model")
    assert "left out: 5, and with them new" in caplog.text
    model, own = rfprint.Model.load(tmp_path / "model"), node(rng, "one", count=3)
    mixed = model.verify(Bursts.concatenate([own, slow]), claim="one")
    assert [each.cause for each in mixed] == [None] * 3 + ["format"] * 12
    alone = [each.score for each in model.verify(own, claim="one")]
    assert [each.score for each in mixed[:3]] == pytest.approx(alone, rel=1e-3)
    with pytest.raises(RfprintError, match="its format"):
        model.enroll(slow.replace(device="one"))


def test_a_model_of_unknown_tuning_knows_a_node_on_another_channel(rng):
    model = rfprint.train(Bursts.concatenate([node(rng, "one", hz=3e3), node(rng, "other")]))
    moved = node(rng, "one", hz=-127e3, count=3).replace(center_frequency=868.23e6)
    assert "mismatch" not in {each.verdict for each in model.verify(moved, claim="one")}
    assert {each.verdict for each in model.verify(moved, claim="other")} == {"mismatch"}


def test_a_survey_is_sure_of_clean_nodes():
    fleet = Fleet("lora", devices=3)
    air = fleet.record_shared(fleet.turns(count=20), snr_db=30).capture
    assert [each.doubt for each in rfprint.survey(air).emitters] == [""] * 3
