"""A transmitter's flaws, from a burst beside the ideal waveform that it was meant to be.

Both are cut into blocks, short enough that the oscillator holds still and long enough that the
channel is one gain in each FFT bin. With ``x`` the ideal at unit power, bin k of block n is::

    gain[n] channel[k] exp(j w[k] clock t[n]) FFT(x + image conj(x) + leakage + cubic x (|x|^2 - 2))

The receiver then adds an image of its own. That one turns at twice the carrier, which tells it
from the transmitter's. The gains and the channel are projected out; the rest is least squares.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.bursts import MEASURED, MEASUREMENTS
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# The fit's terms, and the two signals whose products with them are needed.
_IMAGE, _LEAKAGE, _CUBIC, _CLOCK, _RECEIVER, _RESIDUAL, _MODEL = range(7)
_TERMS = _RESIDUAL
_AT_IMAGE, _AT_CLOCK, _AT_RECEIVER, _AT_JITTER, _AT_SHIFT = map(
    MEASUREMENTS.index, ("image_i", "clock", "receiver_image_i", "phase_noise_db", "shift_hz")
)

_RECEIVER_IMAGE_RMS = 0.025  # an uncalibrated direct-conversion receiver: 32 dB down
_RECEIVER_IMAGE_STEP = 5e-4  # from burst to burst, as its gain control moves
# A block is another signal's when its misfit is above both the usual and this share of its power.
_MISFIT_OVER_USUAL, _MISFIT_OVER_SIGNAL = 3.0, 0.05
_WOBBLE_SHOWS_BELOW = 0.007  # a larger misfit is noise, and removing wobble only costs signal
_LINEAR_RAD = 0.03  # a clock that turns the outer bins by less needs no second pass
_LEAST_BLOCKS, _LEAST_STEPS = 3, 5
# Variances of a block's phase, in square radians: a cheap synthesiser's, and one too small to tell.
_USUAL_JITTER, _LEAST_JITTER = math.radians(0.75) ** 2, math.radians(0.5) ** 2
_SETTLED_AFTER = 3  # blocks


class Blocks(NamedTuple):
    """Bursts' blocks end to end. Spectra are complex64 (blocks, bins), in FFT order."""

    received: Array  # less the DC, and the carrier as it has turned since instant 0
    ideal: Array  # of unit total power; zero in the bins that are not to be used
    instants: Array  # of each block's first sample, in samples
    counts: Array  # of the blocks in each burst
    taper: Array | None = None  # the window of mean square one that was put on both, if any


class Fit(NamedTuple):
    """One row a burst."""

    values: Array  # (bursts, MEASUREMENTS, the value and its variance)
    coupling: Array  # how far the transmitter's image follows an error in the receiver's

    @classmethod
    def empty(cls, count: int) -> "Fit":
        return cls(np.zeros((count, len(MEASUREMENTS), 2), np.float32), np.zeros(count, complex))

    def forget(self, bursts: Array | slice, *names: str) -> None:
        for name in names:
            self.values[bursts, MEASUREMENTS.index(name)] = 0

    @property
    def measured(self) -> Array:
        """As the column of :class:`Bursts`."""
        return self.values.reshape(-1).view(MEASURED)


class ReceiverImage:
    """Learns a receiver's image from each burst of its stream, for the good of those after it.

    A burst whose carrier lies near the capture's centre cannot tell the two images apart alone.
    """

    def __init__(self) -> None:
        self._state = np.array([0, _RECEIVER_IMAGE_RMS**2], complex)

    def refine(self, fit: Fit) -> None:
        _follow_receiver(fit.values, fit.coupling, self._state)


