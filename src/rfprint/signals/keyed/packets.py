"""Cutting one band's samples into packets, by the time scale that their own pulses show."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.dsp.spectra import power_of
from rfprint.signals.keyed.envelope import (
    Pulses,
    find_pulses,
    is_noisy,
    is_uneven,
    keyed_power,
    run_lengths,
)
from rfprint.support.arrays import Array

_LEVELS = 3  # senders of different strength that may share a band within one run
_SAME_LEVEL = 0.55  # a weaker packet lies too near the thresholds, and waits for its own
_DIP = 6  # samples: a modulated signal's envelope may dip this long
_LONE_PULSE = 64  # samples: a shorter pulse is no burst by itself
_LEAST_TONE = 16  # samples: fewer cannot show whether they are modulated
_FEWEST_PULSES = 8  # of an on-off packet
_REPEAT_PULSES = 12  # fewer may be a byte, or a pattern within a packet
_SPARSEST = 32  # pulse lengths: no line code has a longer gap
_GAP_STEP = 1.25  # between two lengths of gap that differ by more than jitter
_REPEAT_TOLERANCE = 0.12
_SAMPLED = np.array([1, 3, 5]) / 6  # of the keyed time: where pulses are looked at
_LINE_BINS = np.arange(-3, 4)


class Hints(NamedTuple):
    """Where another search saw something. A packet that holds none of these spans is noise."""

    starts: Array
    length: float


class Packet(NamedTuple):
    """Positions and lengths count the band's own samples."""

    start: int
    end: int
    level: float  # its power while keyed, less the noise
    keyed: int  # the samples within its pulses
    pulse: float  # the length of its shortest pulses and gaps
    inner_gap: int  # the longest within it
    on_off: bool  # it is a train of pulses of the bare carrier
    tone: bool  # it is one such pulse
    noisy: bool  # it looks like noise
    touches: bool  # it runs into a stronger packet
    uneven: bool  # another sender's signal lies on part of it


def find_packets(
    samples: Array,
    noise: float,
    *,
    gap: float | None,
    least_smoothing: int = 1,
    hints: Hints | None = None,
) -> list[Packet]:
    """The packets in samples that are about as many a second as their band is wide.

    ``gap`` is the silence that ends a packet, where it is stated.
    """
    power = power_of(samples)
    noise = max(noise, 1e-6 * float(power.max(initial=0)))
    found: list[Packet] = []
    for _ in range(_LEVELS):
        if (hints and not len(hints.starts)) or not (
            pulses := find_pulses(power, noise, least_smoothing)
        ):
            break
        tones = _are_plain_tones(samples, pulses, noise)
        limit = _longest_inner_gap(pulses, tones=tones) if gap is None else gap
        firsts, lasts = _grouped(pulses, limit, found)
        if hints:
            low, high = _hints_within(hints, pulses.starts[firsts], pulses.ends[lasts - 1])
            firsts, lasts = firsts[low < high], lasts[low < high]
        fresh = []
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
            starts, ends = pulses.starts[first:last], pulses.ends[first:last]
            level = keyed_power(power, starts, ends, pulses.smoothing) - noise
            if level >= _SAME_LEVEL * pulses.level:
                own = Pulses(starts, ends, level, pulses.smoothing)
                fresh.append(packet := _described(samples, power, own, noise, tones, found))
                power[max(packet.start - 2, 0) : packet.end + 2] = noise
        if not fresh:
            break
        found, hints = sorted(found + fresh), hints and _hints_left(hints, fresh)
    return found


def _hints_within(hints: Hints, starts: Array, ends: Array) -> tuple[Array, Array]:
    """The first hint that reaches into each span, and the one after the last."""
    return hints.starts.searchsorted(starts - hints.length), hints.starts.searchsorted(ends)


def _hints_left(hints: Hints, packets: list[Packet]) -> Hints:
    left = np.ones(len(hints.starts), bool)
    lows, highs = _hints_within(hints, *np.array([each[:2] for each in packets]).T)
    for low, high in zip(lows.tolist(), highs.tolist(), strict=True):
        left[low:high] = False
    return Hints(hints.starts[left], hints.length)


