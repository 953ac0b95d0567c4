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
from rfprint.dsp.spectra import mean_power, power_of
from rfprint.signals.keyed.keying import find_tones, onto_real_axis
from rfprint.signals.keyed.views import Readings, View, inliers
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_LEAST_SYMBOLS = 16
_MOST_SYMBOLS = 8192
_LEAST_SAMPLES_PER_SYMBOL = 2.0
_SETTLING_SYMBOLS = (6.0, 4.0, 2.5, 1.5, 1.0)  # time constants of a pull, the usual one first
_LOOSE_FIT = 0.06  # of the deviation
_PHASE_SYMBOLS = 64  # the carrier's phase is followed over this many
_QUARTERS = np.array([-0.25, 0, 0.25, 0.5])  # of a symbol, from its middle
_DEG2 = math.degrees(1) ** 2
_PULSE_REACH = 4  # symbols either side that shape a BPSK sample


class Grid(NamedTuple):
    centers: Array  # of the symbols, in samples
    period: float
    variance: float  # of the period, relative to its square


def two_level_track(view: View, keying: str, period: float, turned: Array | None = None) -> Array:
    """A real signal whose sign is the symbol, lightly smoothed if the ``period`` is known."""
    length = int(0.6 * period) | 1
    if keying == "bpsk":
        if turned is None:
            turned = onto_real_axis(view.body, _PHASE_SYMBOLS * (period or 1 / view.band))
        return smoothed(turned.real, length)
    if not period and (tones := find_tones(view.body)):
        return tones.track
    track: Array = np.angle(smoothed(lag_products(view.body, 1), length))
    # The rough carrier may lie on one tone, where noise hid the pair.
    some = np.sort(track[:: 1 + len(track) // 512])
    low, high = some[len(some) // 16], some[-1 - len(some) // 16]
    return track - (low + high) / 2 if abs(low + high) > (high - low) / 3 else track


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
    design = np.array([np.ones(len(numbers)), numbers, upward - 0.5])
    fit, covariance = _regress(design, errors)
    origin, period = origin + fit[0], period + fit[1]
    if not 0.8 * nominal < period < 1.25 * nominal:
        return None
    first = (origin + period / 2) % period
    centers = np.arange(first if first > 0.3 * period else first + period, len(track) - 1, period)
    return Grid(centers[:_MOST_SYMBOLS], period, covariance[1, 1] / period**2)


def _regress(design: Array, observed: Array, *, robust: bool = True) -> tuple[Array, Array]:
    """Least squares on (terms, values), again without outliers: coefficients and covariance."""
    inverse = np.linalg.inv(design @ design.T + 1e-9 * np.eye(len(design)))
    fit = inverse @ (design @ observed)
    errors = observed - fit @ design
    if robust and not (kept := inliers(errors)).all():
        return _regress(design[:, kept], observed[kept], robust=False)
    return fit, inverse * (errors @ errors / max(len(errors) - len(fit), 1))


@kernel
def _at(values: Array, instants: Array) -> Array:
    """Values between samples, by the Catmull-Rom cubic."""
    between = np.empty(len(instants), values.dtype)
    for index, instant in enumerate(instants):
        instant = min(max(instant, 1), len(values) - 2.001)
        whole = int(instant)
        part, rest = instant - whole, 1 - (instant - whole)
        outer = rest * values[whole - 1] + part * values[whole + 2]
        between[index] = (
            (1 + part**2 * (1.5 * part - 2.5)) * values[whole]
            + (1 + rest**2 * (1.5 * rest - 2.5)) * values[whole + 1]
            - part * rest / 2 * outer
        )
    return between


def read_symbols(view: View, keying: str, period_s: float, settling: float) -> Readings:
    """The readings of one FSK or BPSK burst, against the nominal symbol period.

    An FSK sender's pull fades with a time constant of ``settling`` symbols.
    """
    nominal = period_s * view.rate
    turned = onto_real_axis(view.body, _PHASE_SYMBOLS * nominal) if keying == "bpsk" else None
    track = two_level_track(view, keying, nominal, turned)
    grid = fit_grid(track, nominal)
    if grid is None or len(grid.centers) < _LEAST_SYMBOLS:
        return {}
    symbols = np.sign(_at(track, grid.centers))
    clock = 1e6 * (nominal / grid.period - 1), 1e12 * grid.variance
    if turned is None:
        readings = _read_frequency_keying(view, grid, symbols, settling)
    else:
        readings = _read_phase_keying(view, turned, grid, symbols)
    return readings and readings | {"clock_ppm": clock}


def learn_settling(views: Sequence[View], period_s: float) -> float:
    """The time constant, in symbols, that best explains how these FSK bursts begin."""
    squares = np.zeros(len(_SETTLING_SYMBOLS))
    for view in (some := views[:: 1 + len(views) // 8]):
        for index, settling in enumerate(_SETTLING_SYMBOLS):
            pull, variance = read_symbols(view, "fsk", period_s, settling).get("pull_hz", (0, 1))
            squares[index] += pull**2 / (variance + 1e-9) / len(some)
    return _SETTLING_SYMBOLS[int(squares.argmax()) if squares.max() > 10 else 0]


def _read_frequency_keying(view: View, grid: Grid, symbols: Array, settling: float) -> Readings:
    phase = np.concatenate([[0], np.cumsum(np.angle(lag_products(view.body, 1)))])
    # The track's samples lie halfway between the phase's.
    centers, half = grid.centers[1:-1] + 0.5, 0.35 * grid.period
    hertz = (
        (_at(phase, centers + half) - _at(phase, centers - half)) * view.rate / (4 * np.pi * half)
    )
    own, neighbours = symbols[1:-1], (symbols[2:] + symbols[:-2]) / 2
    age = (centers + math.ceil(view.start) - view.start) / grid.period
    design = np.array([np.ones(len(own)), own, neighbours - own, np.exp(-age / settling)])
    fit, covariance = _regress(design, hertz)
    if not fit[1] > 6 * covariance[1, 1] ** 0.5:
        return {}
    share = 100 / fit[1]
    readings = {
        "carrier_hz": (view.carrier_hz + fit[0], covariance[0, 0]),
        "deviation_hz": (fit[1], covariance[1, 1]),
    }
    # Symbols that keep only loosely to a grid leave errors that would pass for these flaws.
    noise_hz = (view.noise / view.band) ** 0.5 * view.rate / (4 * np.pi * half)
    early = np.exp(-age / max(_SETTLING_SYMBOLS)) + 0.01
    loose = np.abs(hertz - fit @ design) @ early / early.sum() > _LOOSE_FIT * fit[1] + 2 * noise_hz
    if not loose and abs(fit[3]) < fit[1] / 3:
        readings["symbol_overlap_pct"] = share * fit[2], share**2 * covariance[2, 2]
        readings["pull_hz"] = fit[3], covariance[3, 3]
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
    noise = max(mean_power(blocks) - squared, 0.0)
    return {"iq_image_pct": (100 * math.sqrt(squared), 1e4 * noise / 4)}


def _read_phase_keying(view: View, turned: Array, grid: Grid, symbols: Array) -> Readings:
    """Fit the pulse at four instants of each symbol, then what departs from a linear sum of it."""
    reach = _PULSE_REACH
    if len(symbols) < 8 * reach:
        return {"carrier_hz": (math.nan, math.nan)}  # only the clock can be read
    centers = grid.centers[reach:-reach]
    nearby = np.lib.stride_tricks.sliding_window_view(symbols, len(centers)).astype(np.float32)
    quarters = _at(turned, (centers + grid.period * _QUARTERS[:, None]).ravel()).reshape(4, -1)
    along, across = quarters.real.astype(np.float32), quarters.imag.astype(np.float32)
    inverse = np.linalg.inv(nearby @ nearby.T + 1e-3 * np.eye(len(nearby))).astype(np.float32)
    pulse = along @ nearby.T @ inverse
    peak = float(pulse[1, reach])
    if peak <= 0 or mean_power(across[1]) > (0.3 + 2 * view.noise) * peak**2:
        return {}
    along, across, pulse = along.ravel() / peak, across.ravel() / peak, pulse / peak
    linear = (pulse @ nearby).ravel()
    errors = along - linear
    variance = 1e4 * mean_power(errors) * float(inverse[reach, reach])
    before, after = 100 * pulse[1, [reach - 1, reach + 1]].astype(float)
    # Wrong decisions narrow the pulse, as often as noise makes them.
    width_variance = variance + (30 * math.exp(-2 / (view.noise + 1e-9))) ** 2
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
    if not view.clipped:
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
