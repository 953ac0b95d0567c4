"""From how many transmit chains a frame was sent, and the channel from each of two.

Each further chain shifts every field cyclically. Within a field that looks like an early echo, but
an echo also moves the instant at which two fields meet, and a cyclic shift does not. So the
preamble is taken as a Gaussian process under each hypothesis of chains, room and first arrival,
and their likelihoods are compared. The posterior mean then parts the channel.
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align
from rfprint.dsp.phasors import rotation
from rfprint.dsp.spectra import power_of
from rfprint.signals.wifi.coding import FFT_SIZE, LEGACY_SHIFTS
from rfprint.signals.wifi.preamble import (
    LENGTH,
    LONG_FIELD_START,
    RATE,
    SUBCARRIERS,
    ideal_preamble,
    received,
)
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# In samples at RATE. A receiver's gain may move until the first, and a row may end early.
_FIRST, _ENDS = 96, (196, 256, LENGTH - 4)
_STEPS = 4  # to a sample
_DELAYS = np.arange(-8, 18, 0.5)  # from the strongest path
_SPREADS = (0.5, 1.2, 3.0)  # time constants of the echoes: a cable, a room and a hall
_PRECURSOR = 0.65  # and that of what a receiver's filter puts early
_LATE_ARRIVALS = (-2, -4)  # of the direct path, where an echo is stronger
_DIRECT_SHARE = 0.5
_WINDOWED = 0.1  # of the power, is unknown where two fields meet: each radio blends them its way
_LEAKAGE = 0.02  # rms
_LEAST_NOISE = 0.01  # of the signal: below it, the radio's own flaws are the misfit
_NEGLIGIBLE = 0.3 * _LEAST_NOISE
# In nats, by the number of chains. A weak frame keeps the features of one, and two are usual.
_PRIORS = {1: 5.0, 2: 2.0, 3: 0.0, 4: 0.0}
_UNHEARD = 0.015  # of the first chain's power: further chains then move nothing by much
_LEAST_ALIKE = 0.9  # of two estimates of one channel, at any SNR at which a frame is read
_HT_FURTHER = np.arange(-12, 1) - LEGACY_SHIFTS[2][1]  # up to the standard's largest shift
_CYCLES = np.fft.fftfreq(FFT_SIZE)


class Chains(NamedTuple):
    number: Array
    gains: Array  # of the first chain and of the rest, in each FFT bin: (frames, 2, 64)

    def parted(self, training: Array, delays: Array, *, ht: Array) -> Array:
        """The gains in the data fields, or zero where they are not of two chains that can be told.

        ``training`` is the channel that those fields' own training shows, ``delays`` samples late.
        The standard leaves it to each radio how far it shifts one HT stream, so each is tried.
        """
        gains, two = np.zeros_like(self.gains), np.flatnonzero(self.number == 2)
        further = np.multiply.outer(ht[two], _HT_FURTHER if ht[two].any() else [0])
        tried = self.gains[two, None].repeat(further.shape[1], 1)
        tried[:, :, 1] *= rotation(-further[..., None] * _CYCLES)
        whole = (tried.sum(2) * rotation(-delays[two, None, None] * _CYCLES))[..., SUBCARRIERS]
        seen = training[two, None][..., SUBCARRIERS].astype(complex)
        alike = abs(np.vecdot(whole, seen)) ** 2 / (power_of(whole).sum(2) * power_of(seen).sum(2))
        fitting = alike.max(1) > _LEAST_ALIKE
        gains[two[fitting]] = tried[fitting, alike[fitting].argmax(1)]
        return gains


class _Hypotheses(NamedTuple):
    numbers: Array  # of chains in each
    priors: Array  # in nats
    basis: Array  # orthonormal shapes that span them all: (samples, shapes)
    axes: Array  # each one's principal axes in turn, on those shapes: (shapes, axes)
    ends: Array  # of each one's axes
    variances: Array  # along each axis
    responses: Array  # what each adds to the gains of the first chain and the rest: (axes, 2 * 64)


def count_chains(bursts: Bursts) -> Chains:
    """From the preambles of synchronised OFDM bursts at the full clock."""
    held = np.minimum(bursts.size - bursts.start, bursts.length) * RATE / bursts.sample_rate
    choices = np.searchsorted(_ENDS, held + 0.5) - 1
    chains = Chains(np.ones(len(bursts), np.int64), np.zeros((len(bursts), 2, FFT_SIZE), "c8"))
    for choice in np.unique(choices[choices >= 0]).tolist():
        own, model = choices == choice, _hypotheses(_ENDS[choice])
        preambles = align(bursts[own], rate=RATE, window=Window(_FIRST, len(model.basis)))
        preambles /= np.sqrt(power_of(preambles).mean(1, keepdims=True) + np.float32(1e-36))
        within = preambles @ model.basis
        length, shapes = model.basis.shape
        noise = np.fmax((length - power_of(within).sum(1)) / (length - shapes), _LEAST_NOISE)
        numbers, gains = _likeliest(within @ model.axes, noise, model)
        first, rest = power_of(gains[..., SUBCARRIERS]).sum(2).T
        chains.number[own], chains.gains[own] = np.where(rest > _UNHEARD * first, numbers, 1), gains
    return chains


def _likeliest(along: Array, noise: Array, model: _Hypotheses) -> tuple[Array, Array]:
    """Each frame's number of chains, and where that is not one, the posterior mean gains."""
    fits = model.priors + _log_likelihoods(along, noise, model.ends, model.variances)
    belongs = model.numbers[:, None] == np.arange(1, model.numbers.max() + 1)
    found = 1 + (np.exp(fits - fits.max(1, keepdims=True)) @ belongs).argmax(1)
    best = np.where(model.numbers == found[:, None], fits, -np.inf).argmax(1)
    gains = np.zeros((len(along), 2 * FFT_SIZE), np.complex64)
    for index in np.unique(best[found > 1]):
        rows, axes = best == index, slice(model.ends[index - 1], model.ends[index])
        weights = along[rows, axes] / (noise[rows, None] + model.variances[axes])
        gains[rows] = weights @ model.responses[axes]
    return found, gains.reshape(len(along), 2, FFT_SIZE)


