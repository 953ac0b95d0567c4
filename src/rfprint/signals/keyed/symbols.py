"""Frequency and phase keying: the symbol clock, then a fit that explains the bits away.

Each symbol is decided, and the burst is regressed on those decisions. The coefficients describe
the transmitter, whichever symbols were sent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rfprint.dsp.baseband import lag_products, sign_changes, smoothed
from rfprint.dsp.lines import symbol_clock
from rfprint.dsp.phasors import rotation
from rfprint.dsp.spectra import power_of
from rfprint.signals.keyed.keying import find_tones, onto_real_axis
from rfprint.signals.keyed.views import Readings, View, inliers
from rfprint.support.arrays import Array

_LEAST_SYMBOLS = 16
_MOST_SYMBOLS = 8192
_LEAST_SAMPLES_PER_SYMBOL = 2.0
_SETTLING_SYMBOLS = 6
_PHASE_SYMBOLS = 64  # the carrier's phase is followed over this many
_PULSE_REACH = 4  # symbols either side that shape a BPSK sample


class Grid(NamedTuple):
    centers: Array  # of the symbols, in samples
    period: float
    variance: float  # of the period, relative to its square


def two_level_track(view: View, keying: str, period: float) -> Array:
    """A real signal whose sign is the symbol, lightly smoothed if the ``period`` is known."""
    length = int(0.6 * period) | 1
    if keying == "bpsk":
        span = _PHASE_SYMBOLS * (period or 1 / view.band)
        return smoothed(onto_real_axis(view.body, span).real, length)
    if not period and (tones := find_tones(view.body)):
        return tones.track
    return np.angle(smoothed(lag_products(view.body, 1), length))


def learn_period(views: Sequence[View], keying: str) -> float:
    """The nominal symbol period in seconds, or NaN where the transitions keep to no grid."""
    periods = []
    for view in views:
        clock = symbol_clock(sign_changes(two_level_track(view, keying, 0.0))[0])
        if clock and clock[1] >= _LEAST_SAMPLES_PER_SYMBOL:
            grid = fit_grid(two_level_track(view, keying, clock[1]), clock[1])
            periods += [grid.period / view.rate] if grid else []
    return float(np.quantile(periods, 0.5, method="lower")) if periods else math.nan


def fit_grid(track: Array, nominal: float) -> Grid | None:
    """The symbol grid that the track's transitions fall on, within a tenth of ``nominal``."""
    instants, upward = sign_changes(track)
    clock = symbol_clock(instants, nominal)
    if clock is None or len(track) < _LEAST_SYMBOLS * nominal:
        return None
    origin, period = clock
    # Symbols twice as long fall on the same grid, but never give a run of one.
    if np.mean(np.diff(instants) < 1.5 * period) < 0.05:
        return None
    numbers = np.round((instants - origin) / period)
    errors = instants - origin - numbers * period
    # An offset in the track moves rising and falling transitions apart, hence the last column.
    design = np.stack([np.ones(len(numbers)), numbers, upward - 0.5], axis=1)
    fit, covariance = _regress(design, errors)
    origin, period = origin + fit[0], period + fit[1]
    if not 0.8 * nominal < period < 1.25 * nominal:
        return None
    first = (origin + period / 2) % period
    centers = np.arange(first if first > 0.3 * period else first + period, len(track) - 1, period)
    return Grid(centers[:_MOST_SYMBOLS], period, covariance[1, 1] / period**2)


def _regress(design: Array, observed: Array, *, robust: bool = True) -> tuple[Array, Array]:
    """Least squares, fitted again without outliers: the coefficients and their covariance."""
    ridge = 1e-9 * np.eye(design.shape[1])
    inverse = np.linalg.inv(design.T @ design + ridge)
    fit = inverse @ (design.T @ observed)
    errors = observed - design @ fit
    if robust and not (kept := inliers(errors)).all():
        return _regress(design[kept], observed[kept], robust=False)
    return fit, inverse * (errors @ errors / max(len(errors) - len(fit), 1))


def _at(values: Array, instants: Array) -> Array:
    """Values between samples, by the Catmull-Rom cubic."""
    instants = np.clip(instants, 1, len(values) - 2.001)
    whole = instants.astype(int)
    part = instants - whole
    a, b, c, d = values[whole - 1], values[whole], values[whole + 1], values[whole + 2]
    between: Array = b + part / 2 * (
        c - a + part * (2 * a - 5 * b + 4 * c - d + part * (3 * (b - c) + d - a))
    )
    return between


def read_symbols(view: View, keying: str, period_s: float) -> Readings:
    """The readings of one FSK or BPSK burst, against the nominal symbol period."""
    nominal = period_s * view.rate
    track = two_level_track(view, keying, nominal)
    grid = fit_grid(track, nominal)
    if grid is None or len(grid.centers) < _LEAST_SYMBOLS:
        return {}
    symbols = np.sign(_at(track, grid.centers))
    read = _read_frequency_keying if keying == "fsk" else _read_phase_keying
    clock = 1e6 * (nominal / grid.period - 1), 1e12 * grid.variance
    readings = read(view, grid, symbols)
    return readings and readings | {"clock_ppm": clock}


