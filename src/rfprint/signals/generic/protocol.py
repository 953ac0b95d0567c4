"""The nominal form of one kind of burst. This base knows no keying; each keying has a subclass."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rfprint.dsp.spectra import power_of
from rfprint.hardware.estimates import Message
from rfprint.signals.generic.baseband import WEAK, Baseband, Row
from rfprint.signals.generic.priors import INDOOR, Oscillators, Sample
from rfprint.signals.generic.ramps import read_ramps
from rfprint.signals.generic.symbols import read_image

# Each measured quantity's value and variance, by feature name.
Readings = dict[str, tuple[float, float]]

KEYINGS = {"ook": "on-off", "fsk": "FSK", "bpsk": "BPSK", "other": "unknown keying"}
PERFECT_FIT = 6.0  # the log likelihood ratio of a burst with just the nominal form
CLOCK_TOLERANCE = 0.05  # that of an RC clock's resistor
FOLLOWS_GAIN = {"pulse_width_us", "droop_db", "pull_hz", "iq_image_pct"}

_BAND_RATIO = 4  # noise and clipping move a band's edges a long way
_SAME_ALLOCATION = 0.05  # of the carrier: the bands for short-range devices lie further apart
_SAME_SYMBOL = 0.03
_SAME_LENGTH = 0.12
_VAGUE_FIT = 1.0  # a band and a length say little

# The keys of a stored protocol, each with its attribute. A keying stores those that it has.
_STORED = {
    "name": "name",
    "band_hz": "band_hz",
    "rate_hz": "rate_hz",
    "symbol_s": "symbol_s",
    "length_s": "length_s",
    "code": "code",
    "frequency_hz": "frequency_hz",
    "overload_db": "overload_db",
    "pulses_s": "pulses_s",
    "gaps_s": "gaps_s",
    "packet_pulses": "packet_pulses",
    "least_scatter": "least_scatter",
    "most_scatter": "most_scatter",
    "pull_share": "pull_share",
    "deviation_hz": "deviation_hz",
    "settling": "settling_symbols",
}


class Fit(NamedTuple):
    """A burst held against a protocol."""

    score: float  # log likelihood ratio against another protocol; above zero, it may be of this
    detail: Any = None  # what the protocol worked out, for reading the burst
    cause: str = ""  # why it cannot be judged
    partial: bool = False  # it shows only part of the line code, as a wake-up does


MISFIT = Fit(-math.inf)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """What is NaN or empty was not learned, and is not asked of a burst."""

    keying: ClassVar[str] = "other"
    expected: ClassVar[tuple[str, ...]] = ()  # features that clipping in training may have hidden

    name: str
    band_hz: float
    rate_hz: float  # at which it is measured
    symbol_s: float
    length_s: float = math.nan
    code: str = ""  # the line code; or where no timing was found, the keying that showed
    frequency_hz: float = math.nan
    overload_db: float = math.nan  # of its least overloaded device

    @classmethod
    def learn(cls, rows: Sequence[Row]) -> Self | None:
        """From bursts that are known to be of one protocol. ``None`` if they keep to no timing."""
        band_hz, held_hz, frequency_hz = np.median(
            [[row.band_hz, row.rate, row.frequency_hz] for row in rows], axis=0
        ).tolist()
        rate_hz = cls._measuring_rate(rows)
        rate_hz = held_hz / max(int(held_hz / rate_hz), 1) if rate_hz else 0
        blank = cls(name="", band_hz=band_hz, rate_hz=rate_hz, symbol_s=1 / band_hz)
        seen = [blank.baseband(row) for row in rows]
        rate_hz, length_s = np.median([[each.rate, each.length_s] for each in seen], 0).tolist()
        blank = blank.replace(rate_hz=rate_hz, length_s=length_s, frequency_hz=frequency_hz)
        return blank._learned(seen)

    @classmethod
    def _measuring_rate(cls, rows: Sequence[Row]) -> float:
        """Zero stands for three samples a cycle of the band."""
        return 0

    def _learned(self, seen: list[Baseband]) -> Self | None:
        shown = Counter(each.keying for each in seen).most_common(1)[0][0]
        name = f"{KEYINGS[shown]}, {rounded(self.band_hz / 1e3)} kHz wide"
        return self.replace(name=name, code=shown)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def alone(self) -> Self | None:
        """As much as one burst can show of a protocol, if that is any."""
        return self

    def same_timing(self, other: Self) -> bool:
        """Whether two types of one device's messages may be measured as one."""
        return abs(self.symbol_s / other.symbol_s - 1) < _SAME_SYMBOL

    def same_make(self, other: Self) -> bool:
        """Whether two devices that share a timing send the same packets."""
        return same_length(self.length_s, other.length_s)

    def baseband(self, row: Row) -> Baseband:
        return row.baseband(self.band_hz, self.rate_hz)

    def in_allocation(self, row: Row) -> bool:
        return (
            not abs(row.frequency_hz - self.frequency_hz) > _SAME_ALLOCATION * self.frequency_hz > 0
        )

    def resembles(self, row: Row) -> bool:
        """A quick and lenient test, on a burst as seen in its own band."""
        return 1 / _BAND_RATIO < row.band_hz / self.band_hz < _BAND_RATIO or row.snr < 1 / WEAK

    def fit(self, row: Row) -> Fit:
        return Fit(_VAGUE_FIT * (1 - self._length_misfit(self.baseband(row)) / 2))

    def likeness(self, row: Row) -> float:
        """How likely a burst that shows no timing is a broken one of this: zero if it is not."""
        alike = row.rough.constant_envelope and self.resembles(row)
        brief = 2 * row.rough.length_s < self.length_s
        return float(alike and (brief or row.rough.keying == self.keying))

    def read(self, row: Row, fit: Fit) -> Readings:
        """What can be said of a modulation that is not understood, if its symbols are random."""
        seen = self.baseband(row)
        power = power_of(seen.body)
        if seen.clipped or len(power) < 256:
            return self._with_ramps(seen, {})
        parts = power[: len(power) // 8 * 8].reshape(8, -1)
        mean = parts.mean(1)
        noise = mean * seen.noise / (1 + seen.noise)
        spread = 100 * (1 + ((parts**2).mean(1) - 2 * mean**2) / ((mean - noise) ** 2 + 1e-30))
        variance = float(spread.var()) / 7 + (200 * seen.noise) ** 2
        readings = {"envelope_spread_pct": (float(spread.mean()), variance)}
        return self._with_ramps(
            seen, readings | read_image(seen.body**2 / (2 * power.mean() + 1e-30))
        )

    def message(self, row: Row, fit: Fit) -> Message | None:
        return None

    def oscillators(self, sample: Sample) -> Oscillators:
        return INDOOR

    def _with_ramps(self, seen: Baseband, readings: Readings) -> Readings:
        """Add the speed of the burst's two edges, or leave out what a moving gain would falsify."""
        if seen.gain_moved:
            return without(readings, FOLLOWS_GAIN)
        # Where the envelope carries the data, the first symbols would pass for the ramp.
        if seen.clipped or np.std(power_of(seen.body[:4096])) > 0.3 + 2 * seen.noise**0.5:
            return readings
        reach = min(max(seen.start, 4), len(seen.body) / 4, 4 * self.symbol_s * seen.rate)
        edges = np.array([seen.start]), np.array([seen.end])
        return readings | read_ramps(seen, *edges, reach=reach, rate_hz=self.rate_hz, jitter_s=0)

    def _length_misfit(self, seen: Baseband) -> float:
        """From 0 to 1. It only chooses between protocols that fit, as packets may vary."""
        return min(1.0, abs(math.log(seen.length_s / self.length_s)))

    def stored(self) -> dict[str, Any]:
        own = {key: getattr(self, name) for key, name in _STORED.items() if hasattr(self, name)}
        return {"keying": self.keying, **own}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        names = {each.name for each in dataclasses.fields(cls)}
        return cls(**{_STORED[key]: stored[key] for key in stored if _STORED.get(key) in names})


def penalty(*misfits: float) -> float:
    """The fall in log likelihood for errors that are given as shares of their tolerances."""
    return PERFECT_FIT * sum(each * each for each in misfits)


def same_length(first: float, second: float) -> bool:
    return abs(math.log(first / second)) < _SAME_LENGTH


def without(readings: Readings, names: set[str]) -> Readings:
    return {name: pair for name, pair in readings.items() if name not in names}


def rounded(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")
