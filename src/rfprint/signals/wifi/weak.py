"""What else a weak frame's fit can use: guard intervals, the short field and a smooth channel.

None is as exact as the symbols are, so a strong frame does without. For the image they are
worth 1.7 dB on the shortest frames, and 1.2 dB on 128 octets.
"""

from functools import cache

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.channel import ChannelFit
from rfprint.hardware.prefixes import Prefixes, tones_at
from rfprint.hardware.reference import Blocks
from rfprint.signals.wifi import ofdm
from rfprint.signals.wifi.coding import FFT_SIZE, GUARD
from rfprint.signals.wifi.headers import LONG_SYMBOLS
from rfprint.signals.wifi.preamble import LONG_FIELD_START, SHORT_TRAINING, SUBCARRIERS
from rfprint.support.arrays import Array

# Above this, phase noise and echoes are as large as the noise that more samples would average.
_WEAK_DB = 20.0
_SHORT_SYMBOLS = GUARD + (FFT_SIZE + GUARD) * np.arange(2)  # the field, taken as two symbols
_ROOM_DELAYS = np.arange(-4, 9)  # in samples, around the strongest path
_MISFIT_OVER_NOISE = 1.6  # four standard deviations of what noise alone gives
_TONES = tones_at(ofdm.UNUSED, FFT_SIZE)

# The empty subcarriers are not quite zero, so that they count among those used.
_SHORT = np.zeros(FFT_SIZE, np.complex64)
_SHORT[SUBCARRIERS] = SHORT_TRAINING / np.linalg.norm(SHORT_TRAINING) + 1e-6 * (SUBCARRIERS != 0)


def with_weak_frames_whole(blocks: Blocks, rows: Bursts, *, legacy: Array) -> Blocks:
    """Only a ``legacy`` frame's short field is sure to pass the same channel as its data."""
    weak = (rows.snr_db < _WEAK_DB) & (blocks.counts > 0)
    if not weak.any():
        return blocks
    if (weak & legacy).any():
        blocks = _with_short_fields(blocks, rows, np.flatnonzero(weak & legacy))
    frame = np.repeat(np.arange(len(rows)), blocks.counts)
    # The radio is turning on before one of these, and the other has no guard of its own.
    guarded = (blocks.instants != _SHORT_SYMBOLS[0]) & (blocks.instants != LONG_SYMBOLS[1])
    at = np.flatnonzero(weak[frame] & guarded)
    samples = np.zeros((len(frame), len(ofdm.UNUSED)), np.complex64)
    samples[at] = ofdm.unused_samples(rows, frame=frame[at], offset=blocks.instants[at])
    return blocks._replace(prefixes=Prefixes(samples, _TONES), smooth=_smooth())


@cache
def _smooth() -> Array:
    """The shapes that a room's echoes can give a channel: (modes, 64)."""
    echoes = np.exp(-2j * np.pi * np.outer(np.fft.fftfreq(FFT_SIZE), _ROOM_DELAYS))
    shapes = ChannelFit.of(echoes * (_SHORT != 0)[:, None]).shapes
    return np.ascontiguousarray(shapes.T, np.complex64)


def _with_short_fields(blocks: Blocks, rows: Bursts, chosen: Array) -> Blocks:
    """The first half counts only if it repeats the second: a receiver's gain may still move."""
    frame, offset = chosen.repeat(2), np.tile(_SHORT_SYMBOLS, len(chosen))
    spectra = ofdm.spectra(rows, frame=frame, offset=offset)
    first, second = spectra[::2], spectra[1::2]
    energy = np.vecdot(second, second).real
    misfit = np.vecdot(first, first).real + energy - 2 * np.abs(np.vecdot(first, second))
    noise = 2 * energy / (1 + 10 ** (rows.snr_db[chosen] / 10))
    kept = np.ones(len(frame), bool)
    kept[::2] = misfit < _MISFIT_OVER_NOISE * noise
    at = (np.cumsum(blocks.counts) - blocks.counts)[frame[kept]]
    return Blocks(
        received=np.insert(blocks.received, at, spectra[kept], axis=0),
        ideal=np.insert(blocks.ideal, at, _SHORT * ofdm.SEEN_EARLY, axis=0),
        instants=np.insert(blocks.instants, at, offset[kept]),
        counts=blocks.counts + np.bincount(frame[kept], minlength=len(rows)),
        steady_from=LONG_FIELD_START,
    )