@kernel
def _log_likelihoods(along: Array, noise: Array, ends: Array, variances: Array) -> Array:
    """Of each frame under each hypothesis, from its parts ``along`` their axes."""
    fits = np.empty((len(along), len(ends)))
    for row in range(len(along)):
        own, first = along[row], 0
        for index, end in enumerate(ends):
            explained, volume = 0.0, 1.0
            for axis in range(np.uint64(first), np.uint64(end)):
                unexplained = np.float64(noise[row] / (noise[row] + variances[axis]))
                explained += (own[axis].real ** 2 + own[axis].imag ** 2) * (1 - unexplained)
                volume *= unexplained
            fits[row, index], first = explained / noise[row] + math.log(volume), end
    return fits


@cache
def _hypotheses(end: int) -> _Hypotheses:
    numbers, signals, gains = [], [], []
    for (number, shifts), spread in itertools.product(LEGACY_SHIFTS.items(), _SPREADS):
        # The preamble is timed by its strongest path, which may be any chain's, or an echo.
        late = _LATE_ARRIVALS if spread == _SPREADS[-1] and number == 1 else ()
        for arrival in (*-np.array(shifts), *late):
            paths, path_gains = _paths(shifts, arrival, spread)
            numbers.append(number)
            signals.append(paths[_FIRST:end])
            gains.append(path_gains)
    together = np.hstack(signals)
    sizes, basis = np.linalg.eigh(together @ together.conj().T)
    basis = basis[:, sizes > _NEGLIGIBLE].conj()
    parts = []
    for paths, path_gains in zip(signals, gains, strict=True):
        within = basis.T @ paths
        variances, axes = np.linalg.eigh(within @ within.conj().T)
        variances, axes = variances[variances > _NEGLIGIBLE], axes[:, variances > _NEGLIGIBLE]
        parts.append((axes.conj().T, variances, axes.T @ within.conj() @ path_gains))
    axes, variances, responses = map(np.concatenate, zip(*parts, strict=True))
    priors = [_PRIORS[number] - math.log(numbers.count(number)) for number in numbers]
    ends = np.cumsum([len(each[1]) for each in parts])
    return _Hypotheses(
        np.array(numbers), np.array(priors), basis, axes.T.copy(), ends, variances, responses
    )


def _paths(shifts: tuple[int, ...], arrival: int, spread: float) -> tuple[Array, Array]:
    """Each path's preamble at its expected level, and its gains as the first chain and the rest.

    Returns complex64 (samples, paths) and (paths, 2 * 64).
    """
    late = _DELAYS - arrival
    power = np.exp(np.where(late < 0, late / _PRECURSOR, -late / spread))
    power = (1 - _DIRECT_SHARE) * power / power.sum() + _DIRECT_SHARE * (late == 0)
    levels = np.sqrt(power / len(shifts))
    blends = np.abs(np.arange(LENGTH)[:, None] - (LONG_FIELD_START - 0.5) - _DELAYS) < 1
    unknown = np.diag(np.sqrt(_WINDOWED * blends @ power))[:, blends.any(1)]
    signals = [_delayed(shift) * levels for shift in shifts]
    paths = np.hstack([*signals, unknown, np.full((LENGTH, 1), _LEAKAGE)])

    gains = np.zeros((paths.shape[1], 2, FFT_SIZE), np.complex64)
    for chain, shift in enumerate(shifts):
        own = slice(chain * len(_DELAYS), (chain + 1) * len(_DELAYS))
        gains[own, min(chain, 1)] = levels[:, None] * rotation(-np.outer(_DELAYS + shift, _CYCLES))
    return paths.astype(np.complex64), gains.reshape(len(gains), -1)


@cache
def _delayed(shift: int) -> Array:
    return received(ideal_preamble(_STEPS * RATE, shift=shift), _STEPS, _DELAYS)
