"""One channel's pulse table, and the ranges of it that are packets, by the time scale it shows."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.detect.envelope import find_pulses, has_collision, is_noisy, keyed_power
from rfprint.detect.pulses import Pulses
from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array

_LEVELS = 3  # senders of different strength that may share a band within one run
_SAME_LEVEL = 0.55  # a weaker packet lies too near the thresholds, and waits for its own
_DIP = 6  # samples: a modulated signal's envelope may dip this long
_LONE_PULSE = 64  # samples: a shorter pulse is no burst by itself
_LEAST_TONE = 16  # samples: fewer cannot show whether they are modulated
_MOST_TONE = 2**12  # samples at the end of a pulse, since FSK may lead in with one tone
_FEWEST_PULSES = 8  # of an on-off packet
_REPEAT_PULSES = 12  # fewer may be a byte, or a pattern within a packet
_SPARSEST = 32  # pulse lengths: no line code has a longer gap
_GAP_STEP = 1.25  # between two lengths of gap that differ by more than jitter
_REPEAT_TOLERANCE = 0.12
_SAMPLED = np.array([1, 3, 5]) / 6  # of the keyed time: where pulses are looked at
_LINE_BINS = np.arange(-3, 4)


class Packet(NamedTuple):
    """Positions and lengths count the channel's own samples."""

    start: float
    end: float
    level: float  # its power while keyed, less the noise
    keyed: float  # the samples within its pulses
    pulse: float  # the length of its shortest pulses and gaps
    inner_gap: float  # the longest within it
    noisy: bool  # it looks like noise
    on_off: bool  # it is a train of pulses of the bare carrier
    tone: bool  # it is one such pulse
    touches: bool  # it runs into a stronger packet
    collided: bool  # another sender's signal lies on part of it
    pulses: Pulses


def find_packets(
    samples: Array,
    noise: float,
    *,
    gap: float | None,
    least_smoothing: int = 1,
    hits: Array | None = None,
    slack: float = 0,
    spark: tuple[float, float] = (0, 0),
) -> list[Packet]:
    """The packets in samples that are about as many a second as their band is wide.

    ``gap`` is the silence that ends a packet, where it is stated. A packet with none of the
    instants ``hits`` within ``slack`` of it is noise, and so is one whose length and whose
    evidence (SNR times the root of its length) are both under those of a ``spark``.
    """
    power = power_of(samples)
    noise = max(noise, 1e-6 * float(power.max(initial=0)))
    found: list[Packet] = []
    for _ in range(_LEVELS):
        if not (sliced := find_pulses(power, noise, least_smoothing)):
            break
        pulses, level, smoothing = sliced
        tones = _are_plain_tones(samples, pulses, noise / level)
        limit = _longest_inner_gap(pulses, smoothing, tones=tones) if gap is None else gap
        firsts, lasts = _grouped(pulses, limit, found)
        starts, ends = pulses.rises[firsts], pulses.falls[lasts - 1]
        levels = keyed_power(power, pulses, firsts, smoothing) - noise
        tallest = np.maximum.reduceat(pulses.heights, firsts)
        evidence = level / noise * tallest**2 * (ends - starts) ** 0.5
        lows, highs = firsts, lasts
        if hits is not None:
            lows, highs = hits.searchsorted(starts - slack), hits.searchsorted(ends + slack)
        sound = (lows < highs) & ((ends - starts > spark[0]) | (evidence > spark[1]))
        sound &= levels >= _SAME_LEVEL * level
        fresh, left = [], np.ones(0 if hits is None else len(hits), bool)
        for at in np.flatnonzero(sound).tolist():
            own = pulses.part(firsts[at], lasts[at])
            fresh.append(
                _described(samples, power, own, float(levels[at]), noise, smoothing, tones, found)
            )
            power[max(int(starts[at]) - 2, 0) : int(ends[at]) + 3] = noise
            left[lows[at] : highs[at]] = False
        found, hits = sorted(found + fresh), None if hits is None else hits[left]
        # Nothing weaker can be told from what lies beneath noise.
        if all(each.noisy for each in fresh) or (hits is not None and not len(hits)):
            break
    return found