def fit_reference(
    blocks: Blocks, *, carrier_hz: Array, rate: Array | float, modulator: bool = True
) -> Fit:
    """Fit each burst. ``carrier_hz`` is what was removed, and ``rate`` that of the blocks.

    ``modulator=False`` leaves image and amplifier out, for a signal that cannot show them.
    """
    size = blocks.ideal.shape[1]
    taper = np.ones(size) if blocks.taper is None else blocks.taper
    fit = Fit.empty(len(blocks.counts))
    carrier = carrier_hz / rate
    # The receiver's image, as far as it stays in the mirrored bin, and its phase in each block.
    kept = np.sinc(2 * carrier * size) * np.exp(-2j * np.pi * carrier * (size - 1))
    mirror = np.repeat(kept, blocks.counts) * np.exp(
        -4j * np.pi * np.repeat(carrier, blocks.counts) * blocks.instants
    )
    steady = scipy.fft.fft(taper, norm="forward").astype(np.complex64)
    cubic = _cubic(blocks.ideal) if modulator else blocks.ideal[:0]
    _fit_bursts(
        blocks.received, blocks.ideal, cubic, steady, mirror,
        blocks.instants.astype(float), blocks.counts, float(np.mean(taper**4)),
        fit.values, fit.coupling,
    )  # fmt: skip
    if not modulator:
        fit.forget(slice(None), "image_i", "image_q", "cubic_i", "cubic_q")
    hertz = np.reshape(rate, (-1, 1)) / (2 * np.pi)
    fit.values[:, _AT_SHIFT] *= hertz ** np.array([1, 2])
    fit.values[~np.isfinite(fit.values).all(-1)] = 0
    return fit


def _cubic(ideal: Array) -> Array:
    """The spectrum of x (|x|^2 - 2), made at twice the rate so that nothing folds into it."""
    half = ideal.shape[1] // 2
    padded = np.zeros((len(ideal), 4 * half), np.complex64)
    padded[:, :half], padded[:, -half:] = ideal[:, :half], ideal[:, half:]
    samples = scipy.fft.ifft(padded, norm="forward", overwrite_x=True)
    samples *= samples.real**2 + samples.imag**2 - 2
    spectra = scipy.fft.fft(samples, norm="forward", overwrite_x=True)
    return np.concatenate([spectra[:, :half], spectra[:, -half:]], axis=1)


@kernel
def _dot(left: Array, right: Array) -> complex:
    """The sum of conj(left) right."""
    real = imag = np.float32(0)
    for index in range(len(left)):
        a, b = left[index], right[index]
        real += a.real * b.real + a.imag * b.imag
        imag += a.real * b.imag - a.imag * b.real
    return complex(np.float64(real), np.float64(imag))


