"""Finding a signal's time scale: its pulses, the gaps within a packet, and those between."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rfprint.bursts import FrontEnd
from rfprint.dsp.spectra import is_flicker, is_signal, power_of
from rfprint.signals.keyed.detection import MIN_WINDOW, check_settings
from rfprint.signals.keyed.sliding import noise_ceiling
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

if TYPE_CHECKING:
    from rfprint.io import Capture

_MAX_CAPTURES = 8
_LOOK_SAMPLES = 2**21
_MAX_LOOKS = 32
_SEGMENT_SAMPLES = 4096
_MIN_PULSES = 4  # in an on-off keyed packet
_MAX_THRESHOLD = 4.0
_SOLID_DUTY = 0.75
_SHORT_SHARE = 0.1  # of the time on air: shorter packets with less of it are taken for fragments


class _Pulses(NamedTuple):
    starts: Array
    ends: Array
    floor: float
    level: float
    scale: int  # the window at which they stand clear of the noise


class _Scale(NamedTuple):
    """What one look suggests: times in seconds, and the threshold as a ratio."""

    window_s: float
    gap_s: float
    length_s: float
    threshold: float
    least_gap_s: float  # a shorter one would split its packets
    most_gap_s: float  # a longer one would join them


def calibrate(captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
    """Fill the settings that ``front_end`` leaves open, from up to 8 captures spread over all.

    Each is read 2,097,152 samples at a time until it shows bursts, for 32 such looks in all.
    Where none does, a steady signal is given segments of 4,096 samples.
    """
    front_end = FrontEnd(signal="any").overridden_by(front_end)
    for capture in captures:
        if capture.sample_rate is None:
            raise RfprintError(f"{capture.path}: the sample rate is unknown; give it with --rate")
        check_settings(front_end, capture.sample_rate)
    stated = front_end.threshold_db, front_end.window_s, front_end.gap_s, front_end.min_length_s
    if front_end.segment_s is not None or None not in stated or not captures:
        return front_end
    spread = np.unique(np.linspace(0, len(captures) - 1, _MAX_CAPTURES).round().astype(int))
    scales, segments_s = [], []
    for capture in (captures[index] for index in spread):
        rate = float(capture.sample_rate or 0)
        for start in range(0, capture.sample_count, _LOOK_SAMPLES)[: _MAX_LOOKS // len(spread)]:
            samples = capture.read(start, min(_LOOK_SAMPLES, capture.sample_count - start))
            if scale := _time_scale(samples, rate, front_end):
                scales.append(scale)
                break
            if is_signal(samples):
                segments_s.append(min(_SEGMENT_SAMPLES, len(samples)) / rate)
                break
    if len(segments_s) > len(scales):
        log.info("The signal shows no bursts, so it is cut into equal segments; see --segment-s.")
        return FrontEnd(segment_s=min(segments_s)).overridden_by(front_end)
    if not scales:
        return front_end
    window_s, gap_s, length_s, *_ = np.median(scales, axis=0).tolist()
    # Devices may differ in line code and packet length, and the odd one must be found too.
    most_gap_s = min(scale.most_gap_s for scale in scales)
    gap_s = max([gap_s, *(each.least_gap_s for each in scales if each.least_gap_s < most_gap_s)])
    length_s = max(min(scale.length_s for scale in scales), length_s / 4)
    threshold = max(scale.threshold for scale in scales)
    window_s = front_end.window_s or window_s
    lowest = noise_ceiling(max(round(window_s * rate), MIN_WINDOW))
    threshold_db = round(10 * math.log10(max(threshold, lowest)), 2)
    return FrontEnd(
        threshold_db=threshold_db, window_s=window_s, gap_s=gap_s, min_length_s=length_s / 4
    ).overridden_by(front_end)


def _time_scale(samples: Array, rate: float, front_end: FrontEnd) -> _Scale | None:
    peak = float(np.abs(samples[:: 1 + len(samples) // 2**16]).max(initial=0))
    samples = samples[: len(samples) // MIN_WINDOW * MIN_WINDOW] / (peak or 1.0)
    if len(samples) < 4 * MIN_WINDOW:
        return None
    samples = samples - _idle_mean(samples)
    power = coarse_power(samples)
    pulses = _find_pulses(power)
    if pulses is None:
        return None
    widths, gaps = pulses.ends - pulses.starts, pulses.starts[1:] - pulses.ends[:-1]
    if not len(widths) or is_flicker(samples[pulses.starts[widths.argmax()] :][: widths.max()]):
        return None
    before, after = samples[: pulses.starts[0]], samples[pulses.ends[-1] :]
    if pulses.level < _MAX_THRESHOLD * pulses.floor and is_signal(max(before, after, key=len)):
        return None  # a swell in a signal that never stops
    inner = _longest_inner_gap(samples, pulses)
    if front_end.gap_s is not None:
        inner = int(gaps[gaps < front_end.gap_s * rate].max(initial=0))
    starts, ends = _packets(pulses, inner)
    lengths = ends - starts
    solid = widths.sum() > _SOLID_DUTY * lengths.sum()
    if solid and lengths.max() >= len(samples) - 2 * max(inner, pulses.scale):
        return None
    length = _weighted_quantile(lengths, lengths)
    whole = (lengths[:-1] > length / 4) & (lengths[1:] > length / 4)
    outer = (
        float(np.quantile(gaps[gaps > inner][whole], 0.1, method="lower"))
        if whole.any()
        else np.inf
    )
    if solid:
        window = max(min(max(length / 32, pulses.scale), outer / 4), MIN_WINDOW)
        gap = min(max(2 * window, 3 * inner), max(outer / 2, 1.2 * inner))
    else:
        # As long a gap as the repeats allow, so that a lost pulse seldom splits a packet.
        gap = min(3 * inner, max(math.sqrt(inner * outer), 0.75 * outer))
        window = max(min(0.75 * float(np.quantile(widths, 0.25)), gap / 4), pulses.scale)
    threshold = idle_threshold(power, starts, ends, window=window, level=pulses.level)
    shortest = _weighted_quantile(lengths, lengths, _SHORT_SHARE)
    bounds_s = min(gap, 1.5 * inner) / rate, 0.75 * outer / rate
    return _Scale(window / rate, gap / rate, shortest / rate, threshold, *bounds_s)


def coarse_power(samples: Array) -> Array:
    """The mean power of each whole piece of ``MIN_WINDOW`` samples."""
    pieces = power_of(samples[: len(samples) // MIN_WINDOW * MIN_WINDOW]).reshape(-1, MIN_WINDOW)
    power: Array = pieces @ np.full(MIN_WINDOW, 1 / MIN_WINDOW, "f4")
    return power


def _idle_mean(samples: Array) -> complex:
    """The receiver's DC: the mean of the quietest pieces, weighed by their own scatter."""
    size = min(64, len(samples) // 4)
    pieces = samples[: len(samples) // size * size].reshape(-1, size)
    pieces = pieces[:: 1 + len(pieces) // 2048]
    power = power_of(pieces).mean(1)
    return complex(pieces[power <= 2 * np.quantile(power, 0.05)].mean())


def _weighted_quantile(values: Array, weights: Array, share: float = 0.5) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order], dtype=float)
    return float(values[order][np.searchsorted(totals, totals[-1] * share)])


def _halved(power: Array) -> Array:
    halved: Array = (power[: len(power) - 1 : 2] + power[1::2]) / 2
    return halved


def _find_pulses(power: Array) -> _Pulses | None:
    """The keyed spans, at the finest scale where they stand well clear of the noise."""
    scale = MIN_WINDOW
    while len(power) >= 4:
        ceiling = noise_ceiling(scale)
        sparse = power[:: 1 + len(power) // 2**15]
        # The median is the floor unless the capture is mostly signal.
        median, low = np.quantile(sparse, [0.5, 0.02])
        for floor in (median, np.median(sparse[sparse <= low * ceiling])):
            loud = power[power > ceiling * floor + 1e-9]
            level = _weighted_quantile(loud, loud) if len(loud) > 1 else 0.0
            if level > floor * (1 + (ceiling - 1) * (1.6 if scale > 64 else 3)):
                # Hysteresis: a pulse must pass the upper boundary, and lasts until the lower.
                upper, lower = floor + np.array([0.45, 0.25]) * (level - floor)
                edges = np.flatnonzero(np.diff(power > lower, prepend=False, append=False))
                strong = np.maximum.reduceat(np.append(power, 0), edges)[::2] > upper
                starts, ends = edges[::2][strong] * scale, edges[1::2][strong] * scale
                return _Pulses(starts, ends, float(floor), level, scale)
        power, scale = _halved(power), 2 * scale
    return None


def _longest_inner_gap(samples: Array, pulses: _Pulses) -> int:
    """The longest gap that belongs to a packet's own keying, or 0 if each pulse is a burst.

    Keying makes many short gaps, and the few longer ones part one packet from the next.
    """
    widths = pulses.ends - pulses.starts
    gaps = pulses.starts[1:] - pulses.ends[:-1]
    ordered = np.append(np.sort(gaps), np.inf)
    packets = len(ordered) - np.arange(1, len(ordered))
    clear = ordered[1:] > 1.6 * ordered[:-1] + pulses.scale
    candidates = np.flatnonzero(clear & (packets * _MIN_PULSES <= len(widths)))
    if len(candidates):
        # Repeats are equally long, which the two sides of a long gap within a packet are not.
        cutting = candidates[packets[candidates] > 2]
        even = [index for index in cutting if _evenly_cut(pulses, ordered[index])]
        # Failing that, the clearest step in length parts them; the capture's ends count little.
        steps = np.nan_to_num(ordered[candidates + 1] / ordered[candidates], posinf=4)
        inner = ordered[even[0] if even else candidates[steps.argmax()]]
        within = gaps[gaps <= inner]
        width = _weighted_quantile(widths, widths)
        dips = np.median(within) < min(width / 3, np.median(widths)) and inner < 4 * width
        if _are_plain_tones(samples, pulses) and (dips or _carry_bits(widths, within, pulses)):
            return int(inner)
    # A solid burst may dip now and then: in noise, or where its phase turns over.
    brief = gaps[gaps <= pulses.scale + MIN_WINDOW]
    return int(brief.max(initial=0))


def _packets(pulses: _Pulses, inner: float) -> tuple[Array, Array]:
    """The starts and ends of the packets, if gaps up to ``inner`` lie within them."""
    breaks = np.flatnonzero(pulses.starts[1:] - pulses.ends[:-1] > inner)
    return pulses.starts[np.r_[0, breaks + 1]], pulses.ends[np.r_[breaks, -1]]


def _evenly_cut(pulses: _Pulses, inner: float) -> bool:
    starts, ends = _packets(pulses, inner)
    lengths = ends - starts
    usual = np.abs(lengths / _weighted_quantile(lengths, lengths) - 1) < 0.25
    # A capture may begin and end anywhere in a packet.
    usual[[0, -1]] |= len(usual) > 3
    return bool(lengths[usual].sum() > 0.96 * lengths.sum())


def _are_plain_tones(samples: Array, pulses: _Pulses) -> bool:
    """A pulse that is modulated itself is a whole burst, however closely the next follows."""
    shares = []
    for index in np.linspace(0, len(pulses.starts) - 1, 9).astype(int):
        pulse = samples[pulses.starts[index] : pulses.ends[index]][: 2**16]
        spectrum = power_of(np.fft.fft(pulse))
        near = np.roll(spectrum, 3 - int(spectrum.argmax()))[:7].sum()
        shares.append(near / (spectrum.sum() * (1 - pulses.floor / pulses.level)))
    return bool(np.median(shares) > 0.6)


def _carry_bits(widths: Array, gaps: Array, pulses: _Pulses) -> bool:
    """Whether widths or gaps vary, and take a few values as symbols do rather than any."""
    tolerance = 1.5 * pulses.scale
    varied = any(
        np.ptp(np.quantile(times, [0.1, 0.9])) > 0.3 * np.median(times) for times in (widths, gaps)
    )
    some = gaps[:256]
    alike = np.abs(some[:, None] - some) <= tolerance + 0.03 * some
    return bool(varied and alike.sum() - len(some) > 0.15 * len(some) * (len(some) - 1))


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
