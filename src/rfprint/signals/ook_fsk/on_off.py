"""On-off keying in any line code: a protocol is its nominal lengths and its kind of oscillator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from rfprint.dsp.phasors import rotation
from rfprint.dsp.ranks import middle
from rfprint.hardware.estimates import Message
from rfprint.signals.generic.baseband import WEAK, Baseband, Row
from rfprint.signals.generic.priors import Oscillators, Sample
from rfprint.signals.generic.protocol import (
    CLOCK_TOLERANCE,
    FOLLOWS_GAIN,
    MISFIT,
    PERFECT_FIT,
    Fit,
    Protocol,
    Readings,
    penalty,
    rounded,
    same_length,
    without,
)
from rfprint.signals.generic.ramps import read_ramps
from rfprint.signals.ook_fsk import timing
from rfprint.signals.ook_fsk.priors import sensor_oscillators
from rfprint.signals.ook_fsk.pulse_shape import (
    learn_pull_share,
    phase_scatter,
    pulse_phasors,
    read_tops,
)
from rfprint.support.arrays import Array

_EDGE_SAMPLES = 32  # in a short pulse, which show its edges
_LEAST_PACKET = 8  # pulses; fewer could not bear an id
_MOST_LENGTHS = 12  # of pulses and gaps together, in any code but a level code

# How far a burst of a protocol may lie from its nominal form.
_WIDENING_S = 60e-6  # an oscillator's start, and a clipping receiver's recovery
_RATIOS = 0.015  # firmware gives the ratios of its periods, so twins have them exactly
_SLICING_SAMPLES = 0.15  # by which edges are misplaced where a pulse has few samples
_LONGER = 1.3  # times; a shorter packet may be a fragment, as when a button is let go
_SINGLES = 0.15  # of the runs of a level code; random bits give a half
_PLAIN_OUTLIERS, _MOST_OUTLIERS = 0.15, 0.5  # shares of the pulses: if they are clean, and if not
_QUIET = 0.025  # noise over signal that moves no edge out of its class
_PARTIAL = 0.3  # of its score, for a burst that shows only part of the line code

# The scatter of phase from pulse to pulse.
_FLAWLESS = 0.03  # 6° rms: more than a receiver's oscillator adds
_AT_RANDOM = 0.5  # only a resonator has so much

_OTHER_MESSAGE_CLOCK, _OTHER_MESSAGE_WIDTH = 1.5e-3, 0.04  # a few instructions in each pulse
_MOST_DROOP_DB = 2.0  # within one pulse: no supply sags so fast, but automatic gain does
_FOLLOWS_GAPS = {"pulse_width_us", "clipped_width_us", "droop_db", "pull_hz", "chirp_hz"}


@dataclass(frozen=True, kw_only=True)
class OnOff(Protocol):
    keying: ClassVar[str] = "ook"
    expected: ClassVar[tuple[str, ...]] = (*sorted(_FOLLOWS_GAPS), "rise_us", "fall_us")

    pulses_s: Array = field(default_factory=lambda: np.empty(0))
    gaps_s: Array = field(default_factory=lambda: np.empty(0))
    packet_pulses: float = math.nan
    least_scatter: float = math.nan
    most_scatter: float = math.nan
    pull_share: float = 1.0  # of a pull at turn-on, which a pulse's early parts still show

    @property
    def nominal(self) -> timing.Nominal:
        return self.pulses_s, self.gaps_s

    @property
    def synthesised(self) -> bool:
        """Whether the oscillator runs on between pulses, as one locked to a crystal does."""
        return self.most_scatter < _FLAWLESS

    @classmethod
    def _measuring_rate(cls, rows: Sequence[Row]) -> float:
        runs = np.hstack([row.rough.runs_s for row in rows])
        shorter = [middle(side[side <= middle(side)]) for side in runs if len(side)]
        return _EDGE_SAMPLES / min(shorter, default=math.inf)

    def _learned(self, seen: list[Baseband]) -> Self | None:
        seen = [each for each in seen if len(each.runs_s[0]) >= 3]
        if not (seen := [each for each in seen if each.clean] or seen):
            return None
        nominal = timing.learn_lengths([each.runs_s for each in seen])
        code = timing.line_code(np.hstack([each.runs_s for each in seen]), nominal)
        packet = max(timing.line_code(each.runs_s, nominal).packet_pulses for each in seen)
        scatter, noise = np.array([phase_scatter(each, nominal) for each in seen]).T
        shown = scatter[noise < 0.2]
        least, most = np.quantile(shown, [0.1, 0.9]).tolist() if len(shown) else (math.nan,) * 2
        return self.replace(
            name=f"on-off, {code.name}, {rounded(1e6 * code.symbol_s)} µs",
            symbol_s=code.symbol_s,
            code=code.name,
            pulses_s=nominal[0],
            gaps_s=nominal[1],
            packet_pulses=math.nan if code.name == "level" else packet,
            least_scatter=least,
            most_scatter=most,
            pull_share=learn_pull_share(seen, float(nominal[0][0])),
        )

    def alone(self) -> Self | None:
        """Lengths must recur. One burst shows neither the longest packet nor the phase's range."""
        most = min(2 + self.packet_pulses // 2, _MOST_LENGTHS)
        if self.code != "level" and len(self.pulses_s) + len(self.gaps_s) > most:
            return None
        return self.replace(packet_pulses=math.nan, least_scatter=math.nan, most_scatter=math.nan)

    def same_make(self, other: Self) -> bool:
        # Bits move a packet's duration in some codes, and its number of pulses in others.
        return (
            {self.code, other.code} != {"pulse width", "Manchester"}
            and self.synthesised == other.synthesised
            and (super().same_make(other) or same_length(self.packet_pulses, other.packet_pulses))
        )

    def baseband(self, row: Row) -> Baseband:
        return row.baseband(self.band_hz, self.rate_hz, tracked=True)

    def resembles(self, row: Row) -> bool:
        explained = timing.roughly_explained(row.rough.runs_s, self.nominal) / (1 - _MOST_OUTLIERS)
        return explained >= 1 or (explained >= 0.5 and not row.rough.clean) or row.snr < 1 / WEAK

    def likeness(self, row: Row) -> float:
        if row.rough.constant_envelope:
            return super().likeness(row)
        return 1 + timing.roughly_explained(row.rough.runs_s, self.nominal)

    def fit(self, row: Row) -> Fit:
        seen = self.baseband(row)
        found = timing.fit_timing(seen.runs_s, self.nominal)
        if found is None or (score := PERFECT_FIT - self._timing_penalty(seen, found)) <= 0:
            return MISFIT
        if len(seen.pulses.rises) < min(self.packet_pulses / 2, _LEAST_PACKET):
            return Fit(_PARTIAL * score, cause="cut")
        if row.overloaded and found.explained < 1 - _PLAIN_OUTLIERS:
            return Fit(_PARTIAL * score, cause="clipped")
        code = timing.line_code(seen.runs_s, self.nominal)
        if not (share := self._code_share(seen, found, code)):
            return MISFIT
        if (cause := self._oscillator_doubt(seen)) is None:
            return Fit(-math.inf, found)
        return Fit(share * score, found, cause, partial=share <= _PARTIAL)

    def _timing_penalty(self, seen: Baseband, found: timing.Timing) -> float:
        # Even, whole pulses of other lengths are another sender's. Broken ones may be spoiled.
        plain = self.code and seen.clean and seen.noise < _QUIET
        outliers = (1 - found.explained) / (_PLAIN_OUTLIERS if plain else _MOST_OUTLIERS)
        if not self.code:  # the lengths of several makes, as format 1 learned them
            return penalty(outliers)
        unit_s = min(self.pulses_s[0], self.gaps_s[0])
        errors = (
            outliers,
            (found.stretch - 1) / CLOCK_TOLERANCE,
            found.misfit / (_RATIOS + seen.noise / 3 + _SLICING_SAMPLES / (unit_s * seen.rate)),
            found.widening_s / min(_WIDENING_S + 0.05 * unit_s, 0.45 * unit_s),
        )
        # Tolerances are limits, within which one value is nearly as likely as another.
        return penalty(*(each * each for each in errors)) + 0.1 * penalty(*errors)

    def _code_share(self, seen: Baseband, found: timing.Timing, code: timing.LineCode) -> float:
        """From 0 to 1: how well the line code and the packet's length are the protocol's."""
        if self.code == "level":
            # Any code on a multiple of the symbol keeps to the grid, but lacks some short runs.
            runs = np.bincount(np.minimum(found.classes[:, found.sound].ravel(), 2), minlength=3)
            shares = runs / runs.sum()
            return 0 if shares[0] < _SINGLES else _PARTIAL if shares.min() < _SINGLES / 2 else 0.9
        if code.uniform and self.code not in ("", "square wave"):
            return _PARTIAL
        if not self.code or not seen.clean or code.uniform:
            return 1
        packet = code.packet_pulses / self.packet_pulses
        if packet > _LONGER or (self.code, code.name) == ("pulse width", "Manchester"):
            return 0
        return 1 - 0.1 * (code.name != self.code) - 0.6 * min(0.5, abs(1 - packet))

    def _oscillator_doubt(self, seen: Baseband) -> str | None:
        """``None`` for another oscillator's phase, a cause where that could hide, or empty."""
        if not (self.synthesised or self.least_scatter > _FLAWLESS):
            return ""
        scatter, noise = phase_scatter(seen, self.nominal)
        if self.synthesised:
            return None if seen.clean and scatter > _AT_RANDOM + 3 * noise else ""
        # Some resonators start in step with a steady clock, and then come near to a copy.
        copied = min(self.least_scatter / 4, 1 if self.least_scatter > _AT_RANDOM else _FLAWLESS)
        if scatter > copied + 1.5 * noise:
            return ""
        return "cut" if math.isnan(scatter) else "weak" if noise > self.least_scatter / 5 else None

    def read(self, row: Row, fit: Fit) -> Readings:
        seen, found = self.baseband(row), fit.detail
        errors_s = found.errors_s[0]
        jitter = float(errors_s @ errors_s) / (len(errors_s) - 1)
        # Smoothing away noise moves the middle of a lopsided edge.
        blur_s = (0.03 + seen.noise) * (seen.smoothing - 1) / seen.rate
        # A clipping receiver's half height lies lower on the edges, so that its pulses are wider.
        width = "clipped_width_us" if seen.clipped else "pulse_width_us"
        stretch_variance = found.stretch_variance
        width_variance = jitter / len(errors_s) + blur_s**2
        # Another type of message comes from another loop of the firmware.
        if self.code and not same_length(seen.length_s, self.length_s) and self._other_count(seen):
            stretch_variance += _OTHER_MESSAGE_CLOCK**2
            width_variance += (_OTHER_MESSAGE_WIDTH * self.symbol_s) ** 2
        readings = {
            "clock_ppm": (1e6 * (1 / found.stretch - 1), 1e12 * stretch_variance),
            width: (1e6 * found.widening_s, 1e12 * width_variance),
        } | read_tops(seen, self.pulses_s[0], self.pull_share)
        # An oscillator starts differently after a long gap and a short one, so a preamble that is
        # sent alone cannot be compared with a packet.
        if fit.partial and self.code != "level":
            return without(readings, _FOLLOWS_GAPS)
        if seen.gain_moved or readings.get("droop_db", (0,))[0] > _MOST_DROOP_DB:
            return without(readings, FOLLOWS_GAIN)
        if seen.clipped:
            return readings
        reach = 0.6 * min(self.pulses_s[0], self.gaps_s[0]) * seen.rate
        return readings | read_ramps(
            seen, *seen.pulses[:2], reach=reach, rate_hz=self.rate_hz, jitter_s=jitter**0.5
        )

    def _other_count(self, seen: Baseband) -> bool:
        count = timing.line_code(seen.runs_s, self.nominal).packet_pulses
        return not same_length(count, self.packet_pulses)

    def message(self, row: Row, fit: Fit) -> Message:
        seen = self.baseband(row)
        rises, phasors = seen.pulses.rises, pulse_phasors(seen, self.pulses_s[0])
        if seen.swing is not None:
            phasors = phasors * rotation(seen.swing[rises.astype(int)])
        times_s = (rises - seen.start) / seen.rate
        return Message.of(self.name, fit.detail.classes.T.ravel(), times_s, phasors)

    def oscillators(self, sample: Sample) -> Oscillators:
        return sensor_oscillators(sample, synthesised=self.synthesised)
