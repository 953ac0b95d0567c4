"""A LoRa transmitter's flaws, from its first eight up-chirps.

With the chirp s taken off, and f its frequency, what is left is fitted by least squares to

    a(t)                          straight between knots: the carrier, its settling, and the droop
    + (b + c t) f + d f^2         timing, the clock, and the channel
    + l / s + g / s^2             the transmitter's leakage and image

The fit is linear in the samples, so it holds below the noise. It needs the phase to be small, so
the phases of short blocks are fitted first, to the same terms, and taken off.
"""

import math

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.phasors import phasor
from rfprint.hardware.estimates import GAIN_DB, SKEW_DEG, Feature, Measurements
from rfprint.signals.framed.format import AnyFormat, Frames
from rfprint.signals.lora.chirps import USUAL_UP, Slots, chirp
from rfprint.support.arrays import Array

DROOP_S = 8.192e-3  # the preamble at spreading factor 7 and 125 kHz
_KNOTS_S = 1.024e-3 * np.array([0, 0.25, 0.5, 1, 2, 3])  # and one at each later chirp
_WRAP_CHIPS = 2  # either side of a wrap, which every filter rounds
_BLOCK_SNR, _LEAST_BLOCK = 16.0, 8  # at which a block's phase can be unwrapped; in chips
_MOST_CLIPPED = 0.03  # of the samples. With more, the envelope is the receiver's
_NOISE_PEAK = 5.0  # of its mean power, which noise passes once in 150
_PPM_HZ = 868.0

# Spreads and drifts are engineering assumptions. One crystal of ±10 or ±20 ppm, often outdoors,
# drives carrier and clock. The amplifier pulls the oscillator as it comes on, and droops as it
# warms and the battery sags. Leakage and IQ are as Wi-Fi's; direct modulation has none.
FEATURES = (
    Feature("carrier_hz", "carrier", "Hz", 8 * _PPM_HZ, 0.7 * _PPM_HZ, imitable=True,
            tolerance=2 * _PPM_HZ, per_receiver_ppm=_PPM_HZ),
    Feature("clock_ppm", "chip clock", "ppm", 8, 0.7, imitable=True, tolerance=2,
            per_receiver_ppm=1),
    Feature("turn_on_hz", "carrier at turn-on", "Hz", 300, 20, tolerance=40,
            proportional_above=300),
    Feature("settling_hz", "carrier in the first millisecond", "Hz", 150, 10, tolerance=20,
            proportional_above=150),
    Feature("late_hz", "carrier in the next two", "Hz", 30, 3, tolerance=6, proportional_above=45),
    Feature("droop_db", "droop", "dB", 0.15, 0.02, tolerance=0.04, proportional_above=0.3),
    Feature("leakage_i_percent", "carrier leakage in I", "%", 1.1, 0.15, tolerance=0.3),
    Feature("leakage_q_percent", "carrier leakage in Q", "%", 1.1, 0.15, tolerance=0.3),
    Feature("iq_gain_db", "IQ imbalance", "dB", 0.17, 0.02, tolerance=0.035),
    Feature("iq_skew_deg", "IQ skew", "°", 1.15, 0.12, tolerance=0.23),
)  # fmt: skip
_NAMES = ("shift_hz", *(each.name for each in FEATURES[1:]))
_ENVELOPE = _NAMES.index("droop_db")  # it and those after it read the envelope
_TURN_ON = slice(_NAMES.index("turn_on_hz"), _ENVELOPE + 1)  # these count from the first chirp


def measure(form: AnyFormat, bursts: Bursts, frames: Frames) -> Measurements:
    """FEATURES, but for the carrier's ``shift_hz``."""
    samples, per_chip, origin = frames.baseband
    size = len(form.sync_word) // USUAL_UP
    found = np.full((len(bursts), len(_NAMES), 2), np.nan)
    found[:, 0] = 0, form.bandwidth_hz**2
    for row in np.flatnonzero(frames.found).tolist():
        ups = min(int(frames.symbols[row, 0]), USUAL_UP)
        chip_snr = frames.level[row] ** 2 / (frames.misfit[row] + 1e-30) * per_chip
        block = round(per_chip * np.clip(_BLOCK_SNR / chip_snr, _LEAST_BLOCK, size / 4))
        found[row] = _fit(samples[row], origin[row], per_chip, size, ups, block, form.symbol_rate)
        if not _turns_on(frames, row, size):
            found[row, _TURN_ON] = np.nan
    found[bursts.clipped > _MOST_CLIPPED, _ENVELOPE:] = np.nan
    return {name: (found[:, at, 0], found[:, at, 1]) for at, name in enumerate(_NAMES)}


def _turns_on(frames: Frames, row: int, size: int) -> bool:
    """Whether the first chirp that was heard is the packet's first: a capture may begin later."""
    samples, per_chip, origin = frames.baseband
    tone = Slots(samples[row], origin[row] - size * per_chip, per_chip, size, 1).dechirped[0]
    tone = tone[: -round(_WRAP_CHIPS * per_chip)]
    if not len(tone := tone[tone != 0]):
        return bool(frames.symbols[row, 0] == USUAL_UP)
    noise = _NOISE_PEAK * frames.misfit[row] / len(tone)
    return bool(abs(tone.mean()) ** 2 < frames.level[row] ** 2 / 4 + noise)