def _read_frequency_keying(view: View, grid: Grid, symbols: Array) -> Readings:
    phase = np.concatenate([[0], np.cumsum(np.angle(lag_products(view.body, 1)))])
    # The track's samples lie halfway between the phase's.
    centers, half = grid.centers[1:-1] + 0.5, 0.35 * grid.period
    hertz = (
        (_at(phase, centers + half) - _at(phase, centers - half)) * view.rate / (4 * np.pi * half)
    )
    own, neighbours = symbols[1:-1], (symbols[2:] + symbols[:-2]) / 2
    age = (centers + math.ceil(view.start) - view.start) / grid.period
    settling = np.exp(-age / _SETTLING_SYMBOLS)
    design = np.stack([np.ones(len(own)), own, neighbours - own, settling], axis=1)
    fit, covariance = _regress(design, hertz)
    if not fit[1] > 6 * covariance[1, 1] ** 0.5:
        return {}
    share = 100 / fit[1]
    readings = {
        "carrier_hz": (view.carrier_hz + fit[0], covariance[0, 0]),
        "deviation_hz": (fit[1], covariance[1, 1]),
        "symbol_overlap_pct": (share * fit[2], share**2 * covariance[2, 2]),
        "pull_hz": (fit[3], covariance[3, 3]),
    }
    if not view.clipped:
        inner = view.body[int(centers[0]) : int(centers[-1])]
        power = power_of(inner)
        ripple = power / smoothed(power, int(8 * grid.period) | 1).clip(1e-9) - 1
        # An image beats with the signal, so the envelope ripples at twice the signal's phase.
        readings |= read_image(
            ripple * inner**2 / power.clip(1e-9), frequency=2 * fit[0] / view.rate
        )
    return readings


def read_image(beats: Array, *, frequency: float = 0.0) -> Readings:
    """The size of the IQ image, from values whose mean it is once ``frequency`` is taken out.

    The carrier's phase is unknown, so the image's is too.
    """
    size = len(beats) // 8
    if size < 8:
        return {}
    blocks = (
        (beats[: 8 * size] * rotation(-frequency * np.arange(8 * size))).reshape(8, size).mean(1)
    )
    # Neighbouring blocks have the image in common but not their noise, which would bias it.
    squared = abs(lag_products(blocks, 1).mean())
    noise = max(float(power_of(blocks).mean()) - squared, 0.0)
    return {"iq_image_pct": (100 * math.sqrt(squared), 1e4 * noise / 4)}


def _read_phase_keying(view: View, grid: Grid, symbols: Array) -> Readings:
    reach = _PULSE_REACH
    if len(symbols) < 8 * reach:
        return {"carrier_hz": (math.nan, math.nan)}  # only the clock can be read
    turned = onto_real_axis(view.body, _PHASE_SYMBOLS * grid.period)
    nearby = np.lib.stride_tricks.sliding_window_view(symbols, 2 * reach + 1)
    centers = grid.centers[reach:-reach]
    quarters = _at(turned, centers[:, None] + grid.period * np.array([-0.25, 0, 0.25, 0.5]))
    ridge = 1e-6 * np.eye(2 * reach + 1)
    inverse = np.linalg.inv(nearby.T @ nearby + ridge)
    pulse = inverse @ (nearby.T @ quarters.real)
    peak = float(pulse[reach, 1])
    across_power = float(power_of(quarters[:, 1]).mean()) - float(np.mean(quarters.real[:, 1] ** 2))
    if peak <= 0 or across_power > (0.3 + 2 * view.noise) * peak**2:
        return {}
    quarters, pulse = quarters / peak, pulse / peak
    linear = nearby @ pulse
    errors = quarters.real - linear
    variance = 1e4 * float(np.mean(errors**2)) * float(inverse[reach, reach])
    readings = {
        "symbol_overlap_pct": (100 * (pulse[reach - 1, 1] + pulse[reach + 1, 1]), 2 * variance),
        "symbol_width_pct": (50 * (pulse[reach, 3] + pulse[reach + 1, 3]), variance / 2),
        "symbol_skew_pct": (100 * (pulse[reach - 1, 1] - pulse[reach + 1, 1]), 2 * variance),
    }
    # Phase noise is across the axis and grows with the amplitude; the receiver's does not.
    flat = linear.ravel()
    across = quarters.imag.ravel()
    design = np.stack([flat, flat**3], axis=1)
    fit, covariance = _regress(design, across, robust=False)
    design_squared = np.stack([np.ones(len(flat)), flat**2], axis=1)
    wobble, spread = _regress(design_squared, (across - design @ fit) ** 2, robust=False)
    readings["phase_noise_deg2"] = 3283 * wobble[1], 2 * 3283**2 * spread[1, 1]
    if not view.clipped:
        readings["am_pm_deg"] = math.degrees(fit[1]), 2 * 3283 * covariance[1, 1]
        cubes = linear**3
        cubes -= nearby @ (inverse @ (nearby.T @ cubes))
        fit, covariance = _regress(cubes.reshape(-1, 1), errors.ravel(), robust=False)
        readings["compression_pct"] = -100 * fit[0], 2e4 * covariance[0, 0]
    return readings


def read_statistics(view: View) -> Readings:
    """What can be said of a modulation that is not understood, if its symbols are random."""
    power = power_of(view.body)
    if view.clipped or len(power) < 256:
        return {}
    parts = power[: len(power) // 8 * 8].reshape(8, -1)
    mean = parts.mean(1)
    noise = mean * view.noise / (1 + view.noise)
    excess = ((parts**2).mean(1) - 2 * mean**2) / ((mean - noise) ** 2 + 1e-30)
    spread = 100 * (1 + excess)
    variance = float(spread.var()) / 7 + (200 * view.noise) ** 2
    readings = {"envelope_spread_pct": (float(spread.mean()), variance)}
    return readings | read_image(view.body**2 / (2 * power.mean() + 1e-30))
