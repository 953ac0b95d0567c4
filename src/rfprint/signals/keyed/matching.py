"""One burst held against one kind: whether it may be of it, and what is read from it then."""

import math
from typing import NamedTuple

import numpy as np

from rfprint.dsp.spectra import power_of
from rfprint.signals.keyed import timing
from rfprint.signals.keyed.kinds import FLAWLESS, Kind
from rfprint.signals.keyed.pulses import phase_scatter, read_timing, read_tops
from rfprint.signals.keyed.ramps import read_ramps
from rfprint.signals.keyed.symbols import read_statistics, read_symbols
from rfprint.signals.keyed.views import Readings, View

LEAST_PACKET = 8  # pulses; fewer could not bear an id
IN_PART = 0.3  # the fit of a burst that shows only part of a kind's line code

# How far a burst of a kind may lie from its nominal form.
_CLOCK = 0.05  # the tolerance of an RC clock's resistor
_WIDENING_S = 60e-6  # an oscillator's start, and a clipping receiver's recovery
_MISFIT = 0.015  # firmware gives the ratios of its periods, so twins have them exactly
_DEVIATION = 0.15
_BAND = 4  # times; noise and clipping move a band's edges a long way
_LONGER = 1.3  # times; a shorter packet may be a fragment, as when a button is let go
_SINGLES = 0.15  # of the runs of a level code; random bits give a half
_WHOLE, _MOST, _SOME = 0.85, 0.5, 0.25  # shares of the pulses that fit
_AT_RANDOM = 0.5  # a scatter of phase that only a resonator has

# Noise over signal.
_QUIET = 0.025  # it moves no edge out of its class
_WEAK = 0.1  # pulses break up, and a keying may be hidden
_DROWNED = 0.5  # a track of frequency may show a false clock
_CLICKING = 0.5  # in one sample, and not in the band: the phase slips by whole turns

_MOST_DROOP_DB = 2.0  # within one pulse: no supply sags so fast, but automatic gain does
_FOLLOWS_CLICKS = {"deviation_hz", "pull_hz"}
_FOLLOWS_GAIN = {"pulse_width_us", "droop_db", "pull_hz", "iq_image_pct"}
_FOLLOWS_GAPS = {"pulse_width_us", "clipped_width_us", "droop_db", "pull_hz", "chirp_hz"}


class Match(NamedTuple):
    """A burst that may be of a kind."""

    fit: float  # higher is better: 1 at best
    readings: Readings
    cause: str = ""  # why it cannot be judged


def resembles(kind: Kind, rough: View) -> bool:
    """A quick and lenient test, on a burst as seen in its own band."""
    if rough.noise > _WEAK:
        return True
    if kind.keying == "ook":
        explained = timing.roughly_explained(*rough.runs_s, *kind.nominal)
        return explained >= _SOME and (explained >= _MOST or not rough.clean)
    return near_in_band(kind, rough) and (kind.keying == "other" or not _pulsed(rough))


def near_in_band(kind: Kind, rough: View) -> bool:
    return 1 / _BAND < rough.band * rough.rate / kind.band_hz < _BAND


def spoiled_by(view: View) -> str:
    """The cause for which a burst may not show its kind, if there is one."""
    if view.noise > _WEAK:
        return "weak"
    return "gain" if not view.clean and view.gain_moved else ""


def match_kind(kind: Kind, view: View) -> Match | None:
    """The burst's readings, if it may be of this kind. ``view`` is at the kind's rate."""
    if kind.keying == "other":
        readings = _with_ramps(kind, view, read_statistics(view))
        return Match(IN_PART * (1 - _length_misfit(kind, view)) / 2, readings)
    return _match_pulses(kind, view) if kind.keying == "ook" else _match_symbols(kind, view)


def _pulsed(view: View) -> bool:
    return view.noise < _WEAK and not view.solid and view.clean


def _length_misfit(kind: Kind, view: View) -> float:
    """From 0 to 1. It only chooses between kinds that fit, as packets may vary or be cut."""
    return float(np.fmin(abs(math.log(view.length_s / kind.length_s)), 1))


def _match_symbols(kind: Kind, view: View) -> Match | None:
    if kind.keying == "fsk" and (view.noise > _DROWNED or _pulsed(view)):
        return None
    if not (readings := read_symbols(view, kind.keying, kind.symbol_s, kind.settling)):
        return None
    clock, deviation = abs(readings["clock_ppm"][0]) / 1e6, 0.0
    if kind.deviation_hz > 0:
        deviation = abs(readings["deviation_hz"][0] / kind.deviation_hz - 1)
    if clock > _CLOCK or deviation > _DEVIATION + view.noise:
        return None
    if view.noise / view.band > _CLICKING:
        readings = _without(readings, _FOLLOWS_CLICKS)
    fit = 1 - clock - deviation / 2 - _length_misfit(kind, view) / 8
    return Match(fit, readings if kind.keying == "bpsk" else _with_ramps(kind, view, readings))


