"""BPSK's hardware. Each symbol is decided, and the burst regressed on the decisions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rfprint.dsp.baseband import smoothed
from rfprint.dsp.spectra import mean_power
from rfprint.signals.generic.baseband import Baseband, Row
from rfprint.signals.generic.estimator import ProtocolEstimator
from rfprint.signals.generic.protocol import (
    CLOCK_TOLERANCE,
    MISFIT,
    PERFECT_FIT,
    Fit,
    Protocol,
    Readings,
    penalty,
    rounded,
)
from rfprint.signals.generic.symbols import Grid, fit_grid, interpolated, learn_period
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_PHASE_SYMBOLS = 64  # the carrier's phase is followed over this many
_QUARTERS = np.array([-0.25, 0, 0.25, 0.5])  # of a symbol, from its middle
_DEG2 = math.degrees(1) ** 2
_PULSE_REACH = 4  # symbols either side that shape a BPSK sample


@dataclass(frozen=True, kw_only=True)
class Bpsk(Protocol):
    keying: ClassVar[str] = "bpsk"
    expected: ClassVar[tuple[str, ...]] = ("compression_pct", "am_pm_deg")

    def _learned(self, seen: list[Baseband]) -> Self | None:
        if math.isnan(symbol_s := learn_period(seen, _symbol_track)):
            return None
        return self.replace(name=f"BPSK, {rounded(1e-3 / symbol_s)} kBd", symbol_s=symbol_s)

    def fit(self, row: Row) -> Fit:
        seen = self.baseband(row)
        period = self.symbol_s * seen.rate
        turned = onto_real_axis(seen.body, _PHASE_SYMBOLS * period)
        grid = fit_grid(smoothed(turned.real, int(0.6 * period) | 1), period)
        if not (grid and (readings := _read(seen, turned, grid))):
            return MISFIT
        # The carrier is that of the line in the square, which narrows as the burst lengthens.
        cycles = max(seen.length_s * row.band_hz, 1)
        carrier_hz = row.carrier_hz, (0.1 * row.band_hz / cycles) ** 2 * (1 + 4 / row.snr)
        score = PERFECT_FIT - penalty(grid.clock_ppm[0] / 1e6 / CLOCK_TOLERANCE)
        readings |= {"clock_ppm": grid.clock_ppm, "carrier_hz": carrier_hz}
        return Fit(score * (1 - self._length_misfit(seen) / 4), readings)

    def read(self, row: Row, fit: Fit) -> Readings:
        readings: Readings = fit.detail
        return readings


class BpskEstimator(ProtocolEstimator):
    protocols = (Bpsk, Protocol)


def _symbol_track(seen: Baseband, period: float) -> Array:
    turned = onto_real_axis(seen.body, _PHASE_SYMBOLS * (period or 1 / seen.band))
    return smoothed(turned.real, int(0.6 * period) | 1)


def _read(seen: Baseband, turned: Array, grid: Grid) -> Readings:
    """Fit the pulse at four instants of each symbol, then what departs from a linear sum of it."""
    reach, symbols = _PULSE_REACH, grid.symbols
    if len(symbols) < 8 * reach:
        return {"clock_ppm": grid.clock_ppm}  # only the clock can be read
    centers = grid.centers[reach:-reach]
    nearby = np.lib.stride_tricks.sliding_window_view(symbols, len(centers)).astype(np.float32)
    quarters = interpolated(turned, (centers + grid.period * _QUARTERS[:, None]).ravel()).reshape(
        4, -1
    )
    along, across = quarters.real.astype(np.float32), quarters.imag.astype(np.float32)
    inverse = np.linalg.inv(nearby @ nearby.T + 1e-3 * np.eye(len(nearby))).astype(np.float32)
    pulse = along @ nearby.T @ inverse
    peak = float(pulse[1, reach])
    if peak <= 0 or mean_power(across[1]) > (0.3 + 2 * seen.noise) * peak**2:
        return {}
    along, across, pulse = along.ravel() / peak, across.ravel() / peak, pulse / peak
    linear = (pulse @ nearby).ravel()
    errors = along - linear
    variance = 1e4 * mean_power(errors) * float(inverse[reach, reach])
    before, after = 100 * pulse[1, [reach - 1, reach + 1]].astype(float)
    # Wrong decisions narrow the pulse, as often as noise makes them.
    width_variance = variance + (30 * math.exp(-2 / (seen.noise + 1e-9))) ** 2
    readings = {
        "symbol_overlap_pct": (before + after, 2 * variance),
        "symbol_width_pct": (50 * float(pulse[3, reach : reach + 2].sum()), width_variance),
        "symbol_skew_pct": (before - after, 2 * variance),
    }
    # Phase noise is across the axis and grows with the amplitude; the receiver's does not.
    squares = linear * linear
    cubes = squares * linear
    turning, turning_variance, wobbles = _slope(cubes, across, beside=linear)
    wobble, wobble_variance, _ = _slope(squares, wobbles * wobbles, beside=np.ones_like(linear))
    readings["phase_noise_deg2"] = _DEG2 * wobble, 2 * _DEG2**2 * wobble_variance
    if not seen.clipped:
        readings["am_pm_deg"] = math.degrees(turning), 2 * _DEG2 * turning_variance
        cubes -= (cubes.reshape(4, -1) @ nearby.T @ inverse @ nearby).ravel()
        growth, growth_variance, _ = _slope(cubes, errors, beside=linear)
        readings["compression_pct"] = -100 * growth, 2e4 * growth_variance
    return readings


def _slope(cause: Array, effect: Array, *, beside: Array) -> tuple[float, float, Array]:
    """A regression's coefficient with one other term beside it, its variance, and the residuals."""
    cause, effect = (
        each - (each @ beside) / (beside @ beside) * beside for each in (cause, effect)
    )
    leverage = float(cause @ cause) + 1e-12
    slope = float(cause @ effect) / leverage
    residuals = effect - slope * cause
    return slope, mean_power(residuals) / leverage, residuals


def onto_real_axis(baseband: Array, span: float) -> Array:
    """BPSK turned onto the real axis, following its phase's wander over ``span`` samples."""
    block = max(1, min(int(span / 5), len(baseband) // 4))
    blocks = baseband[: len(baseband) // block * block].reshape(-1, block)
    phases = np.unwrap(np.angle(smoothed(np.einsum("ij,ij->i", blocks, blocks), 5))) / 2
    return _turned_back(baseband, phases, block)


@kernel
def _turned_back(baseband: Array, phases: Array, block: int) -> Array:
    """Take out a phase that runs straight from the middle of each block to that of the next."""
    turned, first = np.empty_like(baseband), 0
    rotor, advance = np.exp(-1j * phases[0]), 1 + 0j
    for index in range(len(phases) + 1):
        last = index * block + block // 2 if index < len(phases) else len(baseband)
        for sample in range(first, last):
            turned[sample] = baseband[sample] * rotor
            rotor *= advance
        slope = (phases[index + 1] - phases[index]) / block if index + 1 < len(phases) else 0.0
        first, advance = last, np.exp(-1j * slope)
    return turned
