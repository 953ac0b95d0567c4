"""The Wi-Fi search against a lag-16 correlation in SciPy, and the cost of a frame."""

import zlib

import numpy as np
from scipy import ndimage

from benchmarks.harness import Row, race
from rfprint.bursts import Bursts
from rfprint.signals import wifi
from rfprint.signals.sampling import Sampler
from rfprint.signals.wifi import coding, transmit

RATE = 20e6
SENDER = "02:00:00:00:00:01"
BLOCK = 2**20


def find(samples, sampler=None):
    detector = wifi.detector(RATE)
    detector.sampler = sampler
    found = [detector.push(samples[at : at + BLOCK]) for at in range(0, len(samples), BLOCK)]
    return Bursts.concatenate([*found, detector.flush()])


def scipy_search(samples):
    """Where the normalised lag-16 correlation rises past one half, in blocks that fit the cache."""
    size, starts = 2**16, []
    for first in range(0, len(samples) - 160, size - 160):
        block = samples[first : first + size]
        correlation = ndimage.uniform_filter1d(block[16:] * block[:-16].conj(), 128)
        power = ndimage.uniform_filter1d(np.abs(block[16:]) ** 2, 128)
        above = (np.abs(correlation) > 0.5 * power)[71:-72]
        starts.extend(first + 72 + np.flatnonzero(above[1:] & ~above[:-1]))
    return np.array(starts)


def channel(rng, *, samples, frames):
    """Evenly spaced frames of 100 to 300 octets, at all legacy rates and 30 dB."""
    stream = (rng.standard_normal(2 * samples, np.float32) * 0.0224).view(np.complex64)
    starts = (np.arange(frames) * samples // frames) + 1000
    for index, start in enumerate(starts):
        payload = rng.integers(0, 256, (1, rng.integers(72, 273)), np.uint8)
        mbps = list(coding.LEGACY_MODES)[index % len(coding.LEGACY_MODES)]
        frame = transmit.modulate(transmit.data_frames(SENDER, payload)[0], mbps=mbps)
        turns = rng.uniform(-50e3, 50e3) / RATE * np.arange(len(frame))
        stream[start : start + len(frame)] += frame * np.exp(2j * np.pi * turns)
    return stream, starts


def saturated(rng, *, samples):
    """1,500-octet frames at 54 Mb/s from four senders, each acknowledged, with no time to spare."""
    ack = b"\xd4\0\0\0" + bytes(6)
    ack = np.frombuffer(ack + zlib.crc32(ack).to_bytes(4, "little"), np.uint8)
    round_of_all = []
    for sender in range(4):
        payload = rng.integers(0, 256, (1, 1472), np.uint8)
        data = transmit.data_frames(f"02:00:00:00:00:0{sender}", payload)[0]
        round_of_all += [transmit.modulate(data, mbps=54), np.zeros(320)]
        round_of_all += [transmit.modulate(ack, mbps=24), np.zeros(680)]
    once = np.concatenate(round_of_all).astype(np.complex64)
    stream = np.tile(once, rounds := samples // len(once))
    stream += (rng.standard_normal(2 * len(stream), np.float32) * 0.0224).view(np.complex64)
    return stream, 8 * rounds


def run():
    rng = np.random.default_rng(0)
    sparse, starts = channel(rng, samples=2**20, frames=10)
    assert np.array_equal(find(sparse).position, starts)
    distances = np.abs(scipy_search(sparse)[:, None] - starts)
    assert distances.min(0).max() < 160  # it also fires where a frame ends, having no second stage

    idle, _ = channel(rng, samples=2**23, frames=0)
    assert len(find(idle)) == len(scipy_search(idle)) == 0
    ours, peer = race(lambda: find(idle), lambda: scipy_search(idle))
    detail = f"{len(idle) / ours / 1e6:.0f} MS/s against {len(idle) / peer / 1e6:.0f} MS/s"
    yield Row("Wi-Fi search through idle samples, against SciPy", peer / ours, "x", 4, detail)

    busy, starts = channel(rng, samples=10**7, frames=1000)
    found = find(busy)
    assert list(found.sender) == [SENDER] * len(starts)
    assert (found.measured["image_i_variance"] > 0).all()
    (seconds,) = race(lambda: find(busy))
    yield Row(
        "Wi-Fi detection, decoding and the whole-frame fit, per frame",
        seconds / len(starts) * 1e6,
        "µs",
        detail=f"simulated, 2,000 frames a second: {len(busy) / RATE / seconds:.1f}x real time",
    )

    full, count = saturated(rng, samples=10**7)
    sampler = Sampler(100)
    assert len(find(full, sampler)) + sampler.skipped.total() == count
    whole, sampled = race(lambda: find(full), lambda: find(full, Sampler(100)))
    detail = f"simulated, {count / len(full) * RATE:,.0f} frames a second"
    what = "Wi-Fi detection on a saturated channel"
    yield Row(f"{what}, measured whole", len(full) / RATE / whole, "x real time", detail=detail)
    what += ", 100 frames a second of each sender"
    yield Row(what, len(full) / RATE / sampled, "x real time", 1, detail)