@kernel
def _fit_bursts(
    received: Array,
    ideal: Array,
    cubic: Array,
    steady: Array,
    mirror: Array,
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
            coupling[burst] = _fit_burst(
                received[own], ideal[own], cubic[own], steady, mirror[own], instants[own],
                redundancy, values[burst],
            )  # fmt: skip


@kernel
def _fit_burst(
    received: Array,
    ideal: Array,
    cubic: Array,
    steady: Array,
    mirror: Array,
    instants: Array,
    redundancy: float,
    values: Array,
) -> complex:
    count, size = ideal.shape
    ideal, times = ideal.copy(), instants - instants.mean()
    signals = np.zeros((_MODEL + 1, count, size), np.complex64)
    phases, clock = _rough_phases(received, ideal), 0.0
    for _ in range(5):
        channel, power = _fit_channel(received, ideal, times * clock, phases, signals)
        spoiled, misfit = _drop_spoiled(ideal, signals)
        _fill_terms(ideal, cubic, steady, channel, mirror, times, phases, signals)
        wobbles = misfit < _WOBBLE_SHOWS_BELOW
        if wobbles:
            _remove_wobble(ideal, channel, signals)
        gram, by_block = _projected_gram(ideal, power, signals)
        used, bins = np.count_nonzero(by_block[:, _MODEL]), np.count_nonzero(power)
        if used < _LEAST_BLOCKS:
            return 0j
        freedom = int((used - 1) * (bins - 1 - 2 * wobbles) - _TERMS)
        coefficients, inverse, noise = _solve(gram, freedom, redundancy)
        step = coefficients[_CLOCK].real
        clock += step
        if not spoiled and not abs(step) * times[-1] * np.pi > _LINEAR_RAD:
            break

    for term, at in ((_IMAGE, 0), (_LEAKAGE, 2), (_CUBIC, 4), (_RECEIVER, _AT_RECEIVER)):
        values[at, 0], values[at + 1, 0] = coefficients[term].real, coefficients[term].imag
        values[at, 1] = values[at + 1, 1] = noise * inverse[term, term].real / 2
    values[_AT_CLOCK, 0], values[_AT_CLOCK, 1] = clock, noise * inverse[_CLOCK, _CLOCK].real / 2
    errors = noise / (2 * by_block[:, _MODEL].real)  # infinite for a block that was dropped
    for block in range(count):
        left = by_block[block, _RESIDUAL]
        for term in range(_TERMS):
            left -= by_block[block, term] * coefficients[term]
        phases[block] += left.imag / (by_block[block, _MODEL].real + 1e-30)
    _fit_oscillator(phases, errors, times, values)
    return complex(inverse[_IMAGE, _RECEIVER] / inverse[_RECEIVER, _RECEIVER].real)


@kernel
def _rough_phases(received: Array, ideal: Array) -> Array:
    """Each block's phase, against the channel that the blocks just before it showed."""
    count, size = ideal.shape
    phases, recent = np.zeros(count), np.zeros(size, np.complex64)
    shown = np.empty(size, np.complex64)
    for block in range(count):
        for k in range(size):
            shown[k] = received[block, k] * ideal[block, k].conjugate()
        phases[block] = cmath.phase(_dot(recent, shown))
        back = np.complex64(cmath.rect(1.0, -phases[block]))
        for k in range(size):
            recent[k] = recent[k] * np.float32(0.9) + shown[k] * back
    return phases


@kernel
def _fit_channel(
    received: Array, ideal: Array, advances: Array, phases: Array, signals: Array
) -> tuple[Array, Array]:
    """Undo each block's phase and advance, fit the channel, and write model and residual.

    Returns the channel, and the ideal's energy in each bin. ``phases`` are refined.
    """
    count, size = ideal.shape
    residual, model = signals[_RESIDUAL], signals[_MODEL]
    channel, power = np.zeros(size, np.complex64), np.zeros(size, np.float32)
    rotors = np.empty(size, np.complex64)
    for block in range(count):
        step = cmath.rect(1.0, -2 * np.pi * advances[block] / size)
        up = down = cmath.rect(1.0, -phases[block])
        for k in range(size // 2):
            down *= step.conjugate()
            rotors[k], rotors[size - 1 - k] = up, down
            up *= step
        for k in range(size):
            known = ideal[block, k]
            residual[block, k] = received[block, k] * rotors[k]
            channel[k] += residual[block, k] * known.conjugate()
            power[k] += known.real**2 + known.imag**2
    for k in range(size):
        channel[k] *= np.float32(1) / power[k] if power[k] > 0 else np.float32(0)
    for block in range(count):
        for k in range(size):
            model[block, k] = channel[k] * ideal[block, k]
        turn = cmath.phase(_dot(model[block], residual[block]))
        phases[block] += turn
        back = np.complex64(cmath.rect(1.0, -turn))
        for k in range(size):
            residual[block, k] = residual[block, k] * back - model[block, k]
    if not power[0]:  # a cubic through its neighbours, for the leakage alone
        channel[0] = (4 * (channel[1] + channel[-1]) - channel[2] - channel[-2]) / 6
    return channel, power


@kernel
def _drop_spoiled(ideal: Array, signals: Array) -> tuple[bool, float]:
    """Blank the blocks that another signal or a wrong bit spoils.

    Returns whether any was, and the misfit of the rest as a share of their power.
    """
    count = len(ideal)
    misfit, energy = np.empty(count), np.empty(count)
    for block in range(count):
        misfit[block] = _dot(signals[_RESIDUAL, block], signals[_RESIDUAL, block]).real
        energy[block] = _dot(signals[_MODEL, block], signals[_MODEL, block]).real
    found, limit = False, _MISFIT_OVER_USUAL * misfit.min()
    for block in range(count):
        if energy[block] and misfit[block] > limit + _MISFIT_OVER_SIGNAL * energy[block]:
            ideal[block], found = 0, True
    return found, misfit[energy > 0].sum() / energy.sum()


@kernel
def _fill_terms(
    ideal: Array,
    cubic: Array,
    steady: Array,
    channel: Array,
    mirror: Array,
    times: Array,
    phases: Array,
    signals: Array,
) -> None:
    """What a unit of each flaw would add to each block. Bins that are not used become zero."""
    count, size = ideal.shape
    model = signals[_MODEL]
    for block in range(count):
        turned = np.complex64(mirror[block] * cmath.rect(1.0, -2 * phases[block]))
        slope = np.float32(2 * np.pi * times[block] / size)
        whole = ideal[block, 1] != 0
        for k in range(size):
            if ideal[block, k] == 0 and not (k == 0 and whole):
                signals[:, block, k] = 0
                continue
            opposite, signed = size - k if k else 0, k if k < size // 2 else k - size
            signals[_LEAKAGE, block, k] = channel[k] * steady[k]
            if len(cubic):
                signals[_IMAGE, block, k] = channel[k] * ideal[block, opposite].conjugate()
                signals[_CUBIC, block, k] = channel[k] * cubic[block, k]
            signals[_CLOCK, block, k] = model[block, k] * np.complex64(1j * slope * signed)
            signals[_RECEIVER, block, k] = model[block, opposite].conjugate() * turned


@kernel
def _remove_wobble(ideal: Array, channel: Array, signals: Array) -> None:
    """Project out a gain that swings once within each block, as most of the phase noise does.

    Where it met a peak of the signal, it would pass for the amplifier's shift of phase.
    """
    count, size = ideal.shape
    above, below = np.empty(size, np.complex64), np.empty(size, np.complex64)
    wrapped = np.empty(size + 2, np.complex64)
    for block in range(count):
        known, model = ideal[block], signals[_MODEL, block]
        wrapped[0], wrapped[size + 1] = known[size - 1], known[0]
        for k in range(size):
            wrapped[k + 1] = known[k]
        for k in range(size):
            gain = channel[k] * np.float32((known[k].real != 0) | (known[k].imag != 0))
            above[k], below[k] = gain * wrapped[k], gain * wrapped[k + 2]
        energy = _dot(model, model).real
        _remove(model, energy, above)
        _remove(model, energy, below)
        above_energy = _dot(above, above).real
        _remove(above, above_energy, below)
        below_energy = _dot(below, below).real
        for term in range(_MODEL):
            _remove(above, above_energy, signals[term, block])
            _remove(below, below_energy, signals[term, block])


@kernel
def _remove(shape: Array, energy: float, signal: Array) -> None:
    share = np.complex64(_dot(shape, signal) * (1 / (energy + 1e-30)))
    for k in range(len(shape)):
        signal[k] -= share * shape[k]


@kernel
def _projected_gram(ideal: Array, power: Array, signals: Array) -> tuple[Array, Array]:
    """Products among terms and residual, less what the channel and the blocks' gains explain.

    Also returns each block's products with the model.
    """
    count, size = ideal.shape
    flat = signals.reshape(_MODEL + 1, count * size)
    by_block = np.empty((count, _MODEL + 1), np.complex128)
    by_bin = np.zeros((_MODEL, size), np.complex64)
    for block in range(count):
        for term in range(_MODEL + 1):
            by_block[block, term] = _dot(signals[_MODEL, block], signals[term, block])
        for term in range(_MODEL):
            for k in range(size):
                by_bin[term, k] += signals[term, block, k] * ideal[block, k].conjugate()
    for k in range(size):
        by_bin[:, k] *= np.float32(1 / math.sqrt(power[k]) if power[k] else 0)
    whole = by_block.sum(0)
    gram = np.empty((_MODEL, _MODEL), np.complex128)
    for row in range(_MODEL):
        for column in range(row, _MODEL):
            product = _dot(flat[row], flat[column]) - _dot(by_bin[row], by_bin[column])
            for block in range(count):
                shared = by_block[block, row].conjugate() * by_block[block, column]
                product -= shared / (by_block[block, _MODEL].real + 1e-30)
            # The one gain that is common to all was taken out twice.
            product += whole[row].conjugate() * whole[column] / (whole[_MODEL].real + 1e-30)
            gram[row, column], gram[column, row] = product, product.conjugate()
    return gram, by_block


@kernel
def _solve(gram: Array, freedom: int, redundancy: float) -> tuple[Array, Array, float]:
    """The coefficients, the inverse Gram matrix, and the noise by which it gives their errors."""
    misfit = gram[_RESIDUAL, _RESIDUAL].real
    noise, coefficients = misfit * redundancy / freedom, np.zeros(_TERMS, np.complex128)
    for _ in range(2):  # the prior on the receiver's image weighs against the noise that is left
        normal = gram[:_TERMS, :_TERMS].copy()
        for term in range(_TERMS):
            normal[term, term] += noise / (_RECEIVER_IMAGE_RMS**2 if term == _RECEIVER else 1)
        inverse = _inverse(normal)
        explained = 0.0
        for term in range(_TERMS):
            coefficients[term] = (inverse[term] * gram[:_TERMS, _RESIDUAL]).sum()
            explained += (gram[_RESIDUAL, term] * coefficients[term]).real
        before, noise = noise, max(misfit - explained, misfit / 100) * redundancy / freedom
    return coefficients, inverse, min(before, noise)


@kernel
def _inverse(matrix: Array) -> Array:
    """Gauss-Jordan in place, for a positive definite matrix. A singular one gives NaN."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot].real
        matrix[pivot, pivot] = 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return matrix


@kernel
def _fit_oscillator(phases: Array, errors: Array, times: Array, values: Array) -> None:
    """Phase noise and the settled carrier, from the steps of phase between successive blocks.

    Steps show the same noise in a burst of any length, as the scatter about a line would not.
    """
    count = turned = elapsed = squares = cross = spans = error = late_turned = late_elapsed = 0.0
    for block in range(1, len(phases)):
        if math.isfinite(errors[block] + errors[block - 1]):
            step = (phases[block] - phases[block - 1] + np.pi) % (2 * np.pi) - np.pi
            span = times[block] - times[block - 1]
            count, turned, elapsed = count + 1, turned + step, elapsed + span
            squares, cross, spans = squares + step**2, cross + step * span, spans + span**2
            error += errors[block]
            if block > _SETTLED_AFTER:
                late_turned, late_elapsed = late_turned + step, late_elapsed + span
    if count < _LEAST_STEPS:
        return
    slope, error = turned / elapsed, error / count
    scatter = (squares - 2 * slope * cross + slope**2 * spans) / (2 * (count - 1 / count))
    values[_AT_SHIFT, 0] = late_turned / late_elapsed
    values[_AT_SHIFT, 1] = 2 * (_USUAL_JITTER + error) / late_elapsed**2

    # The logarithm of (jitter + least) errs alike for every radio. Where the receiver's noise is
    # above that least, the logarithm that can be had is stretched to match at the usual jitter.
    floor = max(error, _LEAST_JITTER)
    total, stretch = (
        scatter + floor - error,
        (_USUAL_JITTER + floor) / (_USUAL_JITTER + _LEAST_JITTER),
    )
    bias = 1.5 / count * (scatter / total) ** 2
    excess = stretch * (math.log(total / (_USUAL_JITTER + floor)) + bias)
    relative = (_USUAL_JITTER + error) / (_USUAL_JITTER + _LEAST_JITTER)
    decibels = 10 / math.log(10)
    values[_AT_JITTER, 0] = decibels * (math.log(_USUAL_JITTER + _LEAST_JITTER) + excess)
    values[_AT_JITTER, 1] = 3 / count * (decibels * relative) ** 2


@kernel
def _follow_receiver(values: Array, coupling: Array, state: Array) -> None:
    """One Kalman step a burst; then move its two images to where all bursts so far put them."""
    for burst in range(len(values)):
        image = values[burst, _AT_IMAGE : _AT_IMAGE + 2]
        receiver = values[burst, _AT_RECEIVER : _AT_RECEIVER + 2]
        if not receiver[0, 1]:
            continue
        own, variance = complex(receiver[0, 0], receiver[1, 0]), 2 * np.float64(receiver[0, 1])
        earlier = state[1].real + _RECEIVER_IMAGE_STEP**2
        # The burst's own figure has the prior in it, which the state holds already.
        information = max(1 / variance - 1 / _RECEIVER_IMAGE_RMS**2, 0.0)
        joint = 1 / (1 / earlier + information)
        mean = joint * (state[0] / earlier + own / variance)
        state[0], state[1] = mean, joint
        moved = coupling[burst] * (mean - own)
        gained = abs(coupling[burst]) ** 2 * max(variance - joint, 0.0) / 2
        for part, (shift, settled) in enumerate(((moved.real, mean.real), (moved.imag, mean.imag))):
            image[part, 0] += shift
            image[part, 1] = max(image[part, 1] - gained, image[part, 1] / 1000)
            receiver[part, 0], receiver[part, 1] = settled, joint / 2
