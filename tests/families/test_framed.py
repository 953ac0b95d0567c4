"""A family that states only its sync word, modem and priors gets all the rest."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from rfprint import Bursts
from rfprint.bursts import FrontEnd
from rfprint.io import Capture
from rfprint.signals.sampling import Sampler

WRITTEN = runpy.run_path(str(Path(__file__).with_name("beacons.py")))
FAMILY, RATE, PERIOD = WRITTEN["Beacons"]("beacons"), 1e6, 6000


def on_air(rng, addresses, *, hz=-230e3, leakage=0.0, cubic=0.0):
    samples = rng.standard_normal((PERIOD * (len(addresses) + 1), 2)) @ [0.02, 0.02j]
    for place, address in enumerate(addresses):
        bits = WRITTEN["beacon"](bytes.fromhex(address) + rng.bytes(56))
        sent = FAMILY.formats[0].modulate(bits, first=-3.03, step=0.1, count=5340)
        sent = sent * (1 + cubic * abs(sent) ** 2) + leakage
        turns = rng.random() + hz / RATE * np.arange(len(sent))
        samples[500 + PERIOD * place :][: len(sent)] += sent * np.exp(2j * np.pi * turns)
    return samples.astype(np.complex64)


def found(samples, cuts=(), sampler=None):
    detector = FAMILY.detector(RATE, FrontEnd("beacons"))
    detector.sampler = sampler
    return Bursts.concatenate([*map(detector.push, np.split(samples, cuts)), detector.flush()])


def test_frames_are_found_once_cut_and_fitted(rng):
    samples = on_air(rng, ["00a1"] * 8, leakage=0.03, cubic=-0.05)
    assert FAMILY.recognizes(Capture.from_samples(samples, sample_rate=RATE))
    bursts = found(samples, np.sort(rng.integers(len(samples), size=9)))
    assert bursts.sender.tolist() == ["00a1"] * 8
    np.testing.assert_allclose(bursts.position, 530 + PERIOD * np.arange(8), atol=1)
    carrier_hz, leakage, cubic = FAMILY.estimator().measure(bursts).values.mean(0)
    assert carrier_hz == pytest.approx(-230e3, abs=5)
    assert leakage == pytest.approx(0.03 / 0.9, abs=0.005)
    assert cubic == pytest.approx(-0.05 / 0.9, abs=0.008)


def test_rows_are_synchronised_as_the_stream_was(rng):
    bursts = found(on_air(rng, ["00a1", "00b2"]))
    rows = Bursts.from_rows([*bursts.rows(), np.zeros(900)], sample_rate=RATE)
    again = FAMILY.synchronize(rows)
    assert again.sender.tolist() == ["00a1", "00b2", ""]
    np.testing.assert_allclose(again.start[:2], bursts.start, atol=0.2)
    assert FAMILY.estimator().measure(again).cause.tolist() == ["", "", "unreadable"]


def test_under_overload_a_quiet_sender_is_still_measured_and_the_rest_are_counted(rng):
    addresses, sampler = (["00a1"] * 19 + ["00b2"]) * 4, Sampler(15, seed=0)
    sampler.confirm(addresses)
    senders = found(on_air(rng, addresses), sampler=sampler).sender.tolist()
    assert senders.count("00b2") == 4
    assert senders.count("00a1") == 76 - sampler.skipped["00a1"] < 40
