"""The double sliding window's settings, for bursts that are known to be keyed throughout.

Without that knowledge, the dips at phase reversals can pass for on-off keying.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rfprint.bursts import FrontEnd
from rfprint.detect.sliding_detector import MIN_WINDOW
from rfprint.dsp.baseband import crossings, decimation, downconvert, smoothed
from rfprint.dsp.spectra import density, frames_of, occupied_band, power_of
from rfprint.signals import generic
from rfprint.signals.bpsk.waveforms import low_pass
from rfprint.signals.generic.calibration import (
    coarse_power,
    idle_threshold,
    looks,
    sliding_settings,
)
from rfprint.support.arrays import Array

if TYPE_CHECKING:
    from rfprint.io import Capture

_SPECTRUM_BINS = 256
_LEAST_SAMPLES = 64  # both keyed and idle
_ENVELOPE_SPANS = (6, 18, 54, 162, 486, 1458)  # in units of 1 / bandwidth


def calibrate(captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
    """Fill the settings that ``front_end`` leaves open, from the starts of up to 8 captures.

    Where they show no bursts, or are continuous, they are treated as any signal is.
    """
    front_end = FrontEnd(signal="bpsk", detector="sliding").overridden_by(front_end)
    is_open = None in (front_end.window_s, front_end.threshold_db)
    if is_open and front_end.segment_s is None and front_end.detector == "sliding":
        scales = [_settings(*look) for look in looks(captures)]
        front_end = sliding_settings([scale for scale in scales if scale], captures, front_end)
    return generic.calibrate(captures, front_end)


def _settings(samples: Array, rate: float) -> tuple[float, float, float, float] | None:
    """The window, the gap and the usual burst's length in seconds, and the threshold as a ratio."""
    peak = float(np.abs(samples).max(initial=0))
    if len(samples) < 4 * _SPECTRUM_BINS or not peak:
        return None
    samples = samples / peak
    samples -= samples.mean()
    edges = _burst_edges(samples)
    if edges is None:
        return None
    lengths, gaps = edges[1::2] - edges[::2], edges[2::2] - edges[1:-1:2]
    keyed = np.repeat(np.arange(len(edges) + 1) % 2 == 1, np.diff([0, *edges, len(samples)]))
    if not _LEAST_SAMPLES <= keyed.sum() <= len(keyed) - _LEAST_SAMPLES:
        return None
    power = power_of(samples)
    # The detector sees the noise of the whole capture, not only that in the band.
    level = float(power[keyed].mean())
    contrast = level / max(float(power[~keyed].mean()), 1e-12)
    if contrast <= 1:
        return None
    length = float(np.median(lengths))
    # Noise's ceiling is about 1 + 6 / sqrt(window), which a burst should clear twice over.
    wanted = max((12 / (contrast - 1)) ** 2, length / 32)
    room = min(length / 4, float(np.quantile(gaps, 0.1)) / 4 if len(gaps) else math.inf)
    window = max(min(wanted, room), MIN_WINDOW)
    threshold = idle_threshold(
        coarse_power(samples), edges[::2], edges[1::2], window=window, level=level
    )
    return window / rate, 0.0, length / rate, threshold


def _burst_edges(samples: Array) -> Array | None:
    """Starts and ends in turn, from the envelope within the signal's band."""
    frames = frames_of(samples, size=_SPECTRUM_BINS, most=len(samples))
    spectrum = density(frames)
    carrier, width = occupied_band(
        spectrum, noise=float(np.quantile(spectrum, 0.2)), averages=len(frames), clipped=False
    )
    step = decimation(width, len(samples))
    power = power_of(low_pass(downconvert(samples, 0j, carrier, step, 1.0), width=width * step))
    for averaged in _ENVELOPE_SPANS:
        span = int(averaged / (width * step)) | 1
        envelope = smoothed(power, span)
        floor, level = np.quantile(envelope, [0.01, 0.999])
        for _ in range(4):
            keyed = envelope > floor + (level - floor) / 3
            if not keyed.any():
                return None
            floor, level = np.median(envelope[~keyed]), np.median(envelope[keyed])
        instants, upward = crossings(envelope, floor + (level - floor) / 3, (level - floor) / 8)
        if not len(instants) or level < floor * (1 + 6 / averaged**0.5):
            continue
        # Noise and the dips between symbols flicker about as fast as the envelope can follow.
        if len(instants) > 1 and np.quantile(np.diff(instants), 0.1) < 2 * span:
            continue
        before, after = [0] * (not upward[0]), [len(power)] * bool(upward[-1])
        edges: Array = np.array([*before, *instants, *after]).astype(int) * step
        return edges
    return None
