"""A kind of burst: what all devices of one make send alike, whatever their ids and payloads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rfprint.dsp.baseband import middle
from rfprint.dsp.spectra import power_of
from rfprint.signals.keyed import timing
from rfprint.signals.keyed.pulses import learn_pull_share, phase_scatter, read_timing, read_tops
from rfprint.signals.keyed.ramps import read_ramps
from rfprint.signals.keyed.symbols import (
    learn_period,
    learn_settling,
    read_statistics,
    read_symbols,
)
from rfprint.signals.keyed.views import Readings, View
from rfprint.support.arrays import Array

KEYINGS = {"ook": "on-off", "fsk": "FSK", "bpsk": "BPSK", "other": "unknown keying"}
WEAK = 0.1  # noise over signal at which pulses break up, and a keying may be hidden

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

_DROWNED = 0.5  # noise over signal at which a track of frequency may show a false clock
_CLICKING = 2  # below this SNR in one sample, slips of the phase falsify these
_FOLLOWS_CLICKS = {"deviation_hz", "pull_hz"}
_FLAWLESS = (
    0.03  # phase scatter: 6° rms from pulse to pulse, more than a receiver's oscillator adds
)
_MOST_DROOP_DB = 2.0  # within one pulse: no supply sags so fast, but automatic gain does
_FOLLOWS_GAIN = ("pulse_width_us", "rise_us", "fall_us", "droop_db", "pull_hz", "iq_image_pct")


class Match(NamedTuple):
    """A burst that may be of a kind."""

    fit: float  # higher is better: 1 at best
    readings: Readings
    cause: str = ""  # why it cannot be judged


@dataclass(frozen=True)
class Kind:
    """The nominal form. What is NaN or empty was not learned, and is not asked of a burst."""

    name: str
    keying: str
    band_hz: float
    rate_hz: float  # at which it is measured
    symbol_s: float
    pulses_s: Array = field(default_factory=lambda: np.empty(0))
    gaps_s: Array = field(default_factory=lambda: np.empty(0))
    code: str = ""
    deviation_hz: float = math.nan
    length_s: float = math.nan
    packet_pulses: float = math.nan
    least_scatter: float = math.nan  # of the phase between pulses
    most_scatter: float = math.nan
    pull_share: float = 1.0  # of a pull at turn-on, which a pulse's early parts still show
    settling: float = 6.0  # the time constant of an FSK sender's pull, in symbols

    @classmethod
    def learn(cls, keying: str, views: Sequence[View]) -> Kind | None:
        """From bursts at one rate. ``None`` where they keep to no timing."""
        band_hz, rate_hz, length_s = np.median(
            [[v.band * v.rate, v.rate, (v.end - v.start) / v.rate] for v in views], axis=0
        ).tolist()
        if keying == "other":
            name = f"{KEYINGS[keying]}, {_rounded(band_hz / 1e3)} kHz wide"
            return cls(name, keying, band_hz, rate_hz, 1 / band_hz, length_s=length_s)
        if keying == "ook":
            return cls._learn_pulses(views, band_hz, rate_hz, length_s)
        if math.isnan(symbol_s := learn_period(views, keying)):
            return None
        name = f"{KEYINGS[keying]}, {_rounded(1e-3 / symbol_s)} kBd"
        kind = cls(name, keying, band_hz, rate_hz, symbol_s, length_s=length_s)
        if keying != "fsk":
            return kind
        # One burst that describes itself needs no more than its deviation.
        settling = learn_settling(views, symbol_s) if len(views) > 1 else kind.settling
        read = [own for view in views if (own := read_symbols(view, keying, symbol_s, settling))]
        if not read:
            return None
        deviation_hz = float(np.median([own["deviation_hz"][0] for own in read]))
        name += f", ±{_rounded(deviation_hz / 1e3)} kHz"
        return replace(kind, name=name, deviation_hz=deviation_hz, settling=settling)

    @classmethod
    def _learn_pulses(
        cls, views: Sequence[View], band_hz: float, rate_hz: float, length_s: float
    ) -> Kind | None:
        views = [view for view in views if len(view.runs_s[0]) >= 3]
        if not (views := [view for view in views if view.clean] or views):
            return None
        nominal = timing.learn_lengths([view.runs_s for view in views])
        pulses, gaps = map(np.concatenate, zip(*(view.runs_s for view in views), strict=True))
        code = timing.line_code((pulses, gaps), nominal)
        symbol_s = float(timing.main_lengths(pulses, nominal[0])[0])
        packet = max(timing.packet_pulses(view.runs_s, nominal[1]) for view in views)
        scatter, noise = np.array([phase_scatter(view, nominal) for view in views]).T
        shown = scatter[noise < 0.2]
        least, most = np.quantile(shown, [0.1, 0.9]).tolist() if len(shown) else (math.nan,) * 2
        return cls(
            f"on-off, {code}, {_rounded(1e6 * symbol_s)} µs",
            *("ook", band_hz, rate_hz, symbol_s, *nominal, code),
            length_s=length_s,
            packet_pulses=math.nan if code == "level" else packet,
            least_scatter=least,
            most_scatter=most,
            pull_share=learn_pull_share(views, float(nominal[0][0])),
        )

    @cached_property
    def nominal(self) -> timing.Runs:
        return self.pulses_s, self.gaps_s

    @property
    def synthesised(self) -> bool:
        """Whether the oscillator runs on between pulses, as one locked to a crystal does."""
        return self.keying != "ook" or self.most_scatter < _FLAWLESS

    def resembles(self, rough: View) -> bool:
        """A quick and lenient test, on a burst as seen in its own band."""
        if rough.noise > WEAK:
            return True
        if self.keying == "ook":
            explained = timing.roughly_explained(*rough.runs_s, *self.nominal)
            return explained >= _SOME and (explained >= _MOST or not rough.clean)
        return self.near_in_band(rough) and (
            self.keying == "other" or rough.solid or not rough.clean
        )

    def near_in_band(self, rough: View) -> bool:
        return 1 / _BAND < rough.band * rough.rate / self.band_hz < _BAND

    def match(self, view: View) -> Match | None:
        """The burst's readings, if it may be of this kind. ``view`` is at the kind's rate."""
        if self.keying == "other":
            apart = abs(math.log((view.end - view.start) / view.rate / self.length_s))
            return Match(
                0.1 / (1 + np.nan_to_num(apart)), self._with_ramps(view, read_statistics(view))
            )
        return self._match_pulses(view) if self.keying == "ook" else self._match_symbols(view)

    def _match_symbols(self, view: View) -> Match | None:
        if self.keying == "fsk":
            pulsed = view.noise < WEAK and not view.solid and view.clean
            if pulsed or view.noise > _DROWNED:
                return None
        if not (readings := read_symbols(view, self.keying, self.symbol_s, self.settling)):
            return None
        clock = abs(readings["clock_ppm"][0]) / 1e6
        deviation = abs(readings.get("deviation_hz", (math.nan,))[0] / self.deviation_hz - 1)
        if clock > _CLOCK or deviation > _DEVIATION + view.noise:
            return None
        if view.noise > view.band / _CLICKING:
            readings = {name: readings[name] for name in readings.keys() - _FOLLOWS_CLICKS}
        longer = abs(math.log((view.end - view.start) / view.rate / self.length_s))
        fit = 1 - clock - float(np.nansum([deviation, np.fmin(longer, 1) / 4])) / 2
        return Match(fit, readings if self.keying == "bpsk" else self._with_ramps(view, readings))

    def _match_pulses(self, view: View) -> Match | None:
        found = timing.fit_timing(view.runs_s, self.nominal)
        if found is None or found.explained < _SOME:
            return None
        clock, unit_s = abs(found.stretch - 1), min(self.pulses_s[0], self.gaps_s[0])
        foreign = clock > _CLOCK or found.misfit > _MISFIT + view.noise / 3
        foreign |= abs(found.widening_s) > min(_WIDENING_S + 0.05 * unit_s, 0.45 * unit_s)
        if self.code and foreign:
            return None
        # Even, whole pulses of other lengths are another sender's. Broken ones may be spoiled.
        if (
            view.clean
            and view.noise < WEAK / 4
            and found.explained < (_WHOLE if self.code else _MOST)
        ):
            return None
        fit = found.explained - clock - found.misfit
        if (
            len(view.pulses[0]) < min(LEAST_PACKET, self.packet_pulses / 2)
            and self.packet_pulses > 0
        ):
            return Match(fit, {}, "cut")
        if found.explained < _MOST:
            return Match(fit, {}, spoiled_by(view) or "overlapped")
        if self.code == "level":
            # Any code on a multiple of the symbol keeps to the grid, but lacks some short runs.
            shares = np.bincount(np.minimum(np.concatenate(found.classes), 2), minlength=3)
            if shares[0] < _SINGLES * shares.sum():
                return None
            fit *= IN_PART if shares.min() < _SINGLES / 2 * shares.sum() else 1
        if view.clean and self.code and not found.uniform:
            packet = timing.packet_pulses(view.runs_s, self.gaps_s) / self.packet_pulses
            code = timing.line_code(view.runs_s, self.nominal)
            if packet > _LONGER or (self.code, code) == ("pulse width", "Manchester"):
                return None
            fit -= 0.1 * (code != self.code) + 0.2 * (abs(1 - packet) if packet > 0 else 0.5)
        scatter, noise = phase_scatter(view, self.nominal)
        steady = min(self.least_scatter / 4, _FLAWLESS)
        if self.least_scatter > _FLAWLESS and scatter < steady + 1.5 * noise:
            # It is a synthesiser's or a software copy, unless noise could hide the difference.
            return None if noise < self.least_scatter / 5 else Match(fit, {}, "weak")
        if self.most_scatter < _FLAWLESS and view.clean and scatter > 0.5 + 3 * noise:
            return None
        readings = read_timing(view, found) | read_tops(view, self.pulses_s[0], self.pull_share)
        # An oscillator starts differently after a long gap and a short one, so a preamble that
        # is sent alone cannot be compared with a packet.
        if self.code not in ("", "square wave") and found.uniform:
            timed = {name: readings[name] for name in readings.keys() & {"carrier_hz", "clock_ppm"}}
            return Match(IN_PART * fit, timed)
        return Match(fit, self._with_ramps(view, readings, float(found.errors_s[0].std())))

    def _with_ramps(self, view: View, readings: Readings, jitter_s: float = 0.0) -> Readings:
        """Add the edges' speed, and leave out what a receiver's moving gain would falsify."""
        if view.gain_moved or readings.get("droop_db", (0,))[0] > _MOST_DROOP_DB:
            return {name: pair for name, pair in readings.items() if name not in _FOLLOWS_GAIN}
        if view.clipped:
            return readings
        if self.keying == "ook":
            rises, falls, _ = view.pulses
            reach = 0.6 * min(self.pulses_s[0], self.gaps_s[0]) * view.rate
        # Where the envelope carries the data, the first symbols would pass for the ramp.
        elif np.std(power_of(view.body[:4096])) > 0.3 + 2 * view.noise**0.5:
            return readings
        else:
            rises, falls = np.array([view.start]), np.array([view.end])
            reach = min(max(view.start, 4), len(view.body) / 4, 4 * self.symbol_s * view.rate)
        return readings | read_ramps(
            view, rises, falls, reach=reach, rate_hz=self.rate_hz, jitter_s=jitter_s
        )


def spoiled_by(view: View) -> str:
    """The cause for which a burst may not show its kind, if there is one."""
    if view.noise > WEAK:
        return "weak"
    return "gain" if not view.clean and view.gain_moved else ""


def measuring_rate(keying: str, rough: View) -> float:
    """A rate for such bursts: 32 samples in a short pulse show its edges, 3 a cycle its symbols."""
    if keying != "ook":
        return rough.rate
    return 32 / min(middle(side[side <= middle(side)]) for side in rough.runs_s)


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")
