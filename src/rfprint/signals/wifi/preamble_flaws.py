"""A Wi-Fi transmitter's flaws as its preamble alone shows them, with the channel projected out.

The preamble is modelled as ``h * (x + a conj(x) + d + g x |x|^2)``, times a slow change of gain
and phase. The channel ``h`` is fitted first, and the rest is linear in what remains.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, normalize_energy
from rfprint.hardware.channel import ChannelFit
from rfprint.hardware.estimates import GAIN_DB, SKEW_DEG, Feature
from rfprint.signals.wifi import dsss
from rfprint.signals.wifi.preamble import LENGTH, RATE, ideal_preamble, received
from rfprint.support.arrays import Array
from rfprint.support.threads import map_batches

# The ends are left out: turn-on differs by model, and the next symbol reaches back.
_SKIPPED_FIRST, _SKIPPED_LAST = 6, 3
_SHORTEST = 128
# A recording that triggers late, or another frame's tail, can spoil up to these many samples.
_LATE_STARTS = (_SKIPPED_FIRST, 16, 32, 48, 64)
# Several antennas shift each field cyclically, which no channel explains where the fields meet.
_JUNCTION = range(154, 168)
# A stretch is left out when its misfit is above both the noise and this share of the signal.
_MISFIT_OVER_NOISE, _MISFIT_OVER_SIGNAL = 2.5, 0.04
_DELAYS = np.arange(-6, 17)
# Each path's power in a small room. Raised to these exponents, it spans a hall to a cable.
_PATH_POWER = np.exp(np.where(_DELAYS < 0, 1.5 * _DELAYS, -_DELAYS / 1.2)) + 1e-5
_ROOM_EXPONENTS = np.array([0.5, 0.75, 1.0, 1.3])
# A tap that is left out errs alike in every burst of a pool, so taps are kept generously.
_TAP_GENEROSITY = 3.0
# A receiver that clips looks like a transmitter that compresses.
_CLIPPED_HIDES_AMPLIFIER, CLIPPED_HIDES_ALL = 0.02, 0.25
# No working radio's level moves this far within a preamble: part of it was lost or overlaid.
_MOST_DROOP_PERCENT = 12.0


def _flaw(
    name: str, label: str, unit: str, *, spread: float, tolerance: float, per_percent: float = 1
) -> Feature:
    """A flaw whose priors are given in per cent of the signal's amplitude."""
    return Feature(
        name,
        label,
        unit,
        spread=spread * per_percent,
        drift=0.08 * per_percent,
        tolerance=tolerance * per_percent,
        proportional_above=1.5 * per_percent,
    )


# The tolerances cover how far a real access point moved between recordings.
_DB, _DEG = GAIN_DB / 100, SKEW_DEG / 100
FLAWS = (
    _flaw("iq_gain_db", "IQ imbalance", "dB", spread=1, tolerance=0.17, per_percent=_DB),
    _flaw("iq_skew_deg", "IQ skew", "°", spread=1, tolerance=0.17, per_percent=_DEG),
    # That radio drew its leakage anew each time, whatever its size had been.
    Feature("leakage_i_percent", "carrier leakage in I", "%", spread=1.1, drift=0.08, lasts=False),
    Feature("leakage_q_percent", "carrier leakage in Q", "%", spread=1.1, drift=0.08, lasts=False),
    _flaw("compression_percent", "amplifier compression", "%", spread=1, tolerance=0.5),
    _flaw("am_to_pm_percent", "amplifier phase shift", "%", spread=0.6, tolerance=0.6),
    _flaw("droop_percent", "droop", "%", spread=0.4, tolerance=0.15),
    _flaw("settling_percent", "oscillator settling", "%", spread=0.8, tolerance=0.6),
)
_AMPLIFIER, _DROOP = slice(4, 7), 6
# The fit's coefficients, each a real and an imaginary part. The features above come first.
_FITTED = "gain skew leak_i leak_q compression am_to_pm droop carrier bend settling".split()  # noqa: SIM905
_REPORTED = [_FITTED.index(name) for name in (*_FITTED[:7], "settling", "carrier")]
_UNITS = 100 * np.array([_DB, _DEG, 1, 1, -1, 1, -1, 1, RATE / (100 * np.pi * LENGTH)])


def measure_preambles(bursts: Bursts, *, shifted: Array | bool = False) -> tuple[Array, Array]:
    """Values and variances of FLAWS and the carrier, from as much preamble as each burst holds.

    ``shifted`` marks those that are known to come from several chains.
    """
    shifted = np.broadcast_to(shifted, len(bursts))
    values, variances = np.full((2, len(bursts), len(_REPORTED)), np.nan)
    lengths = np.minimum(np.round(bursts.length * RATE / bursts.sample_rate), LENGTH).astype(int)
    lengths[dsss.is_dsss(bursts)] = 0
    for length in np.unique(lengths[lengths >= _SHORTEST]).tolist():
        chosen = np.flatnonzero(lengths == length)

        def work(part: slice, chosen: Array = chosen, end: int = length - _SKIPPED_LAST) -> None:
            preambles = align(bursts[chosen[part]], rate=RATE, window=Window(0, end))
            for alike, basis in _sound_samples(preambles, shifted[chosen[part]]):
                rows, sound = chosen[part][alike], preambles[alike][:, basis.instants]
                values[rows], variances[rows] = _fit(normalize_energy(sound), basis)

        map_batches(work, len(chosen), batch=128)
    values[:, -1] += bursts.carrier_hz
    broken = np.abs(values[:, _DROOP]) > _MOST_DROOP_PERCENT + 3 * np.sqrt(variances[:, _DROOP])
    values[bursts.clipped > _CLIPPED_HIDES_AMPLIFIER, _AMPLIFIER] = np.nan
    values[broken | (bursts.clipped > CLIPPED_HIDES_ALL), :-1] = np.nan
    return values, variances


