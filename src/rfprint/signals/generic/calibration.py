"""What a look at the captures settles: whether they hold bursts, and a sliding window's scale.

The band detector needs nothing else, since each burst finds its own time scale.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rfprint.bursts import FrontEnd
from rfprint.detect.band_detector import BandDetector
from rfprint.detect.repeats import find_packets
from rfprint.detect.sliding_detector import MIN_WINDOW
from rfprint.dsp.spectra import is_continuous, noise_ceiling, power_of
from rfprint.signals.generic.detection import check_settings, named
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

if TYPE_CHECKING:
    from rfprint.io import Capture

_MAX_CAPTURES = 8
_LOOK_SAMPLES = 2**21
_SEGMENT_SAMPLES = 4096
_MAX_THRESHOLD = 4.0


def calibrate(captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
    """Fill what ``front_end`` leaves open, from the starts of up to 8 captures spread over all.

    Where most hold a signal that never stops and no burst, it is cut into segments.
    """
    settled, front_end = front_end.detector == "band", named(front_end)
    for capture in captures:
        if capture.sample_rate is None:
            raise RfprintError(f"{capture.path}: the sample rate is unknown; give it with --rate")
        check_settings(front_end, capture.sample_rate)
    stated = front_end.threshold_db, front_end.window_s, front_end.gap_s, front_end.min_length_s
    if settled or front_end.segment_s is not None or None not in stated:
        return front_end
    segments_s = [_segment_s(*look) for look in looks(captures)]
    if 2 * sum(map(math.isfinite, segments_s)) > len(segments_s):
        log.info("The signal shows no bursts, so it is cut into equal segments; see --segment-s.")
        return FrontEnd(segment_s=min(segments_s)).overridden_by(front_end)
    if front_end.detector == "band":
        return front_end
    scales = [_sliding_scale(*look, front_end.gap_s) for look in looks(captures)]
    return sliding_settings([scale for scale in scales if scale], captures, front_end)


def looks(captures: Sequence[Capture]) -> Iterator[tuple[Array, float]]:
    """The opening samples, and their rate."""
    for capture in captures[:: math.ceil(len(captures) / _MAX_CAPTURES) or 1]:
        if capture.sample_rate and capture.sample_count:
            yield capture.read(0, min(_LOOK_SAMPLES, capture.sample_count)), capture.sample_rate


def sliding_settings(
    scales: list[tuple[float, float, float, float]],
    captures: Sequence[Capture],
    front_end: FrontEnd,
) -> FrontEnd:
    """From each look's window, gap and burst length in seconds, and its threshold as a ratio."""
    if not scales:
        return front_end
    window_s, gap_s, length_s, threshold = np.median(scales, axis=0).tolist()
    window_s = front_end.window_s or window_s
    window = min(window_s * (capture.sample_rate or math.inf) for capture in captures)
    threshold = max(threshold, noise_ceiling(int(np.clip(window, MIN_WINDOW, 2**31))))
    return FrontEnd(
        threshold_db=round(10 * math.log10(threshold), 2),
        window_s=window_s,
        gap_s=max(gap_s, 2 * window_s),
        min_length_s=length_s / 4,
    ).overridden_by(front_end)


def _segment_s(samples: Array, rate: float) -> float:
    """The segment for a look that holds a continuous signal and no burst, or else infinity."""
    if not is_continuous(samples):
        return math.inf
    search = BandDetector(rate, FrontEnd())
    if any((found.fault != "cut").any() for found in (search.push(samples), search.flush())):
        return math.inf
    return min(_SEGMENT_SAMPLES, len(samples)) / rate


def _sliding_scale(
    samples: Array, rate: float, gap_s: float | None
) -> tuple[float, float, float, float] | None:
    """The scale of the strongest packets, as the power of the whole band shows them."""
    samples = samples - samples.mean()
    power = coarse_power(samples)
    if not power.any():
        return None
    # A tenth of noise's powers over 8 samples lie below 0.58 of their mean.
    noise = float(np.quantile(power, 0.1)) / 0.58
    packets = find_packets(samples, noise, gap=gap_s and gap_s * rate)
    if not packets:
        return None
    usual = max(packets, key=lambda each: each.level * (each.end - each.start))
    packets = [each for each in packets if not each.touches and 100 * each.level > usual.level]
    starts, ends = np.array([each[:2] for each in packets or [usual]], int).T
    length = usual.end - usual.start
    between = np.quantile(starts[1:] - ends[:-1], 0.25) if len(packets) > 1 else math.inf
    # Noise's ceiling is about 1 + 6 / sqrt(window), which a burst should clear twice over.
    clear = (12 * noise / usual.level) ** 2
    window = max(min(length / 32, 0.75 * usual.pulse, between / 4), clear, MIN_WINDOW)
    # As long a gap as the repeats allow, so that a lost pulse seldom splits a packet.
    inner = max(each.inner_gap for each in [usual, *packets])
    gap = min(3 * inner, max(0.75 * between, 1.2 * inner))
    threshold = idle_threshold(power, starts, ends, window=window, level=usual.level + noise)
    return window / rate, gap / rate, length / rate, threshold


def coarse_power(samples: Array) -> Array:
    """The mean power of each whole piece of ``MIN_WINDOW`` samples."""
    pieces = power_of(samples[: len(samples) // MIN_WINDOW * MIN_WINDOW]).reshape(-1, MIN_WINDOW)
    power: Array = pieces @ np.full(MIN_WINDOW, 1 / MIN_WINDOW, "f4")
    return power


def idle_threshold(
    power: Array, starts: Array, ends: Array, *, window: float, level: float
) -> float:
    """A ratio above the swings of the idle noise, yet well short of the bursts' ``level``.

    ``power`` is from :func:`coarse_power`; the edges and the window count samples.
    """
    size = max(round(window / MIN_WINDOW), 1)
    means = power[: len(power) // size * size].reshape(-1, size).mean(1)
    idle = np.ones(len(means), bool)
    for start, end in zip(starts // (size * MIN_WINDOW), ends // (size * MIN_WINDOW), strict=True):
        idle[max(start - 2, 0) : end + 3] = False
    floor = float(np.median(means[idle])) if idle.any() else 0.0
    if floor <= 1e-9:
        return _MAX_THRESHOLD
    swing = float(means[idle].max()) / floor
    return min(swing**1.5, math.sqrt(max(level / floor, 1.0)), _MAX_THRESHOLD)
