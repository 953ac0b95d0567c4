"""The symbol clock of two-level keying, and the regressions that explain the bits away."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rfprint.dsp.baseband import lag_products, sign_changes
from rfprint.dsp.lines import symbol_clock
from rfprint.dsp.phasors import rotation
from rfprint.dsp.ranks import inliers
from rfprint.dsp.spectra import mean_power
from rfprint.signals.generic.baseband import Baseband
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_LEAST_SYMBOLS = 16
_MOST_SYMBOLS = 8192
_LEAST_SAMPLES_PER_SYMBOL = 2.0


class Grid(NamedTuple):
    centers: Array  # of the symbols, in samples
    symbols: Array  # decided, as 1 and -1
    period: float
    clock_ppm: tuple[float, float]  # and its variance


def learn_period(bursts: Sequence[Baseband], track_of: Callable[[Baseband, float], Array]) -> float:
    """The nominal symbol period in seconds, or NaN where the transitions keep to no grid.

    ``track_of`` gives a real signal whose sign is the symbol, for a period in samples or zero.
    """
    periods = []
    for seen in bursts:
        clock = symbol_clock(sign_changes(track_of(seen, 0.0))[0])
        if clock and clock[1] >= _LEAST_SAMPLES_PER_SYMBOL:
            grid = fit_grid(track_of(seen, clock[1]), clock[1])
            periods += [grid.period / seen.rate] if grid else []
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
    fit, covariance = regress(design, errors)
    origin, period = origin + fit[0], period + fit[1]
    if not 0.8 * nominal < period < 1.25 * nominal:
        return None
    first = (origin + period / 2) % period
    centers = np.arange(first if first > 0.3 * period else first + period, len(track) - 1, period)
    if len(centers := centers[:_MOST_SYMBOLS]) < _LEAST_SYMBOLS:
        return None
    clock_ppm = 1e6 * (nominal / period - 1), 1e12 * covariance[1, 1] / period**2
    return Grid(centers, np.sign(interpolated(track, centers)), period, clock_ppm)


def regress(design: Array, observed: Array, *, robust: bool = True) -> tuple[Array, Array]:
    """Least squares on (terms, values), again without outliers: coefficients and covariance."""
    inverse = np.linalg.inv(design @ design.T + 1e-9 * np.eye(len(design)))
    fit = inverse @ (design @ observed)
    errors = observed - fit @ design
    if robust and not (kept := inliers(errors, 0.0)).all():
        return regress(design[:, kept], observed[kept], robust=False)
    return fit, inverse * (errors @ errors / max(len(errors) - len(fit), 1))


@kernel
def interpolated(values: Array, instants: Array) -> Array:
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


def read_image(beats: Array, *, frequency: float = 0.0) -> dict[str, tuple[float, float]]:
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