@dataclass(frozen=True)
class _Basis:
    instants: Array  # the samples used
    channel: Array  # orthonormal shapes that a channel can give them: (samples, taps)
    strengths: Array  # the energy expected in each, relative to the preamble's: (rooms, taps)
    flaws: Array  # each flaw's signal through each of those channels: (taps, flaws * samples)
    everywhere: Array  # the same channels at every sample up to the last: (taps, samples)


@cache
def _delayed_signals() -> Array:
    """The preamble and its image, leakage and cubic terms on each path: (4, samples, paths)."""
    oversampling = 4
    ideal = ideal_preamble(RATE * oversampling).astype(complex)
    power = np.abs(ideal) ** 2
    cubic = ideal * (power - np.mean(power**2) / np.mean(power))
    signals = np.stack([ideal, ideal.conj(), np.ones_like(ideal), cubic])
    return np.asarray(received(signals, oversampling, _DELAYS) * np.sqrt(_PATH_POWER))


@lru_cache(maxsize=64)
def _basis(first: int, end: int, without_junction: bool) -> _Basis:
    instants = np.setdiff1d(np.arange(first, end), _JUNCTION if without_junction else [])
    delayed = _delayed_signals()
    modes, energy, channel = ChannelFit.of(delayed[0, instants])
    shapes = delayed[:, :end] @ modes
    # Time runs from -1 to 1 over a whole preamble, so a partial one measures the same things.
    time = (2 * instants / LENGTH - 1)[:, None]
    trends = np.stack([time * channel, (time**2 - np.mean(time**2)) * channel])
    flaws = np.concatenate([shapes[1:, instants], trends])
    energy = energy / len(instants)
    return _Basis(
        instants=instants,
        channel=channel.astype(np.complex64),
        strengths=energy[0] * (energy / energy[0]) ** _ROOM_EXPONENTS[:, None],
        flaws=np.ascontiguousarray(flaws.reshape(-1, len(_DELAYS)).T, np.complex64),
        everywhere=np.ascontiguousarray(shapes[0].T, np.complex64),
    )


def _sound_samples(preambles: Array, shifted: Array) -> Iterator[tuple[Array, _Basis]]:
    """Group preambles by the stretches that a channel fitted to their core fails to explain."""
    end = preambles.shape[1]
    core = _basis(_LATE_STARTS[-1], end, True)
    sound = preambles[:, core.instants]
    taps = sound @ core.channel.conj() * (core.strengths[0] > _MISFIT_OVER_SIGNAL / 10)
    misfit = np.abs(preambles - taps @ core.everywhere) ** 2
    limit = _MISFIT_OVER_NOISE * misfit[:, core.instants].mean(1)
    limit = np.maximum(limit, _MISFIT_OVER_SIGNAL * (np.abs(sound) ** 2).mean(1))
    firsts = np.full(len(preambles), _SKIPPED_FIRST)
    for early, late in itertools.pairwise(_LATE_STARTS):
        firsts[misfit[:, early:late].mean(1) > limit] = late
    junction = misfit[:, _JUNCTION.start : _JUNCTION.stop].sum(1) > limit * len(_JUNCTION)
    junction |= shifted
    for first, spoiled in set(zip(firsts.tolist(), junction.tolist(), strict=True)):
        yield (firsts == first) & (junction == spoiled), _basis(first, end, spoiled)


def _fit(preambles: Array, basis: _Basis) -> tuple[Array, Array]:
    """Least squares for each flaw, with the channel's share taken out of every product."""
    count, length = preambles.shape
    taps = preambles @ basis.channel.conj()
    residuals = preambles - taps @ basis.channel.T
    left_over = (np.abs(residuals) ** 2).sum(1, keepdims=True).astype(float)
    # Taps that the likeliest room puts below the noise would only take signal from the flaws.
    expected = basis.strengths + left_over[..., None] / length
    room = (np.log(expected) + np.abs(taps[:, None]) ** 2 / expected).sum(-1).argmin(1)
    strengths = _TAP_GENEROSITY * basis.strengths[room]
    shrinkage = strengths / (strengths + left_over / length)

    shapes = ((taps * shrinkage).astype(np.complex64) @ basis.flaws).reshape(count, -1, length)
    within = (shapes.reshape(-1, length) @ basis.channel.conj()).reshape(count, -1, len(_DELAYS))
    gram = shapes.conj() @ shapes.mT - (within.conj() * shrinkage[:, None]) @ within.mT
    products = (residuals.conj()[:, None] @ shapes.mT).conj().mT
    products = products + within.conj() @ (taps * (1 - shrinkage))[..., None]
    inverse = np.linalg.inv(gram + 1e-12 * np.eye(gram.shape[1]))
    coefficients = np.ascontiguousarray((inverse @ products)[..., 0])

    explained = (coefficients.conj() * products[..., 0]).real.sum(1, keepdims=True)
    noise = np.maximum(left_over - explained, left_over / 100) / (length - len(_DELAYS))
    variances = np.repeat(inverse.diagonal(axis1=1, axis2=2).real * noise / 2, 2, axis=1)
    values = np.where(left_over > 0, coefficients.view(float), np.nan)
    return values[:, _REPORTED] * _UNITS, variances[:, _REPORTED] * _UNITS**2
