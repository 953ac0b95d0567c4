"""Frequency-shift keying. Each symbol is decided, and the frequency regressed on the decisions.

The coefficients describe the transmitter, whichever symbols were sent.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rfprint.detect.modulation import find_tones
from rfprint.dsp.baseband import lag_products, smoothed
from rfprint.dsp.spectra import power_of
from rfprint.hardware.estimates import Message
from rfprint.signals.generic.baseband import Baseband, Row
from rfprint.signals.generic.priors import INDOOR, Oscillators, Sample
from rfprint.signals.generic.protocol import (
    CLOCK_TOLERANCE,
    MISFIT,
    PERFECT_FIT,
    Fit,
    Protocol,
    Readings,
    penalty,
    rounded,
    without,
)
from rfprint.signals.generic.symbols import (
    Grid,
    fit_grid,
    interpolated,
    learn_period,
    read_image,
    regress,
)
from rfprint.signals.ook_fsk.priors import sensor_oscillators
from rfprint.support.arrays import Array

_DEVIATION_TOLERANCE = 0.15
_SETTLING_SYMBOLS = (6.0, 4.0, 2.5, 1.5, 1.0)  # time constants of a pull, the usual one first
_LOOSE_FIT = 0.06  # of the deviation
_DROWNED = 0.5  # noise over signal, at which a track of frequency may show a false clock
_CLICKING = 0.5  # the same in one sample, and not in the band: the phase slips by whole turns
_FOLLOWS_CLICKS = {"deviation_hz", "pull_hz"}
_HIGHEST_SENSOR_HZ = 1e9


@dataclass(frozen=True, kw_only=True)
class Fsk(Protocol):
    keying: ClassVar[str] = "fsk"
    expected: ClassVar[tuple[str, ...]] = ("rise_us", "fall_us", "iq_image_pct")

    deviation_hz: float = math.nan
    settling_symbols: float = _SETTLING_SYMBOLS[0]  # the time constant of the pull

    def _learned(self, seen: list[Baseband]) -> Self | None:
        if math.isnan(symbol_s := learn_period(seen, frequency_track)):
            return None
        timed = [(each, grid) for each in seen if (grid := _grid(each, symbol_s))]
        # One burst that describes itself needs no more than its deviation.
        settling = _learn_settling(timed) if len(timed) > 1 else self.settling_symbols
        if not (read := [own for each in timed if (own := _read(*each, settling))]):
            return None
        deviation_hz = float(np.median([own["deviation_hz"][0] for own in read]))
        name = f"FSK, {rounded(1e-3 / symbol_s)} kBd, ±{rounded(deviation_hz / 1e3)} kHz"
        return self.replace(
            name=name, symbol_s=symbol_s, deviation_hz=deviation_hz, settling_symbols=settling
        )

    def resembles(self, row: Row) -> bool:
        return super().resembles(row) and not row.rough.pulsed

    def fit(self, row: Row) -> Fit:
        seen = self.baseband(row)
        grid = _grid(seen, self.symbol_s) if seen.noise < _DROWNED else None
        if not (grid and (readings := _read(seen, grid, self.settling_symbols))):
            return MISFIT
        deviation = np.nan_to_num(readings["deviation_hz"][0] / self.deviation_hz - 1)
        clock = grid.clock_ppm[0] / 1e6 / CLOCK_TOLERANCE
        lost = penalty(clock, deviation / (_DEVIATION_TOLERANCE + seen.noise))
        score = (PERFECT_FIT - lost) * (1 - self._length_misfit(seen) / 4)
        return Fit(score, (grid, readings) if score > 0 else None)

    def read(self, row: Row, fit: Fit) -> Readings:
        seen, readings = self.baseband(row), fit.detail[1]
        clicking = seen.noise / seen.band > _CLICKING
        return self._with_ramps(seen, without(readings, _FOLLOWS_CLICKS) if clicking else readings)

    def message(self, row: Row, fit: Fit) -> Message:
        seen, grid = self.baseband(row), fit.detail[0]
        middles = interpolated(seen.body, grid.centers + 0.5)
        times_s = (grid.centers + 0.5 + math.ceil(seen.start) - seen.start) / seen.rate
        return Message.of(self.name, grid.symbols > 0, times_s, middles)

    def oscillators(self, sample: Sample) -> Oscillators:
        sensor = sample.frequency_hz < _HIGHEST_SENSOR_HZ
        return sensor_oscillators(sample, synthesised=True) if sensor else INDOOR


def frequency_track(seen: Baseband, period: float) -> Array:
    """The frequency from the tones' middle, lightly smoothed if the ``period`` is known."""
    if not period and (tones := find_tones(seen.body)):
        return tones.track
    track: Array = np.angle(smoothed(lag_products(seen.body, 1), int(0.6 * period) | 1))
    # The rough carrier may lie on one tone, where noise hid the pair.
    some = np.sort(track[:: 1 + len(track) // 512])
    low, high = some[len(some) // 16], some[-1 - len(some) // 16]
    return track - (low + high) / 2 if abs(low + high) > (high - low) / 3 else track


def _grid(seen: Baseband, symbol_s: float) -> Grid | None:
    return fit_grid(frequency_track(seen, symbol_s * seen.rate), symbol_s * seen.rate)


def _learn_settling(timed: list[tuple[Baseband, Grid]]) -> float:
    """The time constant, in symbols, that best explains how these bursts begin."""
    squares = np.zeros(len(_SETTLING_SYMBOLS))
    for seen, grid in (some := timed[:: 1 + len(timed) // 8]):
        for index, settling in enumerate(_SETTLING_SYMBOLS):
            pull, variance = _read(seen, grid, settling).get("pull_hz", (0, 1))
            squares[index] += pull**2 / (variance + 1e-9) / len(some)
    return _SETTLING_SYMBOLS[int(squares.argmax()) if squares.max() > 10 else 0]


def _read(seen: Baseband, grid: Grid, settling: float) -> Readings:
    phase = np.concatenate([[0], np.cumsum(np.angle(lag_products(seen.body, 1)))])
    # The track's samples lie halfway between the phase's.
    centers, half = grid.centers[1:-1] + 0.5, 0.35 * grid.period
    hertz = (
        (interpolated(phase, centers + half) - interpolated(phase, centers - half))
        * seen.rate
        / (4 * np.pi * half)
    )
    own, neighbours = grid.symbols[1:-1], (grid.symbols[2:] + grid.symbols[:-2]) / 2
    age = (centers + math.ceil(seen.start) - seen.start) / grid.period
    design = np.array([np.ones(len(own)), own, neighbours - own, np.exp(-age / settling)])
    fit, covariance = regress(design, hertz)
    if not fit[1] > 6 * covariance[1, 1] ** 0.5:
        return {}
    share = 100 / fit[1]
    readings = {
        "carrier_hz": (seen.carrier_hz + fit[0], covariance[0, 0]),
        "clock_ppm": grid.clock_ppm,
        "deviation_hz": (fit[1], covariance[1, 1]),
    }
    # Symbols that keep only loosely to a grid leave errors that would pass for these flaws.
    noise_hz = (seen.noise / seen.band) ** 0.5 * seen.rate / (4 * np.pi * half)
    early = np.exp(-age / max(_SETTLING_SYMBOLS)) + 0.01
    loose = np.abs(hertz - fit @ design) @ early / early.sum() > _LOOSE_FIT * fit[1] + 2 * noise_hz
    if not loose and abs(fit[3]) < fit[1] / 3:
        readings["symbol_overlap_pct"] = share * fit[2], share**2 * covariance[2, 2]
        readings["pull_hz"] = fit[3], covariance[3, 3]
    if not seen.clipped:
        inner = seen.body[int(centers[0]) : int(centers[-1])]
        power = power_of(inner)
        ripple = power / smoothed(power, int(8 * grid.period) | 1).clip(1e-9) - 1
        # An image beats with the signal, so the envelope ripples at twice the signal's phase.
        readings |= read_image(
            ripple * inner**2 / power.clip(1e-9), frequency=2 * fit[0] / seen.rate
        )
    return readings
