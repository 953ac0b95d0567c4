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
from rfprint.dsp.channels import band_pass
from rfprint.dsp.spectra import (
    density,
    frames_of,
    is_continuous,
    noise_ceiling,
    occupied_band,
    power_of,
)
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
_BINS = 256
_LEAST_IDLE = 64  # samples


def calibrate(
    captures: Sequence[Capture], front_end: FrontEnd, *, has_gaps: bool = True
) -> FrontEnd:
    """Fill what ``front_end`` leaves open, from the starts of up to 8 captures spread over all.

    Where most hold a signal that never stops and no burst, it is cut into segments. Unless bursts
    may have gaps, the dips at their reversals of phase do not pass for on-off keying.
    """
    settled, front_end = front_end.detector == "band", named(front_end)
    for capture in captures:
        if capture.sample_rate is None:
            raise RfprintError(f"{capture.path}: the sample rate is unknown; give it with --rate")
        check_settings(front_end, capture.sample_rate)
    stated = front_end.threshold_db, front_end.window_s, front_end.gap_s, front_end.min_length_s
    if settled or front_end.segment_s is not None or None not in stated:
        return front_end
    sliding = _looks(captures) if front_end.detector == "sliding" else ()
    scales = [own for look in sliding if (own := _sliding_scale(*look, front_end.gap_s, has_gaps))]
    segments_s = [_segment_s(*look) for look in _looks(captures)] if has_gaps or not scales else []
    if 2 * sum(map(math.isfinite, segments_s)) > len(segments_s):
        log.info("The signal shows no bursts, so it is cut into equal segments; see --segment-s.")
        return FrontEnd(segment_s=min(segments_s)).overridden_by(front_end)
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


def _looks(captures: Sequence[Capture]) -> Iterator[tuple[Array, float]]:
    """The opening samples, and their rate."""
    for capture in captures[:: math.ceil(len(captures) / _MAX_CAPTURES) or 1]:
        if capture.sample_rate and capture.sample_count:
            yield capture.read(0, min(_LOOK_SAMPLES, capture.sample_count)), capture.sample_rate


def _segment_s(samples: Array, rate: float) -> float:
    """The segment for a look that holds a continuous signal and no burst, or else infinity."""
    if not is_continuous(samples):
        return math.inf
    search = BandDetector(rate, FrontEnd())
    if any((found.fault != "cut").any() for found in (search.push(samples), search.flush())):
        return math.inf
    return min(_SEGMENT_SAMPLES, len(samples)) / rate


def _sliding_scale(
    samples: Array, rate: float, gap_s: float | None, has_gaps: bool
) -> tuple[float, float, float, float] | None:
    """The strongest packets' window, gap and length in seconds, and their threshold as a ratio."""
    samples = samples - samples.mean()
    if not (power := power_of(samples)).any() or len(samples) < (
        MIN_WINDOW if has_gaps else 4 * _BINS
    ):
        return None
    if has_gaps:
        # A tenth of noise's powers over 8 samples lie below 0.58 of their mean.
        noise, step = float(np.quantile(_means(power, MIN_WINDOW), 0.1)) / 0.58, 1
    else:  # such bursts may fill the time, and lie under the whole band's noise
        spectrum = density(frames := frames_of(samples, size=_BINS, most=len(samples)))
        noise = float(np.quantile(spectrum, 0.2))
        center, width = occupied_band(spectrum, noise=noise, averages=len(frames), clipped=False)
        step = int(1 / width)
        samples = band_pass(samples, 0j, center=center, cutoff=0.5 / step, step=step)
    if not (packets := find_packets(samples, noise / step, gap=gap_s and gap_s * rate / step)):
        return None
    usual = max(packets, key=lambda each: each.level * (each.end - each.start))
    least = usual.level / 100
    packets = [
        each for each in packets if each is usual or (each.level > least and not each.touches)
    ]
    starts, ends = (step * np.array([each[:2] for each in packets])).astype(int).T
    if not has_gaps and (ends - starts).sum() > len(power) - _LEAST_IDLE:
        return None
    length = step * (usual.end - usual.start)
    level = usual.level
    if not has_gaps:  # the window must serve the weakest whole burst, dips and all
        whole = np.c_[starts, ends + 1][ends - starts >= length // 2]
        level = max(min(float(power[slice(*span)].mean()) for span in whole) - noise, level / 8)
    between = np.quantile(starts[1:] - ends[:-1], 0.25) if len(packets) > 1 else math.inf
    # Noise's ceiling is about 1 + 6 / sqrt(window), which a burst should clear twice over.
    clear = min((12 * noise / level) ** 2, length / 4)
    wanted = max(min(length / 32, 0.75 * usual.pulse if has_gaps else math.inf), clear)
    window = max(min(wanted, between / 4), MIN_WINDOW)
    # As long a gap as the repeats allow, so that a lost pulse seldom splits a packet.
    inner = max(each.inner_gap for each in packets) * has_gaps
    gap = min(3 * inner, max(0.75 * between, 1.2 * inner))
    # Above the swings of the idle noise, yet well short of the bursts.
    swing = _idle_swing(
        _means(power, round(window)), starts // round(window), ends // round(window)
    )
    threshold = min(swing**1.5, (1 + level / (noise + 1e-30 * level)) ** 0.5, _MAX_THRESHOLD)
    return window / rate, gap / rate, length / rate, threshold


def _means(power: Array, size: int) -> Array:
    means: Array = np.einsum("ij->i", frames_of(power, size=size, most=len(power))) / size
    return means


def _idle_swing(means: Array, starts: Array, ends: Array) -> float:
    """The highest of the means between bursts, over their median."""
    for start, end in zip(starts, ends, strict=True):
        means[max(start - 2, 0) : end + 3] = 0
    idle = means[means > 0]
    return float(idle.max() / np.median(idle)) if len(idle) else math.inf