def _match_pulses(kind: Kind, view: View) -> Match | None:
    found = timing.fit_timing(view.runs_s, kind.nominal)
    if found is None or not _keeps_time(kind, view, found):
        return None
    fit = found.explained - abs(found.stretch - 1) - found.misfit
    if 2 * len(view.pulses[0]) < np.minimum(2 * LEAST_PACKET, kind.packet_pulses):
        return Match(fit, {}, "cut")
    if found.explained < _MOST:
        return Match(fit, {}, spoiled_by(view) or "overlapped")
    fit *= _code_fit(kind, view, found)
    cause = _oscillator_doubt(kind, view) if fit > 0 else None
    if cause is None:
        return None
    if cause:
        return Match(fit, {}, cause)
    readings = read_timing(view, found) | read_tops(view, kind.pulses_s[0], kind.pull_share)
    # An oscillator starts differently after a long gap and a short one, so a preamble that is
    # sent alone cannot be compared with a packet.
    if kind.code not in ("", "square wave") and found.uniform:
        return Match(IN_PART * fit, _without(readings, _FOLLOWS_GAPS))
    return Match(fit, _with_ramps(kind, view, readings, float(found.errors_s[0].std())))


def _keeps_time(kind: Kind, view: View, found: timing.Timing) -> bool:
    # Even, whole pulses of other lengths are another sender's. Broken ones may be spoiled.
    plain = view.clean and view.noise < _QUIET
    if not kind.code:  # the lengths of several makes, as format 1 learned them
        return found.explained >= (_MOST if plain else _SOME)
    unit_s = min(kind.pulses_s[0], kind.gaps_s[0])
    return bool(
        found.explained >= (_WHOLE if plain else _SOME)
        and abs(found.stretch - 1) < _CLOCK
        and found.misfit < _MISFIT + view.noise / 3
        and abs(found.widening_s) < min(_WIDENING_S + 0.05 * unit_s, 0.45 * unit_s)
    )


def _code_fit(kind: Kind, view: View, found: timing.Timing) -> float:
    """From 0 to 1: how well the line code and the packet's length are the kind's."""
    if kind.code == "level":
        # Any code on a multiple of the symbol keeps to the grid, but lacks some short runs.
        runs = np.bincount(np.minimum(np.concatenate(found.classes), 2), minlength=3)
        shares = runs / runs.sum()
        return 0 if shares[0] < _SINGLES else IN_PART if shares.min() < _SINGLES / 2 else 0.9
    if not kind.code or not view.clean or found.uniform:
        return 1
    packet = timing.packet_pulses(view.runs_s, kind.gaps_s) / kind.packet_pulses
    code = timing.line_code(view.runs_s, kind.nominal)
    if packet > _LONGER or (kind.code, code) == ("pulse width", "Manchester"):
        return 0
    return 1 - 0.1 * (code != kind.code) - 0.2 * float(np.fmin(abs(1 - packet), 0.5))


def _oscillator_doubt(kind: Kind, view: View) -> str | None:
    """``None`` for another oscillator's phase, a cause where that could hide, and else empty."""
    scatter, noise = phase_scatter(view, kind.nominal)
    if kind.synthesised:
        return None if view.clean and scatter > _AT_RANDOM + 3 * noise else ""
    if not kind.least_scatter > FLAWLESS:
        return ""
    # Some resonators start in step with a steady clock, and then come near to a copy.
    copied = min(kind.least_scatter / 4, 1 if kind.least_scatter > _AT_RANDOM else FLAWLESS)
    if scatter > copied + 1.5 * noise:
        return ""
    return "cut" if math.isnan(scatter) else "weak" if noise > kind.least_scatter / 5 else None


def _with_ramps(kind: Kind, view: View, readings: Readings, jitter_s: float = 0.0) -> Readings:
    """Add the edges' speed, or leave out what a receiver's moving gain would falsify."""
    if view.gain_moved or readings.get("droop_db", (0,))[0] > _MOST_DROOP_DB:
        return _without(readings, _FOLLOWS_GAIN)
    if view.clipped:
        return readings
    if kind.keying == "ook":
        rises, falls, _ = view.pulses
        reach = 0.6 * min(kind.pulses_s[0], kind.gaps_s[0]) * view.rate
    # Where the envelope carries the data, the first symbols would pass for the ramp.
    elif np.std(power_of(view.body[:4096])) > 0.3 + 2 * view.noise**0.5:
        return readings
    else:
        rises, falls = np.array([view.start]), np.array([view.end])
        reach = min(max(view.start, 4), len(view.body) / 4, 4 * kind.symbol_s * view.rate)
    ramps = read_ramps(view, rises, falls, reach=reach, rate_hz=kind.rate_hz, jitter_s=jitter_s)
    return readings | ramps


def _without(readings: Readings, names: set[str]) -> Readings:
    return {name: pair for name, pair in readings.items() if name not in names}