def _described(
    samples: Array, power: Array, pulses: Pulses, noise: float, tones: bool, stronger: list[Packet]
) -> Packet:
    starts, ends, level, smoothing = pulses
    start, end = int(starts[0]), int(ends[-1])
    keyed, inner, pulse = run_lengths(starts, ends)
    near = max(2 * inner, _DIP) + 2 * smoothing
    begun = bisect_left(stronger, (end + near,))
    noisy = is_noisy(samples[start:end])
    # Phase keying dips too, but only for a moment.
    on_off = tones and not noisy and len(starts) >= _FEWEST_PULSES and keyed < 0.8 * (end - start)
    return Packet(
        start,
        end,
        level,
        keyed,
        pulse=pulse,
        inner_gap=inner,
        on_off=on_off,
        tone=tones and len(starts) == 1 and keyed > 3 * _LEAST_TONE,
        noisy=noisy,
        touches=begun > 0 and stronger[begun - 1].end > start - near,
        uneven=not noisy and is_uneven(power, starts, ends, noise / level, on_off),
    )


def _are_plain_tones(samples: Array, pulses: Pulses, noise: float) -> bool:
    """Whether pulses are the bare carrier. One that is modulated itself is a whole burst."""
    keyed, votes = (pulses.ends - pulses.starts).cumsum(), 0
    chosen = set(keyed.searchsorted(keyed[-1] * _SAMPLED).tolist())
    for left, index in zip(range(len(chosen) - 1, -1, -1), chosen, strict=True):
        share = _share_in_line(samples[pulses.starts[index] : pulses.ends[index]][: 2**13])
        votes += 1 if share * (1 + noise / pulses.level) > 0.7 else -1
        if abs(votes) > left:
            break
    return votes >= 0


def _share_in_line(pulse: Array) -> float:
    if len(pulse) < _LEAST_TONE:
        return 1.0
    spectrum = power_of(scipy.fft.fft(pulse))
    near = spectrum.take(spectrum.argmax() + _LINE_BINS, mode="wrap")
    return float(near.sum(dtype=float) / spectrum.sum(dtype=float))


def _longest_inner_gap(pulses: Pulses, *, tones: bool) -> float:
    """The longest gap that belongs to a packet's own keying."""
    dip = _DIP + 2 * pulses.smoothing
    if not tones or len(pulses.starts) < _FEWEST_PULSES // 2:
        return dip
    widths = np.sort(pulses.ends - pulses.starts)
    gaps = np.sort(pulses.starts[1:] - pulses.ends[:-1])
    usual, width = gaps[len(gaps) // 2], widths[len(widths) // 2]
    # Long pulses that are all alike and far apart carry no bits, so each stands alone.
    alike = gaps[-1] - gaps[0] < 0.2 * usual and widths[-1] - widths[0] < 0.3 * width + dip
    if alike and usual > 2 * width > 2 * _LONE_PULSE:
        return dip
    # Keying makes many short gaps. A header's, or a run of zeros, may be a dozen units long.
    unit = min((gaps[len(gaps) // 4] + widths[len(widths) // 4]) / 2, width)
    limit = max(min(3 * gaps[int(0.85 * (len(gaps) - 1))], _SPARSEST * width), 14 * unit, 2 * dip)
    # A shorter gap parts packets too, if that leaves more repeats of one another.
    steps = np.flatnonzero(gaps[1:] > _GAP_STEP * gaps[:-1] + pulses.smoothing)
    steps = steps[((len(gaps) - steps) * _REPEAT_PULSES <= len(widths)) & (gaps[steps + 1] > dip)]
    shorter = gaps[steps[gaps[steps + 1] <= limit]][::-1].tolist()
    return float(max([limit, *shorter], key=lambda gap: _repeats(pulses, gap) if shorter else 0))


def _grouped(pulses: Pulses, inner_gap: float, walls: list[Packet]) -> tuple[Array, Array]:
    """Each packet's first pulse, and the one after its last. None spans one of the ``walls``."""
    parted = pulses.starts[1:] - pulses.ends[:-1] > inner_gap
    if walls:
        passed = np.searchsorted([each.start for each in walls], pulses.starts)
        parted |= passed[1:] > passed[:-1]
    bounds = np.concatenate([[0], np.flatnonzero(parted) + 1, [len(pulses.starts)]])
    return bounds[:-1], bounds[1:]


def _repeats(pulses: Pulses, inner_gap: float) -> int:
    """How many packets of one length these gaps leave, if that is nearly all they leave."""
    first, last = _grouped(pulses, inner_gap, [])
    lengths = np.sort(pulses.ends[last - 1] - pulses.starts[first])
    usual = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    alike = lengths[np.abs(lengths / usual - 1) < _REPEAT_TOLERANCE]
    # A preamble, a last repeat that is cut short or a lost pulse may make a few odd ones.
    return len(alike) if alike.sum() > 0.7 * lengths.sum() else 0
