import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from rfprint.bursts import Bursts, FrontEnd
from rfprint.signals import family
from rfprint.signals.ble import packets

FINE = 100  # steps to a symbol


class Air:
    """A capture made the slow way, with none of the package's modulator or simulator."""

    def __init__(self, rate, microseconds, rng, *, snr_db=30):
        self.rate, self.rng = rate, rng
        self.time_us = np.arange(round(microseconds * rate / 1e6)) * 1e6 / rate
        normal = rng.standard_normal((len(self.time_us), 2)) @ [1, 1j]
        self.samples = normal * np.sqrt(10 ** (-snr_db / 10) * rate / 2e6)

    def send(
        self, at_us, sender="a0:b1:c2:d3:e4:f5", *, hz=0.0, channel=37, octets=20, bits=None,
        pdu_type="ADV_IND", index=0.5, bt=0.5, clock_ppm=0.0, hz_per_us=0.0, image=0j, leakage=0j,
        lead_us=12.0, tail_us=4.0, ramp_us=3.0, gain=1.0,
    ):  # fmt: skip
        if bits is None:
            bits = packets.packet(
                sender, self.rng.bytes(octets), channel=channel, pdu_type=pdu_type
            )
        steps = np.repeat(np.pad(2.0 * bits - 1, 40), FINE)
        smooth = gaussian_filter1d(steps, FINE * np.sqrt(np.log(2)) / (2 * np.pi * bt))
        symbols = (np.arange(len(steps)) + 1) / FINE - 40
        time_us = self.time_us - at_us
        turns = np.interp(time_us * (1 + clock_ppm / 1e6), symbols, np.cumsum(smooth) / FINE)
        sent = np.exp(1j * np.pi * index * turns)
        inside_us = np.minimum(time_us + lead_us, len(bits) + tail_us - time_us)
        envelope = gain * np.clip(inside_us / ramp_us + 0.5, 0, 1)
        carrier = self.rng.random() + (hz * time_us + hz_per_us * time_us**2 / 2) / 1e6
        self.samples += (
            envelope * (sent + image * sent.conj() + leakage) * np.exp(2j * np.pi * carrier)
        )

    def bursts(self, cuts=()):
        detector = family("ble").detector(self.rate, FrontEnd("ble"))
        parts = [detector.push(part) for part in np.split(self.samples.astype("c8"), cuts)]
        return Bursts.concatenate([*parts, detector.flush()])


@pytest.fixture
def air(rng):
    return lambda rate, microseconds, **options: Air(rate, microseconds, rng, **options)
