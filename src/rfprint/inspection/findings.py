"""Measurements put into words: what is fine, what will cost accuracy, and what to do about it."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.inspection.levels import MIN_DROPPED_RUN, Levels
from rfprint.receiver import Drops
from rfprint.support.arrays import Array
from rfprint.support.units import format_si

_LOW_SNR_DB = 12.0
_HOPELESS_SNR_DB = 3.0
_NOTABLE_CLIPPING = 0.01  # of the bursts' samples
_NOTABLE_DC_DB = -20.0  # against the bursts
_WOULD_TAKE = {
    "short": "a lower --min-length-s",
    "weak": "a lower --threshold-db",
    "noise": "--detector sliding",
    "carrier": "--segment-s",
}


class Finding(NamedTuple):
    topic: str  # type, rate, signal, bursts, snr, faults, passed, clipping, dc, dropped or iq
    level: Literal["ok", "warning", "bad"]  # a bad capture is not fit to use as it is
    message: str


def on_type(stated: str | None, likelier: str) -> Finding:
    message = f"The bytes look like {likelier} samples, not {stated}; try --format {likelier}."
    return Finding("type", "bad", message)


def on_rate(stated: float, signal: str, likelier: float) -> Finding:
    message = (
        f"Packets of {signal} appear at {format_si(likelier, 'S/s')}, "
        f"not at {format_si(stated, 'S/s')}; try --rate {likelier / 1e6:g}M."
    )
    return Finding("rate", "bad", message)


def on_bursts(bursts: Bursts) -> Finding:
    if not len(bursts):
        message = "No burst was found; check the tuning, the gain, --rate, --format and --signal."
        return Finding("bursts", "bad", message)
    snr_db = _median(bursts.snr_db)
    if snr_db is None:
        return Finding("snr", "ok", "The SNR is unknown, as there are no idle samples.")
    low, high = np.percentile(bursts.snr_db[np.isfinite(bursts.snr_db)], [10, 90])
    message = f"The median SNR is {snr_db:.1f} dB (most bursts {low:.0f} to {high:.0f} dB)"
    if snr_db >= _LOW_SNR_DB:
        return Finding("snr", "ok", f"{message}.")
    message += ", which is low; move closer, raise the gain, or pool bursts with --pool."
    return Finding("snr", "warning" if snr_db >= _HOPELESS_SNR_DB else "bad", message)


def on_faults(bursts: Bursts) -> list[Finding]:
    overlapped, cut = (int((bursts.fault == word).sum()) for word in ("overlapped", "cut"))
    counts = {"collided with another sender": overlapped, "ran past the capture's ends": cut}
    if not overlapped + cut:
        return []
    what = " and ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    level: Literal["ok", "warning"] = "warning" if 2 * (overlapped + cut) > len(bursts) else "ok"
    return [Finding("faults", level, f"Of the bursts, {what}; those cannot be judged.")]


def on_drops(drops: Drops, bursts: Bursts) -> list[Finding]:
    """Bad where they outweigh the bursts both in number and in time on the air."""
    if not drops.counts:
        return []
    message, count = f"Signals that were not taken for bursts: {drops}.", drops.counts.total()
    samples = count * np.mean([each.length for each in drops.latest])
    if count <= len(bursts) or samples <= bursts.length.sum():
        return [Finding("passed", "ok", message)]
    option = _WOULD_TAKE.get(drops.counts.most_common(1)[0][0], "--detector")
    message += f" That is most of what was seen; try another --signal, or {option}."
    return [Finding("passed", "bad", message)]


def on_clipping(levels: Levels, bursts: Bursts) -> Finding:
    if not levels.clipped:
        return Finding("clipping", "ok", "No sample is at the converter's limit.")
    in_bursts = _median(bursts.clipped) or 0.0
    message = f"{_percent(levels.clipped)} of the samples are at the converter's limit"
    message += f", and {_percent(in_bursts)} of a typical burst" if in_bursts else ""
    if max(levels.clipped, in_bursts) < _NOTABLE_CLIPPING:
        return Finding("clipping", "ok", f"{message}.")
    message += "; clipping hides a radio's amplitude flaws, so lower the gain."
    return Finding("clipping", "warning", message)


def on_dc(levels: Levels, bursts: Bursts) -> Finding:
    """The offset in idle samples where bursts give it, since a carrier at the centre is no DC."""
    idle = _median(bursts.dc.real), _median(bursts.dc.imag)
    dc = levels.dc if idle[0] is None or idle[1] is None else complex(idle[0], idle[1])
    signal_power = _median(bursts.signal_power)
    reference = signal_power or levels.power
    if not dc or not reference:
        return Finding("dc", "ok", f"The DC offset is {abs(dc):.2g}.")
    dc_db = 20 * math.log10(abs(dc)) - 10 * math.log10(reference)
    against = "bursts" if signal_power else "rest"
    message = f"The DC offset is {abs(dc):.2g}, {dc_db:+.0f} dB against the {against}"
    if dc_db < (_NOTABLE_DC_DB if signal_power else -3) or abs(dc) ** 2 < (
        _median(bursts.noise_power) or 0
    ):
        return Finding("dc", "ok", f"{message}.")
    message += "; it is subtracted, but tuning a little off the signal is safer."
    return Finding("dc", "warning", message)


def on_dropped(levels: Levels, sample_count: int) -> Finding:
    if not levels.dropped_runs:
        return Finding("dropped", "ok", "No run of dropped samples was found.")
    if levels.dropped_samples == sample_count and levels.dropped_runs == 1:
        return Finding("dropped", "bad", "Every sample is the same; check the receiver.")
    runs = f"{levels.dropped_runs:,} run{'s' * (levels.dropped_runs > 1)}"
    message = (
        f"{runs} of {MIN_DROPPED_RUN} or more identical samples, {levels.dropped_samples:,} in all "
        f"and the first at {levels.first_dropped:,}: samples were dropped or muted, or the gain is "
        f"too low to show noise."
    )
    return Finding("dropped", "warning", message)


def on_flatness(levels: Levels, sample_count: int) -> list[Finding]:
    if levels.flatness < 0.9999 or sample_count < MIN_DROPPED_RUN:
        return []
    message = "One of I and Q is constant or copies the other, so this is a real signal, not IQ."
    return [Finding("iq", "bad", message)]


def _median(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None


def _percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.1 else f"{max(100 * share, 0.001):.2g}%"
