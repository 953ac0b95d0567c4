"""The other senders round a band. They show where its own is off: beside its span, and in gaps."""

from typing import NamedTuple

import numpy as np

from rfprint.detect.occupied_band import NEARBY_BINS
from rfprint.detect.regions import Region
from rfprint.detect.spectrogram import IDLE_FRAMES, Spectrogram
from rfprint.dsp.channels import STOP
from rfprint.dsp.ranks import middle

_FRAMES = 96  # that are looked at
_HARMLESS, _HARMFUL = 0.003, 0.1  # of a sender's power: a neighbour in its channel, or in its band
_OFF = 0.05  # of the keyed power


class Neighbours(NamedTuple):
    room: float  # the widest cutoff that keeps them out, in cycles a sample
    crowd: bool  # whether one lies too near for that
    strongest: float  # anything nearby, then or just beside it, over a usual bin of its own


def find_neighbours(
    spectrogram: Spectrogram, region: Region, lines: list[int], *, clipped: bool
) -> Neighbours:
    """The steady ``lines`` are subtracted from a row instead, so they take no room."""
    _, power, excess, beyond = spectrogram.excerpt(region.first, region.last, _FRAMES)
    band, floor, size = region.band, spectrogram.floor, spectrogram.size
    half = (band.high - band.low) / 2
    apart = np.abs((np.arange(size) + (size / 2 - band.low - half)) % size - size / 2)
    own = power.T[band.bins].sum(0, dtype=float)
    level = own @ own / (own.sum() + 1e-300)
    off = own < _OFF * level
    gaps = power[1:-1][off[:-2] & off[1:-1] & off[2:]]
    if len(gaps) > IDLE_FRAMES:
        during = gaps.sum(0) / len(gaps) - floor
    else:  # what is strong must then be a neighbour, beyond the own skirts
        during = excess * (excess > _HARMFUL * level * np.where(apart <= 2 * half, 4, 0.25))
    stray = np.minimum(np.maximum(beyond, during), 8 * excess) + floor
    least = 8 * middle(stray)
    for line in lines:
        skirt = np.arange(line - 2, line + 3) % size
        stray[skirt] -= 1.5 * floor[skirt]
    if clipped:  # the receiver's DC then wanders between pulses
        stray[[-1, 0, 1]] = 0
    stray *= (stray > least) & (apart > half)
    nearest = apart[stray > _HARMLESS * level].min(initial=size * STOP / 2) / size
    nearby = np.maximum(excess, beyond)[(half < apart) & (apart <= half + NEARBY_BINS)]
    return Neighbours(
        room=max(float(nearest) / STOP, band.width / 2),
        crowd=bool(stray @ (apart < STOP * (half + 0.5)) > _HARMFUL * level),
        strongest=2 * float(nearby.max(initial=0)) / max(float(excess[band.bins].max()), 1e-30),
    )
