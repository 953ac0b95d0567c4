"""A fingerprint belongs to the radio: not to the receiver, and not to a copy of its edges."""

import numpy as np
import pytest
from scipy.signal import lfilter

import rfprint
from rfprint.dataset import find_bursts
from rfprint.features.keying import KeyingEstimator
from rfprint.simulation import Fleet, Hardware, replay, software_copy


def controlled(samples, memory):
    level = lfilter([1 - memory], [1, -memory], np.abs(samples))
    return samples / (1 + 3 * level / np.abs(samples).max())


def clipped(samples):
    return (3 * samples / np.abs(samples).max()).view(np.float32).clip(-1, 1).view(np.complex64)


RECEIVERS = {
    "clipping": clipped,
    "gain steps": lambda samples: samples * (1 + np.arange(len(samples)) // 9001 % 2),
    "fast gain": lambda samples: controlled(samples, 0.96),
    "slow gain": lambda samples: controlled(samples, 0.998),
    "swapped": lambda samples: 1j * samples.conj(),
    "few bits": lambda samples: np.round(samples / samples[:2000].std()),
}


@pytest.fixture(scope="module", params=["ook", "fsk"])
def trained(request):
    fleet = Fleet(request.param, devices=3)
    return fleet, rfprint.train(fleet.bursts(count=12))


@pytest.mark.parametrize("receiver", RECEIVERS)
def test_a_receiver_does_not_turn_a_device_away(trained, receiver):
    fleet, model = trained
    words = []
    for name in fleet.names:
        samples = RECEIVERS[receiver](fleet.record(name, session=1, count=4).samples)
        capture = rfprint.Capture.from_samples(samples.astype("c8"), sample_rate=250e3)
        words += [each.verdict for each in model.verify(capture, claim=name)]
    assert len(words) >= 12 and words.count("mismatch") <= 1


@pytest.mark.parametrize("rate", [320e3, 1e6, 2.4e6])
def test_a_device_is_known_at_another_rate(trained, rate):
    fleet, model = trained
    faster = Fleet(fleet.signal, devices=3, sample_rate=rate)
    later = faster.bursts(sessions=[1], count=3, front_end=model.front_end)
    verdicts = model.identify(later)
    assert [each.best for each in verdicts] == later.device.tolist()
    assert {each.verdict for each in verdicts} <= {"known", "unproven"}


@pytest.mark.parametrize("signal", ["ook", "fsk", "bpsk"])
@pytest.mark.parametrize("snr_db", [20, 12, 6])
def test_stated_variances_cover_the_errors(signal, snr_db, rng):
    settings = {"payload_symbols": 400} if signal == "bpsk" else {}
    clean = Fleet(signal, devices=1, **settings).bursts(count=20, snr_db=45)
    estimator = KeyingEstimator().fit(clean)
    noisy = rfprint.dsp.degrade(clean, snr_db=snr_db, rng=rng)
    found = estimator.measure(rfprint.signals.family(signal).synchronize(noisy))
    drifts = np.array([feature.drift for feature in estimator.features])
    squares = (found.values - estimator.measure(clean).values) ** 2 / (found.variances + drifts**2)
    assert "" not in found.kinds
    assert (np.nansum(squares, axis=0) < 4 * len(clean)).all()


def test_a_copy_keeps_the_timing_and_carrier_but_not_the_pull():
    radio = Hardware(carrier_ppm=40, clock_ppm=3000, pulse_error_s=9e-6, pull_hz=2000, rise_s=8e-6)
    bursts = Fleet("ook", hardware=[radio]).bursts(count=6)
    estimator = KeyingEstimator().fit(bursts)
    own, copied = (
        dict(zip((each.name for each in estimator.features), values.mean(0), strict=True))
        for values in (
            estimator.measure(each).values
            for each in (bursts, find_bursts(software_copy(bursts, offset_hz=5e3)))
        )
    )
    assert copied["clock_ppm"] == pytest.approx(own["clock_ppm"], abs=60)
    assert copied["pulse_width_us"] == pytest.approx(own["pulse_width_us"], abs=1)
    assert copied["carrier_hz"] == pytest.approx(own["carrier_hz"] + 5e3, abs=200)
    assert abs(copied["pull_hz"]) < 200 < own["pull_hz"]


def test_a_replay_adds_the_image_and_leakage_of_its_sdr():
    bursts = Fleet("ook", hardware=[Hardware(carrier_ppm=90)]).bursts(count=1, snr_db=60)
    capture = replay(bursts, sdr=Hardware(iq_phase_deg=4, leakage_dbc=-20))
    samples = capture.read(0, capture.sample_count)
    turns = bursts.carrier_hz[0] / 250e3 * np.arange(len(samples))
    own, image = (abs(samples @ np.exp(sign * 2j * np.pi * turns)) for sign in (-1, 1))
    assert image / own == pytest.approx(np.tan(np.radians(2)), rel=0.1)
    leakage = abs(samples.sum()) / len(bursts.row(0)) / bursts.signal_power[0] ** 0.5
    assert leakage == pytest.approx(0.1, rel=0.1)


def test_a_resonator_is_told_from_its_copy_and_from_a_synthesiser(bench):
    resonator, synthesiser = (
        bench.bursts([bench.ook(bench.bits(32), restarts=restarts) for _ in range(8)])
        for restarts in (True, False)
    )
    drifts = []
    for own, other in [(resonator, synthesiser), (synthesiser, resonator)]:
        estimator = KeyingEstimator().fit(own)
        assert "" not in estimator.measure(own).kinds
        assert set(estimator.measure(other).kinds) == {""}
        drifts.append(estimator.features[0].drift)
    assert drifts[0] > 5 * drifts[1]


@pytest.mark.parametrize("device", ["remote", "weather"])
def test_a_software_copy_of_a_real_resonator_is_refused(real_data, device):
    folder = real_data / "sensors" / "household" / "train" / device
    bursts = rfprint.load(folder, labelled=False).replace(device=device)
    verdicts = rfprint.train(bursts).verify(software_copy(bursts[:6]), claim=device)
    assert {each.verdict for each in verdicts} == {"mismatch"}
