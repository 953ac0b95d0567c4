"""A transmitter's flaws, from a burst beside the ideal waveform that it was meant to be.

Both are cut into blocks, short enough that the oscillator holds still and long enough that the
channel is one gain in each FFT bin. With ``x`` the ideal at unit power, bin k of block n is::

    gain[n] channel[k] exp(j w[k] clock t[n]) FFT(x + image conj(x) + leakage + cubic x (|x|^2 - 2))

The receiver then adds an image of its own. That one turns at twice the carrier, which tells it
from the transmitter's. The gains and the channel are projected out; the rest is least squares.

Where two chains send the burst, the channel is the sum of theirs, and each one's image and cubic
pass through its own. Their leakages share one bin, and cannot be parted.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.dsp.spectra import power_of
from rfprint.hardware.estimates import Measurements
from rfprint.hardware.normal_equations import add_ripple, projected_gram, solve
from rfprint.hardware.oscillator import AT_SHIFT, fit_oscillator
from rfprint.hardware.prefixes import NO_PREFIXES, Prefixes, add_prefixes
from rfprint.hardware.terms import (
    MEASUREMENTS,
    drop_spoiled,
    fill_terms,
    fit_channel,
    load,
    part_chains,
    remove_wobble,
)
from rfprint.hardware.workspace import (
    CLOCK,
    CUBIC,
    IMAGE,
    LEAKAGE,
    MODEL,
    RECEIVER,
    RESIDUAL,
    SECOND_CUBIC,
    SECOND_IMAGE,
    SIZE,
    TERMS,
    workspace,
)
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

AT_IMAGE, _AT_CLOCK, AT_RECEIVER, AT_SECOND = map(
    MEASUREMENTS.index, ("image_i", "clock", "receiver_image_i", "second_image_i")
)
# The complex terms, and where each one's two parts go.
_PLACES = (
    (SECOND_IMAGE, AT_SECOND), (SECOND_CUBIC, AT_SECOND + 2),
    (IMAGE, AT_IMAGE), (LEAKAGE, AT_IMAGE + 2), (CUBIC, AT_IMAGE + 4), (RECEIVER, AT_RECEIVER),
)  # fmt: skip

_WOBBLE_SHOWS_BELOW = 0.007  # a larger misfit is noise, and removing wobble only costs signal
# A clock needs no second pass if it turns the outer bins by less than this, or than noise does.
_LINEAR_RAD = 0.03
_LEAST_BLOCKS = 3
_OF_A_CHAIN = "image_i", "image_q", "cubic_i", "cubic_q"
_DROWNED = 0.1  # of the other chain's power: that one's echoes then pass for a good part of it
_TAPER = (np.sqrt(2) * np.sin(np.pi * (np.arange(SIZE) + 0.5) / SIZE)).astype(np.float32)
_FLAT_BAND = 0.83  # of a signal's band: where it is strong enough to show the channel


class Blocks(NamedTuple):
    """Bursts' blocks end to end. Spectra are complex64 (blocks, SIZE), in FFT order."""

    received: Array  # less the DC, and the carrier as it has turned since instant 0
    ideal: Array  # of unit total power; zero in the bins that are not to be used
    instants: Array  # of each block's first sample, in samples
    counts: Array  # of the blocks in each burst
    taper: Array | None = None  # the window of mean square one that was put on both, if any
    prefixes: Prefixes = NO_PREFIXES
    # For bursts with prefixes, orthonormal rows of which a usual channel is a sum.
    smooth: Array = np.empty((0, 0), np.complex64)
    cubic: Array | None = None  # the amplifier's term, where a taper keeps `ideal` from giving it
    # Two chains' gains, (bursts, 2, bins), but for a factor and a delay; zero for one chain.
    chains: Array | None = None
    steady_from: float = 0.0  # the instant before which no block shows the oscillator


class Fit(NamedTuple):
    """One row a burst."""

    values: Array  # (bursts, MEASUREMENTS, the value and its variance)
    coupling: Array  # how far each chain's image follows an error in the receiver's

    @classmethod
    def empty(cls, count: int) -> "Fit":
        return cls(
            np.zeros((count, len(MEASUREMENTS), 2), np.float32), np.zeros((count, 2), complex)
        )

    def forget(self, bursts: Array | slice, *names: str) -> None:
        for name in names:
            self.values[bursts, MEASUREMENTS.index(name)] = 0

    @property
    def parted(self) -> Array:
        """Which bursts were fitted as two chains."""
        return np.asarray(self.coupling[:, 1] != 0)

    @property
    def measurements(self) -> Measurements:
        return dict(zip(MEASUREMENTS, map(tuple, self.values.transpose(1, 2, 0)), strict=True))