def _fit(
    samples: Array, origin: float, per_chip: float, size: int, ups: int, block: int, rate: float
) -> Array:
    """The value and variance of each of _NAMES."""
    delay, clock = _rough_timing(Slots(samples, origin, per_chip, size, ups), size)
    chips = (np.arange(len(samples)) - origin) / per_chip
    chips += clock * chips - delay
    used = (np.abs(chips % size - size / 2) < size / 2 - _WRAP_CHIPS) & (samples != 0)
    used = np.flatnonzero(used & (chips > 0) & (chips < ups * size))
    chips, ideal = chips[used], chirp(chips[used], size).conj()
    tones, time_s, sweep = samples[used] * ideal, chips / rate, chips % size / size - 0.5

    ends_s = size / rate * np.arange(1, ups + 1)
    knots = np.union1d(_KNOTS_S[ends_s[-1] > _KNOTS_S], ends_s[ends_s > _KNOTS_S[-1] + 1e-9])
    knots = np.union1d(knots, ends_s[-1:])
    hats = _hats(knots, time_s)
    terms = np.vstack([hats, sweep, sweep**2, sweep * (chips / (ups * size) - 0.5)])

    starts = np.arange(0, max(len(tones) - block // 2, 1), block)
    means = np.add.reduceat(terms, starts, 1) / np.diff(starts, append=len(tones))
    phases = np.unwrap(np.angle(np.add.reduceat(tones, starts)))
    # A knot that no block reaches takes its neighbour's phase.
    steps = 0.05 * np.diff(np.eye(len(knots), len(terms)), axis=0)
    rough = np.linalg.lstsq(np.vstack([means.T, steps]), np.r_[phases, 0 * knots[1:]])[0]
    tones = tones * phasor(-rough @ terms)

    design = np.vstack([terms, ideal, ideal**2])
    inverse = np.linalg.inv(design.conj() @ design.T + 1e-6 * np.eye(len(design)))
    fitted = inverse @ (design.conj() @ tones)
    level = fitted[: len(knots)] @ hats.mean(1)
    noise = np.mean(np.abs((tones - fitted @ design) / level) ** 2) / 2
    fitted = fitted / level + 1j * np.r_[rough, 0, 0]

    def term(weights: Array, part: Array = fitted.imag, zero: float = 0.0) -> tuple[float, float]:
        own = slice(len(weights))
        return zero + weights @ part[own], noise * (weights @ inverse.real[own, own] @ weights)

    def hertz(first_s: float, last_s: float) -> Array:
        first, last = _hats(knots, np.array([first_s, last_s])).T
        return np.asarray((last - first) / (2 * np.pi * (last_s - first_s)))

    settled_s = min(_KNOTS_S[-1], knots[-1] / 2)
    carrier, unit = hertz(settled_s, knots[-1]), np.eye(len(design))
    early = time_s < DROOP_S
    centred_s = time_s[early] - time_s[early].mean() if early.any() else time_s[early]
    tilt = hats[:, early] @ centred_s / (centred_s @ centred_s + 1e-30) * DROOP_S
    return np.array([
        term(carrier),
        term(unit[-3] * 1e6 / (2 * np.pi * ups * size), zero=1e6 * clock),
        term(hertz(0, _KNOTS_S[1]) - carrier),
        term(hertz(0, _KNOTS_S[3]) - carrier),
        term(hertz(_KNOTS_S[3], _KNOTS_S[-1]) - carrier if settled_s == _KNOTS_S[-1] else 0 * tilt),
        term(-20 / math.log(10) * tilt, fitted.real),
        term(100 * unit[-2], fitted.real),
        term(100 * unit[-2]),
        term(GAIN_DB * unit[-1], fitted.real),
        term(SKEW_DEG * unit[-1]),
    ])  # fmt: skip


def _hats(knots: Array, times: Array) -> Array:
    """Each knot's weight in a line drawn straight between them: (knots, times)."""
    places = np.interp(times, knots, np.arange(len(knots)))
    return np.asarray(np.maximum(1 - np.abs(places - np.arange(len(knots))[:, None]), 0))


def _rough_timing(slots: Slots, size: int) -> tuple[float, float]:
    """The first chirp's delay in chips, and the share by which the clock is fast.

    Over a slow preamble, a crystal's error comes to more than the linear fit can follow.
    """
    tones = slots.dechirped[1:]
    half = tones.shape[1] // 2
    first, second = tones[:, :half].sum(1), tones[:, half:].sum(1)
    within = np.unwrap(np.angle(second * first.conj())) / np.pi
    between = np.angle((first + second)[1:] * (first + second)[:-1].conj()) / (2 * np.pi)
    early = (within[1:] + within[:-1]) / 2 - between
    # Each step between chirps also turns by what the delay has changed, which is far less.
    slope, start = np.polyfit(size * (2 + np.arange(len(early))), early, 1)
    return -start, slope
