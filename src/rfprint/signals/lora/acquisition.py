"""A preamble's first chirp, its carrier and its length.

On up-chirps a delay of one chip looks like a carrier one bin lower. The phase from chirp to chirp
gives the carrier's fraction of a bin. The whole bins come from the down-chirps, on which a delay
raises the tone instead; or without those, from the instant at which each chirp wraps.
"""

from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.phasors import rotation
from rfprint.dsp.ranks import middle
from rfprint.dsp.spectra import power_of
from rfprint.signals.framed.format import AnyFormat, Baseband, Frames
from rfprint.signals.lora.chirps import DOWN, LEAST_UP, MOST_UP, NETWORK, USUAL_UP, Slots
from rfprint.support.arrays import Array

LOOK_BACK = 4  # chirps, by which a candidate may be late
_SLOTS = MOST_UP + NETWORK + 2
_BATCH_CHIPS = 2**13  # in one chirp of all the candidates that are held at once
_WANDER_BINS = 2.0  # by which a settling carrier or a fast clock may move a chirp's tone
_CLEAR = 12.0  # a tone's power over the mean bin's, which the usual chirp of a preamble must have
_EVEN = 0.5  # of their mean, which each quarter of the chirps must hold


class Preamble(NamedTuple):
    first: int  # slot
    ups: int
    level: float
    noise: float
    apart: float  # bins, from the last up-chirp's tone to the down-chirps'; NaN without those


def lock(form: AnyFormat, bursts: Bursts) -> tuple[Bursts, Array]:
    """The share is that of the level's square in itself and the noise, or 0 for no preamble."""
    size, found = len(form.sync_word) // USUAL_UP, []
    for first in range(0, len(bursts), batch := _BATCH_CHIPS // size):
        part = bursts[first : first + batch]
        rows, per_chip, origins = form.baseband(part, -LOOK_BACK * size, _SLOTS * size)
        found += [_locked(*each, per_chip, size) for each in zip(rows, origins, strict=True)]
    chips, bins, share = np.array(found).T
    carrier_hz, rate = bursts.carrier_hz + bins * form.symbol_rate / size, bursts.sample_rate
    start = bursts.start + chips * rate / form.symbol_rate
    return bursts.replace(start=start, carrier_hz=(carrier_hz + rate / 2) % rate - rate / 2), share


def demodulate(form: AnyFormat, baseband: Baseband) -> Frames:
    """Only the preamble is read, so its chirps are counted and there are no symbols."""
    size, found = len(form.sync_word) // USUAL_UP, []
    for samples, origin in zip(baseband.samples, baseband.origin, strict=True):
        slots = Slots(samples, origin, baseband.per_symbol, size, _SLOTS)
        read = _preamble(slots, 2)
        ups = read.first + read.ups
        chirps = ups + (NETWORK + DOWN) * np.isfinite(read.apart)
        whole = read.ups > 0 and _is_even(slots.dechirped[2 : min(ups, USUAL_UP)])
        found.append((chirps * size, ups, whole, read.level, read.noise))
    counts, ups, sound, level, noise = np.array(found).T
    unchecked, unnamed = np.zeros(len(ups), bool), np.full(len(ups), "", object)
    return Frames(
        baseband, ups[:, None], counts.astype(int), unchecked, sound > 0, unnamed, level, noise
    )


def _locked(samples: Array, origin: float, per_chip: float, size: int) -> tuple[float, ...]:
    """The chips and bins by which to move a candidate, and its share."""
    slots = Slots(samples, origin, per_chip, size, 4)
    tones, power = slots.spectra(slice(4))
    tone = tones[power.sum(0).argmax()]
    sums = np.vecdot(rotation(tone / size * slots.times), slots.dechirped)
    bins = np.angle(np.vdot(sums[:-1], sums[1:])) / (2 * np.pi)
    # What the candidate lacks is likelier to be in its time than in its carrier.
    chips = (bins - tone + size / 2) % size - size / 2
    bins += np.rint((tone + chips - bins) / size) * size
    origin += (chips - LOOK_BACK * size) * per_chip
    slots = Slots(samples, origin, per_chip, size, LOOK_BACK + _SLOTS, bins)
    read = _preamble(slots, LOOK_BACK + 2)
    # A run that goes back to the first slot began earlier, and had a candidate of its own.
    if not read.first:
        return 0.0, 0.0, 0.0
    # One that follows other chirps, and has no down-chirps, is a stretch of some payload.
    before = slice(max(read.first - 2, 0), read.first)
    if np.isnan(read.apart) and any(
        slots.spectra(before, down=down)[1].max() > read.level**2 / 5 for down in (True, False)
    ):
        return 0.0, 0.0, 0.0
    own = slice(read.first + 1, read.first + min(read.ups, USUAL_UP))
    whole = np.rint(read.apart / 2) if np.isfinite(read.apart) else _wrap(slots, own, size)
    chips += (read.first - LOOK_BACK) * size + whole
    return chips, bins + whole, read.level**2 / (read.level**2 + read.noise)


def _preamble(slots: Slots, within: int) -> Preamble:
    """The run of up-chirps that holds this slot. If that is too short, it has none."""
    bins, spectra = slots.near_spectra()
    bins, spectra = bins[near := np.abs(bins) <= _WANDER_BINS], spectra[:, near]
    power, about = spectra.max(1), slice(within - 1, within + 2)
    usual, noise = middle(power[about]), slots.noise(about)
    least = _CLEAR * power_of(slots.dechirped[about]).mean() / slots.dechirped.shape[1]
    absent = (
        np.flatnonzero(np.concatenate([[True], power <= max(usual, 2 * least) / 4, [True]])) - 1
    )
    first, end = absent[absent <= within].max() + 1, absent[absent >= within].min()
    if usual <= least or end - first < LEAST_UP - 1:
        return Preamble(0, 0, 0.0, noise, np.nan)
    all_bins, down = slots.spectra(slice(end + NETWORK, end + NETWORK + 2), down=True)
    apart = all_bins[down.sum(0).argmax()] - bins[spectra[end - 1].argmax()]
    shown = down.sum(0).max() / 2 > max(usual / 4, least)
    return Preamble(first, end - first, usual**0.5, noise, apart if shown else np.nan)


def _wrap(slots: Slots, own: slice, size: int) -> int:
    """By how many chips the chirps wrap late. Until then they lie one bandwidth from the tone."""
    tones, times = slots.dechirped[own], slots.times[own]
    tones = tones * tones.mean(1, keepdims=True).conj()
    late = times < size / 2
    gains = (tones * (rotation(np.where(late, -times, times)) - 1)).real
    chips = np.bincount(times.astype(int).ravel(), gains.ravel(), size)
    later, earlier = np.cumsum(chips[: size // 2]), np.cumsum(chips[: size // 2 - 1 : -1])
    return int(np.argmax(np.r_[earlier[::-1], 0, later])) - size // 2


def _is_even(tones: Array) -> bool:
    """Chirps of another format may have this one's slope, but not for the whole of its length."""
    eighths = tones[:, : tones.shape[1] // 8 * 8].reshape(len(tones), 8, -1).sum(2)
    # Each pair of eighths is one quarter. Their product has no noise in its mean.
    power = np.abs((eighths[:, 1::2] * eighths[:, ::2].conj()).sum(0))
    return bool(power.min() > _EVEN**2 * power.mean())
