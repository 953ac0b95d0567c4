"""Signals built from their equations, with no part of the simulator."""

import numpy as np
import pytest

from rfprint.bursts import Bursts, FrontEnd
from rfprint.io import Capture
from rfprint.signals import generic


class Bench:
    rate = 250e3

    def __init__(self, rng):
        self.rng = rng

    def bits(self, count, ones=0.5):
        return (self.rng.random(count) < ones).astype(int)

    def noise(self, count, power=1.0):
        return self.rng.standard_normal(2 * count).view(complex) * (power / 2) ** 0.5

    def ook(
        self,
        bits,
        *,
        coding="width",
        unit=60,
        clock_ppm=0,
        widening=0,
        ramp=4,
        pull_hz=0,
        settle=10,
        restarts=False,
    ):
        """Pulses with straight ramps, whose middles fall on the keyed instants plus 20."""
        if coding == "width":
            on, width = 3 * np.arange(len(bits) + 1), np.append(1 + bits, 1)
        elif coding == "position":
            on, width = np.append(0, np.cumsum(3 + 2 * bits)), np.ones(len(bits) + 1)
        else:
            chips = bits if coding == "level" else np.c_[bits, 1 - bits].ravel()
            chips = np.r_[1, 0, chips, 0, 1]
            edges = np.flatnonzero(np.diff(chips, prepend=0, append=0))
            on, width = edges[::2], np.diff(edges)[::2]
        unit = unit / (1 + clock_ppm / 1e6)
        on, off = 20 + on * unit, 20 + (on + width) * unit + widening
        time = np.arange(int(off[-1]) + 20)
        pulse = np.maximum(np.searchsorted(on - ramp, time) - 1, 0)
        age = time - on[pulse]
        envelope = np.clip(np.minimum(age, off[pulse] - time) / ramp + 0.5, 0, 1)
        settling = -pull_hz / self.rate * settle * np.exp(-np.maximum(age, 0) / settle)
        if restarts:
            settling = settling + self.rng.random(len(on))[pulse]
        return envelope * np.exp(2j * np.pi * settling)

    def fsk(self, bits, *, unit=20, deviation_hz=20e3, clock_ppm=0):
        edges = np.arange(len(bits) + 1) * unit / (1 + clock_ppm / 1e6)
        turns = np.append(0, np.cumsum((2 * bits - 1) * np.diff(edges))) * deviation_hz / self.rate
        return np.exp(2j * np.pi * np.interp(np.arange(int(edges[-1])), edges, turns))

    def bpsk(self, bits, *, unit=20, clock_ppm=0):
        """Raised-cosine pulses with a roll-off of one half."""
        time = np.arange(len(bits) * unit) / unit * (1 + clock_ppm / 1e6) - 0.5 + 1e-7
        nearby = np.round(time).astype(int)[:, None] + np.arange(-4, 5)
        lag = time[:, None] - nearby
        pulse = np.sinc(lag) * np.cos(np.pi * lag / 2) / (1 - lag**2)
        return (np.pad(2.0 * bits - 1, 8)[nearby + 8] * pulse).sum(1).astype(complex)

    def stream(self, packets, *, gap=5000, lead=None, noise=1e-3, carrier_hz=31e3, dc=0):
        """The packets with idle between them, and where each begins."""
        lead = gap if lead is None else lead
        parts = [np.zeros(lead)]
        for packet in packets:
            parts += [packet * np.exp(2j * np.pi * self.rng.random()), np.zeros(gap)]
        starts = np.cumsum([len(part) for part in parts])[:-1:2]
        samples = np.concatenate(parts)
        samples = samples * np.exp(2j * np.pi * carrier_hz / self.rate * np.arange(len(samples)))
        return (samples + self.noise(len(samples), noise) + dc).astype(np.complex64), starts

    def calibrate(self, samples, **stated):
        capture = Capture.from_samples(samples, sample_rate=self.rate)
        return generic.calibrate([capture], FrontEnd(**stated))

    def detect(self, samples, front_end=None, *, cuts=(), rate=None):
        detector = generic.detector(rate or self.rate, front_end or self.calibrate(samples))
        parts = [detector.push(block) for block in np.split(samples, cuts)]
        return Bursts.concatenate([*parts, detector.flush()])

    def bursts(self, packets, **options):
        return self.detect(self.stream(packets, **options)[0])


@pytest.fixture
def bench(rng):
    return Bench(rng)


@pytest.fixture(scope="module")
def lasting_bench():
    return Bench(np.random.default_rng(1))
