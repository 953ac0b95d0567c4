"""What lies between an antenna and a capture: paths, level and the receiver's own flaws."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.fft

from rfprint.dsp.phasors import rotation
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between

# The scattered paths' delays, in units of the profile's time constant, and their mean powers.
_DELAYS = np.arange(21) / 2
_PROFILE = np.exp(-_DELAYS) / np.exp(-_DELAYS).sum()
PATHS = len(_DELAYS)

# By the last word of a condition's name.
_LIMITS = {
    "db": (-100, 100), "ppm": (0, 1e4), "hz": (0, 1e6), "s": (0, 1e-4),
    "drift": (0, 1), "change": (0, 1), "rms": (0, 1), "deg": (0, 90),
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What changes between sessions and between bursts. The defaults are the reference fleet's."""

    carrier_drift_ppm: float = 1.0  # rms, per device and session
    flaw_drift: float = 0.05  # rms share of each other flaw
    leakage_rms: float = 0.0  # if stated, each session draws its leakage anew, of this size
    iq_drift_db: float = 0.0  # rms by which each session also moves the IQ gain,
    iq_drift_deg: float = 0.0  # and the IQ phase
    rician_k_db: float = 6.0  # direct over scattered power; infinity leaves the direct path alone
    delay_spread_s: float = 50e-9  # time constant of the exponential profile
    level_db: float = 6.0  # the level lies within this much either side of nominal
    antenna_db: float = 3.0  # and that of a radio's further chains, either side of its first's
    dc_db: float = -30.0  # the receiver's offset, beside the signal
    clip_db: float = math.inf  # the receiver's rails on I and Q, beside the signal's rms
    scatter_change: float = 0.05  # rms share by which each scattered path varies per burst
    carrier_jitter_hz: float = 100.0  # rms, per burst

    def __post_init__(self) -> None:
        absent = {"rician_k_db": math.inf, "dc_db": -math.inf, "clip_db": math.inf}
        for name, value in vars(self).items():
            if value != absent.get(name):
                require_between(name, value, *_LIMITS[name.rpartition("_")[2]])

    @property
    def direct_gain(self) -> float:
        return math.sqrt(1 - self._scattered_power)

    @property
    def _scattered_power(self) -> float:
        return 1 / (1 + math.pow(10, self.rician_k_db / 10))

    def scattered_paths(self, rng: np.random.Generator, *shape: int) -> Array:
        """Rayleigh gains, (*shape, paths), that have unit mean power with the direct path's."""
        gains: Array = np.sqrt(self._scattered_power * _PROFILE) * complex_normal(
            rng, *shape, PATHS
        )
        return gains

    def response(self, scattered: Array, *, rate: float, size: int) -> Array:
        """The channel's gain at each of ``size`` FFT bins: complex64 (..., size)."""
        delays = _path_responses(self.delay_spread_s * rate, size)
        gain: Array = self.direct_gain + scattered.astype(np.complex64) @ delays
        return gain


def complex_normal(rng: np.random.Generator, *shape: int) -> Array:
    """Circular Gaussian values of unit power, as complex64."""
    pairs = rng.standard_normal((*shape, 2), np.float32)
    pairs *= math.sqrt(0.5)
    return pairs.view(np.complex64)[..., 0]


def through_random_channels(
    waveforms: Array, *, rate: float, rng: np.random.Generator, conditions: Conditions | None = None
) -> Array:
    """Send each row of (..., samples) through a Rician channel of its own, keeping its energy.

    The direct path keeps its time and phase. ``conditions`` default to the reference fleet's.
    """
    conditions = conditions or Conditions()
    length = waveforms.shape[-1]
    size = scipy.fft.next_fast_len(
        length + math.ceil(_DELAYS[-1] * conditions.delay_spread_s * rate) + 16
    )
    scattered = conditions.scattered_paths(rng, *waveforms.shape[:-1])
    spectrum = scipy.fft.fft(waveforms, size) * conditions.response(scattered, rate=rate, size=size)
    faded = scipy.fft.ifft(spectrum, overwrite_x=True)[..., :length]
    before, after = (np.linalg.norm(rows, axis=-1, keepdims=True) for rows in (waveforms, faded))
    scaled: Array = faded * (before / np.maximum(after, 1e-30))
    return scaled


@lru_cache(maxsize=2)
def _path_responses(spread_samples: float, size: int) -> Array:
    frequencies = np.fft.fftfreq(size)
    return np.stack([rotation(-delay * spread_samples * frequencies) for delay in _DELAYS])