def _described(
    samples: Array,
    power: Array,
    pulses: Pulses,
    level: float,
    noise: float,
    smoothing: int,
    tones: bool,
    stronger: list[Packet],
) -> Packet:
    start, end, (widths, gaps) = float(pulses.rises[0]), float(pulses.falls[-1]), pulses.runs
    keyed, inner = float(widths.sum()), float(gaps.max(initial=0))
    runs = np.sort(np.concatenate([widths, gaps]))
    short = runs[runs <= 1.5 * runs[len(runs) // 4]]
    noisy = is_noisy(samples[int(start) : int(end) + 1], power[int(start) : int(end) + 1])
    near = max(2 * inner, _DIP) + 2 * smoothing
    begun = bisect_left(stronger, (end + near,))
    # Phase keying dips too, but for less time than its shortest lobes last.
    on_off = tones and not noisy and len(widths) >= _FEWEST_PULSES and keyed < 0.8 * (end - start)
    on_off = on_off and inner > _DIP / 2 and end - start > _LONE_PULSE
    if on_off and keyed > 0.6 * (end - start):
        on_off = inner > 0.9 * np.sort(widths)[len(widths) // 4]
    return Packet(
        *(start, end, level, keyed, float(short.sum()) / len(short), inner, noisy, on_off),
        tone=tones and len(widths) == 1 and keyed > 3 * _LEAST_TONE,
        touches=begun > 0 and stronger[begun - 1].end > start - near,
        collided=not noisy and has_collision(power, pulses, noise / level, on_off),
        pulses=pulses,
    )


def _are_plain_tones(samples: Array, pulses: Pulses, noise_share: float) -> bool:
    """Whether pulses are the bare carrier. One that is modulated itself is a whole burst."""
    keyed, votes = (pulses.falls - pulses.rises).cumsum(), 0
    chosen = set(keyed.searchsorted(keyed[-1] * _SAMPLED).tolist())
    for left, index in zip(range(len(chosen) - 1, -1, -1), chosen, strict=True):
        share = _share_in_line(
            samples[math.ceil(pulses.rises[index]) : int(pulses.falls[index]) + 1][-_MOST_TONE:]
        )
        votes += 1 if share * (1 + noise_share) > 0.7 else -1
        if abs(votes) > left:
            break
    return votes >= 0


def _share_in_line(pulse: Array) -> float:
    if len(pulse) < _LEAST_TONE:
        return 1.0
    spectrum = power_of(scipy.fft.fft(pulse[: scipy.fft.prev_fast_len(len(pulse))]))
    near = spectrum.take(spectrum.argmax() + _LINE_BINS, mode="wrap")
    return float(near.sum(dtype=float) / spectrum.sum(dtype=float))


def _longest_inner_gap(pulses: Pulses, smoothing: int, *, tones: bool) -> float:
    """The longest gap that belongs to a packet's own keying."""
    dip = _DIP + 2 * smoothing
    if not tones or len(pulses.rises) < _FEWEST_PULSES // 2:
        return dip
    widths, gaps = map(np.sort, pulses.runs)
    usual, width = gaps[len(gaps) // 2], widths[len(widths) // 2]
    # Long pulses that are all alike and far apart carry no bits, so each stands alone.
    alike = gaps[-1] - gaps[0] < 0.2 * usual and widths[-1] - widths[0] < 0.3 * width + dip
    if alike and usual > 2 * width > 2 * _LONE_PULSE:
        return dip
    # Keying makes many short gaps. A header's, or a run of zeros, may be a dozen units long.
    unit = min((gaps[len(gaps) // 4] + widths[len(widths) // 4]) / 2, width)
    limit = max(min(3 * gaps[int(0.85 * (len(gaps) - 1))], _SPARSEST * width), 14 * unit, 2 * dip)
    # A shorter gap parts packets too, if that leaves more repeats of one another.
    steps = np.flatnonzero(gaps[1:] > _GAP_STEP * gaps[:-1] + smoothing)
    steps = steps[((len(gaps) - steps) * _REPEAT_PULSES <= len(widths)) & (gaps[steps + 1] > dip)]
    shorter = gaps[steps[gaps[steps + 1] <= limit]][::-1].tolist()
    return float(max([limit, *shorter], key=lambda gap: _repeats(pulses, gap) if shorter else 0))


def _grouped(pulses: Pulses, inner_gap: float, walls: list[Packet]) -> tuple[Array, Array]:
    """Each packet's first pulse, and the one after its last. None spans one of the ``walls``."""
    parted = pulses.rises[1:] - pulses.falls[:-1] > inner_gap
    if walls:
        passed = np.searchsorted([each.start for each in walls], pulses.rises)
        parted |= passed[1:] > passed[:-1]
    bounds = np.concatenate([[0], np.flatnonzero(parted) + 1, [len(pulses.rises)]])
    return bounds[:-1], bounds[1:]


def _repeats(pulses: Pulses, inner_gap: float) -> int:
    """How many packets of one length these gaps leave, if that is nearly all they leave."""
    first, last = _grouped(pulses, inner_gap, [])
    lengths = np.sort(pulses.falls[last - 1] - pulses.rises[first])
    usual = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    alike = lengths[np.abs(lengths / usual - 1) < _REPEAT_TOLERANCE]
    # A preamble, a last repeat that is cut short or a lost pulse may make a few odd ones.
    return len(alike) if alike.sum() > 0.7 * lengths.sum() else 0
