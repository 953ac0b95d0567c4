"""Cutting one band's samples into packets, by the time scale that their own pulses show."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.dsp.baseband import middle
from rfprint.dsp.spectra import power_of
from rfprint.signals.keyed.envelope import Pulses, find_pulses, is_noisy, is_uneven, keyed_power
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
        stronger = found.copy()
        firsts, lasts = _grouped(pulses, limit, stronger)
        if hints:
            hinted = (
                np.subtract(*_hints_within(hints, pulses.starts[firsts], pulses.ends[lasts - 1]))
                < 0
            )
            firsts, lasts = firsts[hinted], lasts[hinted]
        for first, last in zip(firsts, lasts, strict=True):
            own = pulses._replace(starts=pulses.starts[first:last], ends=pulses.ends[first:last])
            level = keyed_power(power, own.starts, own.ends, own.smoothing) - noise
            if level >= _SAME_LEVEL * pulses.level:
                packet = _described(
                    samples, power, own._replace(level=level), noise, tones, stronger
                )
                found.append(packet)
                power[max(packet.start - 2, 0) : packet.end + 2] = noise
                if hints:
                    used = slice(*_hints_within(hints, packet.start, packet.end))
                    hints = hints._replace(starts=np.delete(hints.starts, used))
        if len(found) == len(stronger):
            break
    return sorted(found)


def _hints_within(hints: Hints, start: Array | int, end: Array | int) -> tuple[Array, Array]:
    """The first hint that reaches into a span, and the one after the last."""
    return np.searchsorted(hints.starts, np.subtract(start, hints.length)), np.searchsorted(
        hints.starts, end
    )


def _described(
    samples: Array, power: Array, pulses: Pulses, noise: float, tones: bool, stronger: list[Packet]
) -> Packet:
    starts, ends, level, smoothing = pulses
    start, end, widths, gaps = int(starts[0]), int(ends[-1]), ends - starts, starts[1:] - ends[:-1]
    runs = np.sort(np.concatenate([widths, gaps]))
    keyed, inner = int(widths.sum()), int(gaps.max(initial=0))
    near = max(2 * inner, _DIP) + 2 * smoothing
    noisy = is_noisy(samples[start:end])
    # Phase keying dips too, but only for a moment.
    on_off = tones and not noisy and len(widths) >= _FEWEST_PULSES and keyed < 0.8 * (end - start)
    return Packet(
        start,
        end,
        level,
        keyed,
        pulse=float(runs[runs < 1.5 * runs[len(runs) // 4]].mean()),
        inner_gap=inner,
        on_off=on_off,
        tone=tones and len(widths) == 1 and keyed > 3 * _LEAST_TONE,
        noisy=noisy,
        touches=any(each.start < end + near and each.end > start - near for each in stronger),
        uneven=not noisy and is_uneven(power, starts, ends, noise / level, on_off),
    )


def _are_plain_tones(samples: Array, pulses: Pulses, noise: float) -> bool:
    """Whether pulses are the bare carrier. One that is modulated itself is a whole burst."""
    keyed, shares = np.cumsum(pulses.ends - pulses.starts), []
    for index in set(np.searchsorted(keyed, keyed[-1] * np.array([1, 3, 5]) / 6).tolist()):
        pulse = samples[pulses.starts[index] : pulses.ends[index]]
        if len(pulse) < _LEAST_TONE:
            shares.append(1.0)
            continue
        spectrum = power_of(scipy.fft.fft(pulse[: 2**13]))
        near = spectrum.take(spectrum.argmax() + np.arange(-3, 4), mode="wrap").sum(dtype=float)
        shares.append(near / spectrum.sum(dtype=float) * (1 + noise / pulses.level))
    return bool(sorted(shares)[len(shares) // 2] > 0.7)


def _longest_inner_gap(pulses: Pulses, *, tones: bool) -> float:
    """The longest gap that belongs to a packet's own keying."""
    dip = _DIP + 2 * pulses.smoothing
    if not tones or len(pulses.starts) < _FEWEST_PULSES // 2:
        return dip
    widths = np.sort(pulses.ends - pulses.starts)
    gaps = np.sort(pulses.starts[1:] - pulses.ends[:-1])
    usual, width = middle(gaps), middle(widths)
    # Long pulses that are all alike and far apart carry no bits, so each stands alone.
    alike = np.ptp(gaps) < 0.2 * usual and np.ptp(widths) < 0.3 * width + dip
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
        parted |= np.diff(np.searchsorted(sorted(each.start for each in walls), pulses.starts)) > 0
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
