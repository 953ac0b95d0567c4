"""The real household on one wide band: every sensor moved in frequency, and all talking at once."""

from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.signal

import rfprint
from benchmarks.harness import DATA
from rfprint import io

HOUSEHOLD = DATA / "sensors" / "household"
_LEVEL = 0.12  # of a sensor's amplitude against full scale, so that the sum seldom clips
_REACH = 0.44  # of the rate, either side: the first sensor, and the steady carrier
_FADE_S = 0.005


class Transmission(NamedTuple):
    """One of the household's files, as it lies in the mixture."""

    device: str
    source: Path
    start: int
    length: int
    carrier_hz: float  # the middle of the device's energy, from the mixture's centre


class Mixture(NamedTuple):
    samples: np.ndarray
    sample_rate: float
    transmissions: list[Transmission]

    @property
    def capture(self):
        return io.Capture.from_samples(
            self.samples, sample_rate=self.sample_rate, center_frequency=433.92e6
        )

    def write(self, folder, name="crowded"):
        """As an RTL-SDR's file, named so that rfprint and rtl_433 both know its rate."""
        path = Path(folder, f"{name}_433.92M_{self.sample_rate / 1e3:g}k.cu8")
        io.encode(self.samples, "cu8").tofile(path)
        return path

    def owners(self, positions, lengths, carriers_hz, *, within_hz=40e3):
        """For each burst, the index of the transmission that holds it, or -1."""
        _, _, start, length, carrier_hz = map(np.array, zip(*self.transmissions, strict=True))
        middles = (np.asarray(positions) + np.asarray(lengths) / 2)[:, None]
        holds = (start <= middles) & (middles < start + length)
        holds &= np.abs(np.asarray(carriers_hz)[:, None] - carrier_hz) < within_hz
        return np.where(holds.any(1), holds.argmax(1), -1)


def mixture(part="train", *, sample_rate=1e6, carrier_db=-10.0, spread_s=0.3, seed=0):
    """The files of ``part`` (train, test or strangers), beside a steady carrier.

    Each device has a channel of its own, the same in train and test, and sends its files in
    turn after random pauses of up to ``spread_s``. A file keeps its noise, spurs and harmonics,
    which fall on its neighbours. ``carrier_db`` is the carrier against a sensor, or None.
    """
    rng = np.random.default_rng(seed)
    folders = sorted(path for path in (HOUSEHOLD / part).iterdir() if path.is_dir())
    known = [HOUSEHOLD / part.replace("test", "train") / folder.name for folder in folders]
    spans_hz = np.array([_span_hz(rfprint.read(min(folder.iterdir()))) for folder in known])
    # The same room is left between any two devices, whose own widths differ.
    widths_hz = np.diff(spans_hz)[:, 0]
    room_hz = (2 * _REACH * sample_rate - widths_hz.sum()) / len(folders)
    lowest_hz = np.cumsum(widths_hz + room_hz) - widths_hz - room_hz - _REACH * sample_rate
    placed = []
    for folder, shift_hz in zip(folders, lowest_hz - spans_hz[:, 0], strict=True):
        position = 0
        for path in sorted(folder.iterdir()):
            capture = rfprint.read(path)
            position += round(rng.uniform(0.1, 1) * spread_s * sample_rate)
            samples = _moved(capture, sample_rate, shift_hz)
            carrier_hz = np.mean(_span_hz(capture)) + shift_hz
            placed.append(
                (Transmission(folder.name, path, position, len(samples), carrier_hz), samples)
            )
            position += len(samples)
    count = max(each.start + each.length for each, _ in placed) + round(0.05 * sample_rate)
    total = 0.03 * _LEVEL * rng.standard_normal(2 * count, np.float32).view(np.complex64)
    for each, samples in placed:
        total[each.start : each.start + each.length] += samples
    if carrier_db is not None:
        total += _LEVEL * 10 ** (carrier_db / 20) * _tone(_REACH, count)
    return Mixture(total, sample_rate, sorted((each for each, _ in placed), key=lambda e: e.start))


def _tone(frequency, count):
    return np.exp(2j * np.pi * frequency * np.arange(count)).astype(np.complex64)


def _span_hz(capture):
    """The outermost strong lines, which for FSK are its tones."""
    hertz, density = scipy.signal.welch(
        capture.samples, capture.sample_rate, nperseg=64, return_onesided=False, detrend=False
    )
    strong = hertz[density > 0.3 * density.max()]
    return strong.min(), strong.max()


def _moved(capture, sample_rate, shift_hz):
    """A capture at another rate and frequency. Its receiver's DC stays behind."""
    ratio = Fraction(round(sample_rate), round(capture.sample_rate))
    samples = capture.samples - capture.samples[:4096].mean()
    samples = scipy.signal.resample_poly(samples, ratio.numerator, ratio.denominator)
    fade = np.minimum(np.arange(len(samples)) / (_FADE_S * sample_rate), 1)
    samples *= fade * fade[::-1] * _LEVEL / np.quantile(np.abs(samples), 0.99)
    return (samples * _tone(shift_hz / sample_rate, len(samples))).astype(np.complex64)
