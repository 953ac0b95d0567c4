"""What one burst's samples show: its edges, band, carrier, noise and DC."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.detect.modulation import constant_envelope_keying, keyed_level
from rfprint.dsp.baseband import change_point, decimation, downconvert, smoothed
from rfprint.dsp.levels import clipping
from rfprint.dsp.ranks import middle
from rfprint.dsp.spectra import density, frames_of, mean_power, occupied_band, power_of, wrapped
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

MAX_SNR = 1e8  # keeps samples without noise finite
_MIN_IDLE = 8
_IDLE_SHARE = 0.01
_LEAST_WHOLE = 256  # a shorter row has too few samples to show its own edges in noise


class Measured(NamedTuple):
    start: float
    length: int
    carrier: float = math.nan  # in cycles a sample
    width: float = math.nan
    noise_power: float = math.nan
    snr_db: float = math.nan
    dc: complex = math.nan


def synchronize(bursts: Bursts) -> Bursts:
    """Estimate start, length and carrier from each row, and fill the unknown signal columns.

    A burst starts where its amplitude first passes half its keyed level. A table's row that
    stays keyed to its end is part of a burst, aligned by whoever cut it, and is kept as it is.
    """
    if not len(bursts):
        return bursts
    own = bursts.narrowed()
    rate, step = own.sample_rate, bursts.decimation
    if not (rate > 0).all():
        raise RfprintError("the sample rate is unknown; give it with --rate")
    clipped, overload_db = bursts.clipped, bursts.overload_db
    if np.isnan(clipped).any():
        clipped, overload_db = map(_known_else, (clipped, overload_db), clipping(own))
    known = (
        own.start,
        own.length,
        own.carrier_hz / rate,
        own.bandwidth_hz / rate,
        own.noise_power,
        own.snr_db,
        own.dc,
    )
    rows = [
        measure(own.row(index), Measured(*each), clipped=clipped[index], tabular=own.tabular[index])
        for index, each in enumerate(zip(*(column.tolist() for column in known), strict=True))
    ]
    start, length, carrier, width, noise_power, snr_db, dc = map(np.array, zip(*rows, strict=True))
    # A row that was brought down shows an alias of its carrier.
    carrier += np.where(step > 1, np.rint(np.nan_to_num(bursts.carrier_hz / rate - carrier)), 0)
    return bursts.replace(
        start=start * step,
        length=length * step,
        carrier_hz=wrapped(carrier / step) * bursts.sample_rate,
        bandwidth_hz=_known_else(bursts.bandwidth_hz, width * rate),
        noise_power=_known_else(bursts.noise_power, noise_power),
        snr_db=_known_else(bursts.snr_db, snr_db),
        dc=_known_else(bursts.dc, dc),
        clipped=clipped,
        overload_db=overload_db,
    )


def _known_else(known: Array, measured: Array) -> Array:
    return np.where(np.isnan(known), measured, known)


def measure(
    row: Array, known: Measured, *, clipped: float, tabular: bool = False, within: float = 1.0
) -> Measured:
    """One row. Only what lies ``within`` a width round the known carrier is the burst's."""
    given = Measured(known.start, known.length)
    first = min(max(round(given.start), 0), len(row))
    last = min(first + given.length, len(row))
    scale = float(np.abs(row[first : last : 1 + (last - first) // 2048]).max(initial=0))
    if last - first < 8 or not 0 < scale < math.inf:
        return given
    if first + len(row) - last < _MIN_IDLE:
        first, last = _loud_span(row / scale)
    idle = np.concatenate([row[:first][-4096:], row[last:][:4096]]) * (1 / scale)
    if len(idle) >= _MIN_IDLE:
        idle -= (dc := complex(idle.sum()) / len(idle))
    else:
        dc, idle = 0j, idle[:0]
    limits = known.carrier, within
    carrier, width, noise_density = _band(row[first:last], idle, dc, scale, clipped > 0.02, limits)
    if within < 1 and known.width > 0:
        carrier, width = known.carrier, known.width
    known_noise = known.noise_power / scale**2
    if known_noise >= 0:
        # Added noise lies in the band alone, and would pass for signal in the spectrum.
        width = known.width if known.width > 0 else width
        noise_density = known_noise / width
        if not cmath.isnan(known.dc):
            dc = known.dc / scale

    step = decimation(width, last - first)
    baseband = downconvert(row, dc * scale, carrier, step, 1 / scale)
    power = power_of(baseband)
    noise = noise_density * (2 * step**2 + 1) / (3 * step**3)
    if known_noise >= 0 and len(idle):
        noise = max(known_noise, min(noise, mean_power(idle)))
    # Neighbouring samples share their noise, so it takes more of them to prove an edge.
    span = max(1.0, 1 / (width * step)) if known_noise >= 0 else 1.5
    body = slice(first // step, max(last // step, first // step + 2))
    level, constant = keyed_level(power[body], noise, span=span, band=width * step)
    if within < 1:  # what lies further out than a detector's error is a neighbour's
        slack = round(3 / within + 0.02 * (last - first))
        power[: max(first - slack, 0) // step] = power[(last + slack) // step + 1 :] = 0
    start, end = _edges(power, level, noise, span)
    keyed = baseband[math.ceil(start) : math.floor(end) + 1]
    if 4 <= len(keyed) < 0.9 * len(power[body]):
        level, constant = keyed_level(power_of(keyed), noise, span=span, band=width * step)
    start, end = start * step, len(row) if end == len(power) - 1 else end * step
    idle_end = len(row) - end > max(_MIN_IDLE, _IDLE_SHARE * len(row))
    fixed = tabular and (len(row) < _LEAST_WHOLE or (constant and not idle_end))
    if len(keyed) >= 4:
        carrier += _carrier_offset(keyed, level, constant=constant, fixed=fixed) / step

    noise_power = max(noise_density * width, level / MAX_SNR)
    return Measured(
        given.start if fixed else start,
        given.length if fixed else max(round(end - start), 1),
        float(wrapped(carrier)),
        width,
        noise_power * scale**2,
        10 * math.log10(level / noise_power),
        dc * scale,
    )


def _loud_span(row: Array) -> tuple[int, int]:
    """The part of a row without stated margins that lies between any idle ends."""
    power = smoothed(power_of(row), 5)
    loud = np.flatnonzero(power > 0.05 * power.mean())
    first, last = int(loud[0]), int(loud[-1]) + 1
    return (first, last) if last - first >= 8 else (0, len(row))


def spectrum_size(length: int) -> int:
    """The bins in which a burst's band is measured: as many as leave 16 spectra to average."""
    return min(1 << max((length // 16).bit_length() - 1, 4), 1024, length)


def _band(
    body: Array, idle: Array, dc: complex, scale: float, clipped: bool, limits: tuple[float, float]
) -> tuple[float, float, float]:
    """The band's centre and width in cycles a sample, and the noise density within it."""
    size = spectrum_size(len(body))
    noise = mean_power(idle) if len(idle) else 0.0
    frames = frames_of(body, size=size, most=32) * (1 / scale) - dc
    if mean_power(frames) < 2 * noise:
        frames = frames_of(body, size=min(size, 256), most=1024) * (1 / scale) - dc
    elif clipped:
        # Between strong pulses a receiver's DC drifts back, which is no part of the signal.
        frames = frames * (power_of(frames) > 0.2)
    spectrum = density(frames)
    if not len(idle):
        noise = float(np.quantile(spectrum, 0.2))
    floor = max(noise, min(middle(spectrum), 1.5 * noise))
    idle_density = density(frames_of(idle, size=32, most=256)) if len(idle) >= 128 else None
    if limits[1] < 1:
        spectrum[~near(len(spectrum), *limits)] = 0
        if idle_density is not None:  # a filtered row's noise is densest round its carrier
            floor = max(floor, _density_near(idle_density, *limits))
    carrier, width = occupied_band(spectrum, noise=floor, averages=len(frames), clipped=clipped)
    if idle_density is not None:
        noise = _density_near(idle_density, carrier, width)
    return (carrier if width < 0.5 else _mean_frequency(frames)), width, noise


def near(size: int, center: float, width: float) -> Array:
    """A mask of the FFT bins within a band."""
    mask: Array = np.abs(wrapped(np.arange(size) / size - center)) <= width / 2
    return mask


def _density_near(spectrum: Array, center: float, width: float) -> float:
    inside = spectrum[near(len(spectrum), center, max(width, 0.2))]
    return float(inside.sum()) / len(inside)


def _mean_frequency(frames: Array) -> float:
    return float(np.angle(np.vdot(frames[:, :-1], frames[:, 1:])) / (2 * np.pi))


def _edges(power: Array, level: float, noise: float, span: float) -> tuple[float, float]:
    """Where the burst begins and ends, in fractional baseband samples."""
    noise = max(noise, level / MAX_SNR)
    # The likelihood ratio's own boundary, which is raised to half amplitude when noise is low.
    boundary = max(noise * (1 + noise / level) * math.log1p(level / noise), noise + level / 4)
    evidence = max(12 * span * noise * (1 + noise / level), level)
    start = change_point(power, boundary, evidence)
    end = len(power) - 1 - change_point(power[::-1].copy(), boundary, evidence)
    return (start, end) if end > start else (0.0, len(power) - 1.0)


def _carrier_offset(baseband: Array, level: float, *, constant: bool, fixed: bool) -> float:
    """The carrier in cycles a baseband sample, by the best means that the modulation allows."""
    if constant and not fixed:
        return constant_envelope_keying(baseband)[1]
    on = power_of(baseband) > (0 if constant else 0.4 * level)
    keyed, pulse = baseband * on, on.sum() / max(np.count_nonzero(np.diff(on)) / 2, 1)
    carrier = cmath.phase(np.vdot(keyed[:-1], keyed[1:])) / (2 * np.pi)
    # Within a pulse the phase is coherent, so a longer lag is more exact.
    lag = int(min(pulse / 3, len(keyed) // 2))
    if lag > 1 and not fixed:
        product, amplitude = np.vdot(keyed[:-lag], keyed[lag:]), np.abs(keyed)
        if abs(product) > 0.5 * (amplitude[:-lag] @ amplitude[lag:]):
            carrier += float(wrapped(cmath.phase(product) / (2 * np.pi) - lag * carrier)) / lag
    return carrier
