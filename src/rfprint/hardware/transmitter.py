"""The one transmitter chain. Each stage takes and gives complex64 (..., samples)."""

import cmath
import math
from functools import lru_cache

import numpy as np
import scipy.fft

from rfprint.dsp.phasors import phasor, rotation
from rfprint.hardware.flaws import Hardware
from rfprint.support.arrays import Array


def transmit(
    samples: Array,
    hardware: Hardware,
    *,
    rate: float,
    drive: Array | float,
    normal: Array,
    gate: Array | float = 1.0,
) -> Array:
    """Put a radio's flaws, but for its carrier offset, on an ideal signal of unit power.

    ``drive`` scales the signal at the amplifier's input, and is divided out afterwards.
    ``normal`` holds one standard normal value a sample, from which phase noise is made.
    ``gate`` is one where the radio is on and leaks its carrier. Leave idle samples at both
    ends, as the filter is circular.
    """
    samples = unbalance(samples, gain_db=hardware.iq_gain_db, phase_deg=hardware.iq_phase_deg)
    samples += np.complex64(hardware.leakage) * gate
    if hardware.ripple_gain or hardware.ripple_rad:
        samples = ripple(
            samples,
            gain=hardware.ripple_gain,
            phase_rad=hardware.ripple_rad,
            echo_samples=hardware.echo_s * rate,
        )
    if hardware.phase_noise_deg:
        width = hardware.phase_noise_hz / rate
        samples *= phasor(phase_noise(normal, rms_deg=hardware.phase_noise_deg, width=width))
    return amplify(samples, third=hardware.third_order, fifth=hardware.fifth_order, drive=drive)


def turn_on(time_s: Array, hardware: Hardware, *, over_s: float) -> Array:
    """The gain of a radio that came on at time 0: its carrier settles, and its level droops."""
    left = np.exp(-time_s.clip(0) / hardware.pull_s) if hardware.pull_s else np.zeros_like(time_s)
    level = 10 ** (-hardware.droop_db / 20 * time_s / over_s)
    gain: Array = level.astype(np.float32) * rotation(-hardware.pull_hz * hardware.pull_s * left)
    return gain


def unbalance(samples: Array, *, gain_db: float, phase_deg: float) -> Array:
    """Make I ``gain_db`` stronger than Q, and open the angle between them by ``phase_deg``."""
    in_phase = cmath.rect(10 ** (gain_db / 40), -math.radians(phase_deg) / 2)
    direct, image = (in_phase + 1 / in_phase) / 2, (in_phase - 1 / in_phase) / 2
    mixed: Array = direct * samples + image * samples.conj()
    return mixed


def ripple(samples: Array, *, gain: float, phase_rad: float, echo_samples: float) -> Array:
    """A filter whose ripple makes paired echoes of weight ``gain / 2`` and ``J1(phase_rad)``."""
    spectrum = scipy.fft.fft(samples)
    spectrum *= _ripple_response(samples.shape[-1], gain, phase_rad, echo_samples)
    filtered: Array = scipy.fft.ifft(spectrum, overwrite_x=True)
    return filtered


@lru_cache(maxsize=2)
def _ripple_response(size: int, gain: float, phase_rad: float, echo_samples: float) -> Array:
    echo = rotation(echo_samples * np.fft.fftfreq(size))
    response: Array = (1 + gain * echo.real) * phasor(phase_rad * echo.imag)
    return response


def phase_noise(normal: Array, *, rms_deg: float, width: float) -> Array:
    """Low-pass white values to a steady phase in radians. ``width`` is in cycles a sample."""
    from scipy.signal import lfilter

    memory, rms = math.exp(-2 * math.pi * width), math.radians(rms_deg)
    steps = normal * (rms * math.sqrt(1 - memory**2))
    steps[..., 0] = normal[..., 0] * rms
    phase: Array = lfilter(np.ones(1, np.float32), np.array([1, -memory], np.float32), steps)
    return phase


def amplify(samples: Array, *, third: complex, fifth: complex, drive: Array | float = 1.0) -> Array:
    """Compress and turn each sample by its own power: x (1 + third |x|^2 + fifth |x|^4)."""
    power = (np.abs(samples) * drive) ** 2
    gain = np.empty_like(samples)
    gain.real = 1 + power * (third.real + fifth.real * power)
    gain.imag = power * (third.imag + fifth.imag * power)
    gain *= samples
    return gain
