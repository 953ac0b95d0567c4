import numpy as np
import pytest

import rfprint
from rfprint.dsp import degrade, resample
from rfprint.signals import wifi
from rfprint.signals.wifi import dsss
from rfprint.simulation import Fleet
from tests.wifi.air import SENDER, data_frame, detect, exact_starts, noise, scene, sent
from tests.wifi.test_measuring import estimates

FORMS = [{"mbps": 1}, {"mbps": 2}, {"mbps": 2, "short_preamble": True}]


def spread(octets, **form):
    """As `air.sent`: at 40 MS/s, and starting at sample 1."""
    return dsss.modulate(octets, oversampling=2, **form)[2 * dsss.SYMBOL - 1 :]


def test_the_standards_example_of_a_header():
    bits = "".join(map(str, dsss.header_bits(1, 192)))
    assert bits == "0101 0000 0000 0000 0000 0011 0000 0000 0101 1011 0101 0111".replace(" ", "")


def test_a_real_probe_request(real_data):
    bursts = rfprint.load(real_data / "wifi/dsss/probe_2412M_20M.cs16", labelled=False, rate=20e6)
    assert len(bursts) <= 2  # a faint acknowledgement follows
    bursts = bursts[0]
    assert (bursts.signal, *bursts.sender, *bursts.mode, *bursts.ssid) == (
        *("wifi", "18:31:bf:dc:2d:25", "802.11b 1 Mb/s", ""),
    )
    assert bursts.position == pytest.approx(2503, abs=20)
    # Its spectrum has the code's notch at the capture's lower edge: it is two channels down.
    assert bursts.carrier_hz == pytest.approx(-10e6 - 1100, abs=500)
    assert estimates(bursts, center_frequency=np.nan)[0]["carrier_hz"] == pytest.approx(
        -1100, abs=500
    )


@pytest.mark.parametrize(("rate", "snr_db"), [(20e6, 30), (25e6, 15), (40e6, 4)])
def test_both_formats_are_read_in_one_pass_through_echoes(rng, rate, snr_db):
    waves = [spread(data_frame(rng), **form) for form in FORMS] + [sent(data_frame(rng))]
    truth = scene(waves * 5, rng, rate=rate, snr_db=snr_db, gap=200, carrier_hz=3e5, echoes=True)
    bursts = detect(truth.samples + np.complex64(0.1), rate)
    assert exact_starts(bursts) == pytest.approx(truth.starts, abs=rate / 20e6)
    assert bursts.carrier_hz == pytest.approx(truth.carriers_hz, abs=3000)
    assert (bursts.sender == SENDER).mean() > 0.9
    assert bursts.snr_db.mean() == pytest.approx(snr_db, abs=1.5)
    assert [mode[6] for mode in bursts.mode] == list("bbba") * 5


@pytest.mark.parametrize("ppm", [-45, 45])
def test_the_longest_frame_survives_a_clock_error_which_is_measured(rng, ppm):
    wave = np.pad(spread(data_frame(rng, 2346)), 1000)
    samples = resample(wave, rate=40e6 * (1 + ppm * 1e-6), new_rate=20e6)
    bursts = detect(samples + noise(rng, len(samples), 1e-2))
    assert list(bursts.sender) == [SENDER]
    assert estimates(bursts)[0]["clock_ppm"] == pytest.approx(ppm, abs=1)


@pytest.mark.parametrize("form", FORMS)
def test_leakage_is_measured_whatever_the_payload(rng, form):
    frames = [data_frame(rng, 60).copy() for _ in range(6)]
    frames[0][24:-4] = 0  # which also fails its checksum, and leaves the preamble and header
    bursts = detect(scene([spread(each, **form) + 0.02j for each in frames], rng).samples)
    found, _ = estimates(bursts)
    assert found["dsss_leakage_percent"] == pytest.approx(2, abs=0.3)
    assert np.isnan(found["leakage_i_percent"]).all()


def test_a_faster_frame_is_a_burst_by_its_header(rng, monkeypatch):
    header = dsss.header_bits(11, 30)
    with monkeypatch.context() as patch:
        patch.setattr(dsss, "header_bits", lambda *_: header)
        wave = spread(data_frame(rng, 28))
    bursts = detect(scene([wave], rng).samples)
    assert (*bursts.mode, *bursts.sender) == ("802.11b 11 Mb/s", "")
    assert np.isfinite(estimates(bursts)[0]["dsss_phase_noise_db"]).all()


def test_added_noise_renews_the_carrier(rng):
    waves = [spread(data_frame(rng)), sent(data_frame(rng))] * 4
    clean = detect(scene(waves, rng).samples)
    noisy = wifi.synchronize(degrade(clean, snr_db=3, rng=rng))
    assert list(noisy.mode) == list(clean.mode)
    error_hz = np.abs(noisy.carrier_hz - clean.carrier_hz)
    assert error_hz.min() > 0 and error_hz.max() < 3000


def test_one_model_holds_both_formats_and_catches_an_evil_twin():
    fleets = [Fleet(devices=3, seed=3, sample_rate=20e6, mbps=mbps) for mbps in (1, 12)]
    days = [fleet.bursts(sessions=3, count=6) for fleet in fleets]
    model = rfprint.train(rfprint.Bursts.concatenate(days))
    later = fleets[0].bursts(sessions=[4], count=5)
    verdicts = model.identify(later, pool=5)
    assert [each.best for each in verdicts] == model.devices
    assert {each.verdict for each in model.verify(later, pool=5)} <= {"match", "unproven"}
    twin = later[later.device == "radio01"].replace(sender=fleets[0][0].address)
    assert {each.verdict for each in model.verify(twin, pool=5)} == {"mismatch"}


def test_a_method_that_compares_ofdm_preambles_leaves_802_11b_unjudged():
    ofdm, slow = (Fleet(devices=2, sample_rate=20e6, mbps=mbps).bursts(count=8) for mbps in (12, 1))
    model = rfprint.train(rfprint.Bursts.concatenate([ofdm, slow]), "dtcwt")
    assert {(each.verdict, each.cause) for each in model.verify(slow)} == {("poor", "format")}
    with pytest.raises(rfprint.RfprintError, match="physical method"):
        rfprint.train(slow, "dtcwt")