def fit_remade(
    received: Sequence[Array], ideal: Sequence[Array], *,
    carrier_hz: Array, rate: float, band_hz: float, first: int = 0, modulator: bool = True,
) -> Fit:  # fmt: skip
    """Fit single-carrier bursts to their remade waveforms of unit power, in tapered blocks.

    ``first`` is the instant of their first samples. The rest is as for :func:`fit_reference`.
    """
    counts = np.array([len(each) // SIZE for each in ideal])

    def spectra(rows: Sequence[Array]) -> Array:
        cut = np.concatenate([row[: n * SIZE] for row, n in zip(rows, counts, strict=True)])
        return np.asarray(scipy.fft.fft(cut.reshape(-1, SIZE) * _TAPER, norm="forward"), "c8")

    in_band = 2 * np.abs(np.fft.fftfreq(SIZE, 1 / rate)) < _FLAT_BAND * min(band_hz, rate)
    instants = first + SIZE * np.concatenate([np.arange(count) for count in counts])
    blocks = Blocks(spectra(received), spectra(ideal) * in_band, instants, counts, _TAPER)
    if modulator:
        blocks = blocks._replace(cubic=spectra([row * (abs(row) ** 2 - 2) for row in ideal]))
    return fit_reference(blocks, carrier_hz=carrier_hz, rate=rate, modulator=modulator)


def fit_reference(
    blocks: Blocks, *, carrier_hz: Array, rate: Array | float, modulator: bool = True
) -> Fit:
    """Fit each burst. ``carrier_hz`` is what was removed, and ``rate`` that of the blocks.

    ``modulator=False`` leaves image and amplifier out, for a signal that cannot show them.
    """
    taper = np.ones(SIZE) if blocks.taper is None else blocks.taper
    fit = Fit.empty(len(blocks.counts))
    carrier = carrier_hz / rate
    # The receiver's image, as far as it stays in the mirrored bin, and its phase in each block.
    kept = np.sinc(2 * carrier * SIZE) * np.exp(-2j * np.pi * carrier * (SIZE - 1))
    mirror = np.repeat(kept, blocks.counts) * np.exp(
        -4j * np.pi * np.repeat(carrier, blocks.counts) * blocks.instants
    )
    steady = np.fft.fft(taper, norm="forward").astype(np.complex64)
    cubic = blocks.cubic if modulator else blocks.ideal[:0]
    chains = (
        np.zeros((len(blocks.counts), 2, SIZE), "c8") if blocks.chains is None else blocks.chains
    )
    _fit_bursts(
        workspace(blocks.counts.max(initial=0)),
        blocks.received, blocks.ideal, _cubic(blocks.ideal) if cubic is None else cubic,
        steady, mirror, *blocks.prefixes, blocks.smooth, chains,
        blocks.instants - float(blocks.steady_from), blocks.counts, float(np.mean(taper**4)),
        fit.values, fit.coupling,
    )  # fmt: skip
    first, second = power_of(chains).sum(2).T
    fit.forget(first < _DROWNED * second, *_OF_A_CHAIN)
    fit.forget(second < _DROWNED * first, *(f"second_{name}" for name in _OF_A_CHAIN))
    if not modulator:
        fit.forget(slice(None), *_OF_A_CHAIN)
    hertz = np.reshape(rate, (-1, 1)) / (2 * np.pi)
    fit.values[:, AT_SHIFT] *= hertz ** np.array([1, 2])
    fit.values[~np.isfinite(fit.values).all(-1)] = 0
    return fit


def _cubic(ideal: Array) -> Array:
    """The spectrum of x (|x|^2 - 2), of twice as many bins, so that nothing folds into it."""
    half = ideal.shape[1] // 2
    padded = np.zeros((len(ideal), 4 * half), np.complex64)
    padded[:, :half], padded[:, -half:] = ideal[:, :half], ideal[:, half:]
    samples = scipy.fft.ifft(padded, norm="forward", overwrite_x=True)
    _cube(samples.reshape(-1))
    return np.asarray(scipy.fft.fft(samples, norm="forward", overwrite_x=True))


@kernel
def _cube(samples: Array) -> None:
    for at in range(len(samples)):
        sample = samples[at]
        gain = sample.real * sample.real + sample.imag * sample.imag - np.float32(2)
        samples[at] = complex(sample.real * gain, sample.imag * gain)


@kernel
def _fit_bursts(
    space: Array,
    received: Array,
    ideal: Array,
    cubic: Array,
    steady: Array,
    mirror: Array,
    prefixes: Array,
    tones: Array,
    smooth: Array,
    chains: Array,
    instants: Array,
    counts: Array,
    redundancy: float,
    values: Array,
    coupling: Array,
) -> None:
    first = 0
    for burst in range(len(counts)):
        own = slice(first, first + counts[burst])
        first += counts[burst]
        if counts[burst] >= _LEAST_BLOCKS:
            _fit_burst(
                space, received[own], ideal[own], cubic[own], steady, mirror[own], prefixes[own],
                tones, smooth, chains[burst], instants[own], redundancy, values[burst],
                coupling[burst],
            )  # fmt: skip


@kernel
def _fit_burst(
    space: Array,
    received: Array,
    ideal: Array,
    cubic: Array,
    steady: Array,
    mirror: Array,
    prefixes: Array,
    tones: Array,
    smooth: Array,
    chains: Array,
    instants: Array,
    redundancy: float,
    values: Array,
    coupling: Array,
) -> None:
    count, middle, first = len(ideal), 0.0, 0
    for instant in instants:
        middle, first = middle + instant / count, first + (instant < 0)
    times, advances = np.empty(count), np.empty(count)
    turns, clock = load(space, received, ideal), 0.0
    lowest = SECOND_IMAGE if chains[1, 1] != 0 else IMAGE
    for _ in range(5):
        for block in range(count):
            times[block] = instants[block] - middle
            advances[block] = times[block] * clock
        power = fit_channel(space, received, advances, turns)
        spoiled, misfit = drop_spoiled(space, count)
        wobbles = misfit < _WOBBLE_SHOWS_BELOW
        weak = not wobbles and len(prefixes) > 0 and prefixes[-1, 0] != 0
        if weak:
            add_prefixes(space, prefixes, tones, advances, turns)
        fill_terms(space, cubic, steady, mirror, times, turns)
        if lowest < IMAGE:
            part_chains(space, count, chains)
        if wobbles:
            remove_wobble(space, count, lowest)
        gram, by_block = projected_gram(space, count, power, lowest)
        used = bins = 0
        for block in range(count):
            used += by_block[block, MODEL] != 0
        for k in range(SIZE):
            bins += power[k] != 0
        if used < _LEAST_BLOCKS:
            return
        freedom = int((used - 1) * (bins - 1 - 2 * wobbles) - (TERMS - lowest))
        if weak:
            freedom = add_ripple(space, gram, freedom, power, smooth)
        coefficients, inverse, noise = solve(gram, freedom, redundancy)
        step = coefficients[CLOCK].real
        clock += step
        turned_rad = abs(step) * times[-1] * np.pi
        if not spoiled and not turned_rad > max(_LINEAR_RAD, math.sqrt(misfit / 2)):
            break

    for term, at in _PLACES:
        if term >= lowest:
            values[at, 0], values[at + 1, 0] = coefficients[term].real, coefficients[term].imag
            values[at, 1] = values[at + 1, 1] = noise * inverse[term, term].real / 2
    values[_AT_CLOCK, 0], values[_AT_CLOCK, 1] = clock, noise * inverse[CLOCK, CLOCK].real / 2
    phases, errors = np.empty(count), np.empty(count)
    for block in range(count):
        model = by_block[block, MODEL].real
        errors[block] = noise / (2 * model)  # infinite for a block that was dropped
        left = by_block[block, RESIDUAL]
        for term in range(TERMS):
            left -= by_block[block, term] * coefficients[term]
        turned = math.atan2(turns[block].imag, turns[block].real)
        phases[block] = left.imag / (model + 1e-30) - turned
    fit_oscillator(phases[first:], errors[first:], times[first:], values)
    for chain, term in enumerate((IMAGE, SECOND_IMAGE)):
        coupling[chain] = inverse[term, RECEIVER] / inverse[RECEIVER, RECEIVER].real
