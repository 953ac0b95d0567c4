import numpy as np
import pytest

import rfprint
from rfprint.dsp import degrade
from rfprint.signals import family


@pytest.mark.parametrize("snr_db", [12, 9, 5])
def test_noise_does_not_turn_real_devices_into_strangers(real_data, rng, snr_db):
    bursts = rfprint.load(real_data / "ble" / "train.npz")
    model = rfprint.train(bursts[::2])
    weak = family("any").synchronize(degrade(bursts[1::2], snr_db=snr_db, rng=rng))
    assert np.mean([each.verdict == "unknown" for each in model.identify(weak)]) < 0.03
