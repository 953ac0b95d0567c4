"""Preambles made ready for comparison: at 20 MS/s, filtered, and of unit energy."""

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, normalize_energy
from rfprint.hardware.channel import ChannelFit
from rfprint.signals.wifi.channels import at_full_clock
from rfprint.signals.wifi.fit import CHANNEL_DELAYS
from rfprint.signals.wifi.preamble import (
    LENGTH,
    LONG_FIELD_START,
    RATE,
    SHORT_PERIOD,
    delayed_preambles,
    ideal_preamble,
)
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.threads import map_batches

_CUTOFF_HZ = 8.865e6
_LEAD = 32  # samples before the window, over which the filter settles
_SLACK = 2  # a row cut exactly to its preamble may seem to lack a sample or two
_OUTLIERS = 0.02  # the share of rows, mistimed ones among them, that cannot shrink the window
_EQUALIZER_SIZE = 512
_EQUALIZER_FLOOR = 0.01  # of the mean channel power: a notch is raised by 14 dB at most


def working_rate(bursts: Bursts) -> float:
    """Wi-Fi waveforms are compared at 20 MS/s, whatever they were captured at."""
    return RATE


def default_window(bursts: Bursts, *, rate: float) -> tuple[Window, str]:
    """The preamble, or the part of it that the rows hold."""
    whole = round(LENGTH * rate / RATE)
    first, last = 0, whole
    if len(bursts):
        scale = rate / at_full_clock(bursts).sample_rate
        missing = np.quantile(-bursts.start * scale, 1 - _OUTLIERS, method="higher")
        held = np.quantile(bursts.length * scale, _OUTLIERS, method="lower")
        first = int(np.ceil(missing)) if missing > _SLACK else 0
        last = int(held) if held < whole - _SLACK else whole
    if last - first < 2 * SHORT_PERIOD:
        raise RfprintError("the rows hold too little of an 802.11 preamble; try --signal any")
    reason = (
        "the legacy preamble" if last - first == whole else "what the rows hold of the preamble"
    )
    return Window(first, last - first), reason


def condition(bursts: Bursts, *, rate: float, window: Window) -> Array:
    """Resample, remove DC, carrier and common phase, low-pass, and scale to unit energy.

    Returns complex64 (bursts, window.length).
    """
    led = Window(window.start - _LEAD, window.length + _LEAD)
    return _finish(align(at_full_clock(bursts), rate=rate, window=led), rate, led)


def noise_response(bursts: Bursts, *, rate: float, length: int) -> Array:
    """The low-pass filter's gain at each FFT bin: float32 (length,)."""
    from scipy.signal import sosfreqz

    return np.asarray(abs(sosfreqz(_low_pass(rate), length, whole=True)[1]), np.float32)


def equalized(bursts: Bursts, *, window: Window) -> Array:
    """As :func:`condition` at 20 MS/s, with each burst's channel divided out.

    The channel is 16 taps fitted to the long training field, or to all that the rows hold if
    they lack it. So smooth a channel cannot absorb the transmitter's image or distortion.
    """
    if window.start < 0 or sum(window) > LENGTH:
        raise RfprintError(f"only the preamble's {LENGTH} samples are equalised; change --window")
    bursts = at_full_clock(bursts)
    held, _ = default_window(bursts, rate=RATE)
    reach = int(np.abs(CHANNEL_DELAYS).max())
    first = LONG_FIELD_START if sum(held) >= LENGTH - 2 * SHORT_PERIOD else held.start
    fitted = slice(first + reach, sum(held) - reach)
    to_taps = ChannelFit.of(delayed_preambles(CHANNEL_DELAYS).T[fitted], ridge=1).to_gains
    frequency = np.fft.fftfreq(_EQUALIZER_SIZE)
    to_response = np.exp(-2j * np.pi * np.outer(CHANNEL_DELAYS, frequency)).astype(np.complex64)
    occupied = np.abs(frequency) <= 26.5 / 64
    # The training says nothing of the guard bands, so they take the outermost known gain.
    nearest = np.where(occupied, np.arange(_EQUALIZER_SIZE), np.sign(frequency) * 208).astype(int)
    floor = (_EQUALIZER_FLOOR + np.nan_to_num(10 ** (-bursts.snr_db / 10))).astype(np.float32)
    led = Window(window.start - _LEAD, window.length + _LEAD)

    def work(part: slice) -> Array:
        samples = align(bursts[part], rate=RATE, window=Window(-_LEAD, LENGTH + 2 * _LEAD))
        samples = normalize_energy(samples)
        taps = samples[:, _LEAD:][:, fitted] @ to_taps.astype(np.complex64)
        channel = taps @ to_response[:, nearest]
        power = np.abs(channel) ** 2
        least = floor[part, None] * power[:, occupied].mean(1, keepdims=True) + 1e-30
        spectrum = np.fft.fft(samples, _EQUALIZER_SIZE) * channel.conj() / (power + least)
        return _finish(np.fft.ifft(spectrum)[:, window.start :][:, : led.length], RATE, led)

    empty = np.empty((0, window.length), np.complex64)
    return np.concatenate([empty, *map_batches(work, len(bursts), batch=512)])


def _low_pass(rate: float) -> Array:
    """The channel filter's sections: fourth-order elliptic; ripple 0.5 dB, stop band 20 dB."""
    from scipy.signal import ellip

    sections: Array = ellip(4, 0.5, 20, _CUTOFF_HZ, fs=rate, output="sos")
    return sections


def _finish(samples: Array, rate: float, led: Window) -> Array:
    """Filter rows that cover ``led``, drop their lead, and turn them to the ideal's phase."""
    from scipy.signal import sosfilt

    ideal = np.append(ideal_preamble(rate), np.complex64(0))
    index = led.start + np.arange(led.length)
    ideal = ideal[np.where((index >= 0) & (index < len(ideal)), index, -1)]
    filtered = sosfilt(_low_pass(rate), np.vstack([ideal, samples]))[:, _LEAD:]
    phase = np.angle((filtered[1:] * filtered[0].conj()).sum(1, keepdims=True))
    finished: Array = normalize_energy(filtered[1:] * np.exp(-1j * phase)).astype(np.complex64)
    return finished
