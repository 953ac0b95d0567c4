"""The legacy 802.11 OFDM preamble: ten short training symbols, then two long ones."""

import numpy as np

from rfprint.support.arrays import Array

RATE = 20e6
DURATION_S = 16e-6
LENGTH = 320  # samples at RATE
SHORT_PERIOD = 16
LONG_FIELD_START = 160
LONG_SYMBOL_START = 192  # after the short field and a double guard interval

SUBCARRIERS = np.arange(-26, 27)
_PASSBAND_HZ, _STOPBAND_HZ = 9.3e6, 10.3e6  # of what survives resampling to RATE


def _signs(text: str) -> Array:
    return np.array(["-0+".index(sign) - 1.0 for sign in text])


# The value of each of SUBCARRIERS in the two training fields.
SHORT_TRAINING = np.zeros(len(SUBCARRIERS), complex)
SHORT_TRAINING[SUBCARRIERS % 4 == 0] = np.sqrt(13 / 6) * (1 + 1j) * _signs("+-+--+0--++++")
LONG_TRAINING = _signs("++--++-+-++++++--++-+-++++0+--++-+-+-----++--+-+-++++")


def ideal_preamble(rate: float = RATE, *, shift: int = 0) -> Array:
    """The 16 µs of preamble sampled at ``rate``: complex64, of unit mean power, unwindowed.

    Each field is delayed cyclically by ``shift`` samples at RATE.
    """
    count = round(DURATION_S * rate)
    position = np.arange(count) * RATE / rate
    tones = np.exp(2j * np.pi * np.outer(position - shift, SUBCARRIERS) / 64)
    waveform = np.where(position < LONG_FIELD_START, tones @ SHORT_TRAINING, tones @ LONG_TRAINING)
    scaled: Array = (waveform / np.sqrt(np.count_nonzero(LONG_TRAINING))).astype(np.complex64)
    return scaled


def received(signals: Array, steps: int, delays: Array) -> Array:
    """Preambles at ``steps`` times RATE as each path brings them to RATE: (..., LENGTH, delays)."""
    margin = 32 * steps
    padded = np.pad(signals, [*[(0, 0)] * (signals.ndim - 1), (margin, margin)]).astype(complex)
    hertz = np.abs(np.fft.fftfreq(padded.shape[-1], 1 / (RATE * steps)))
    gain = np.interp(hertz, [_PASSBAND_HZ, _STOPBAND_HZ], [1, 0])
    instants = np.rint(steps * (np.arange(LENGTH)[:, None] - delays)).astype(int)
    return np.asarray(np.fft.ifft(np.fft.fft(padded) * gain)[..., margin + instants])


def delayed_preambles(delays: Array, *, steps: int = 1) -> Array:
    """The preamble at RATE, late by each of ``delays / steps`` samples: (delays, LENGTH)."""
    fine = np.append(ideal_preamble(RATE * steps), np.complex64(0))
    index = steps * np.arange(LENGTH) - delays[:, None]
    delayed: Array = fine[np.where((index >= 0) & (index < steps * LENGTH), index, -1)]
    return delayed
