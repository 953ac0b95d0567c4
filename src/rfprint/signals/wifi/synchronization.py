"""Timing, carrier and SNR of rows that each hold a preamble, or the better part of one."""

from typing import Any

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, clipped_share
from rfprint.signals.wifi import despreading, dsss
from rfprint.signals.wifi.channels import at_full_clock, channel_offsets, holds_channel, widths
from rfprint.signals.wifi.fit import REACH, SEGMENT, Fit, fit_preambles
from rfprint.signals.wifi.headers import HEADER_END, read_headers
from rfprint.signals.wifi.preamble import (
    DURATION_S,
    LONG_FIELD_START,
    RATE,
    SHORT_PERIOD,
)
from rfprint.signals.wifi.reading import read_columns
from rfprint.support.arrays import Array
from rfprint.support.threads import map_batches

_MISSING = 48  # samples at RATE that a row may have lost from the front of its preamble
_ROWS_JUDGED = 64
_IDLE_GUARD_S = 0.6e-6
_LEAST_IDLE_S = 0.8e-6


def synchronize(bursts: Bursts) -> Bursts:
    """Estimate start and carrier from the rows alone, and fill unknown signal columns.

    A row that lacks the preamble's first samples gets a negative ``start``, and one that lacks
    its last a shorter ``length``. ``dc`` stays unknown where no idle samples lead the row.
    A row that holds a whole frame gets what that bears, and is ``measured``.
    """
    if not len(bursts):
        return bursts
    spread = dsss.is_dsss(bursts)
    if spread.any():
        parts = [_with_new_carriers(bursts[spread]), synchronize(bursts[~spread])]
        return Bursts.concatenate(parts)[np.argsort(~spread, kind="stable").argsort()]
    width_hz = widths(bursts)
    timed = _synchronize_ofdm(at_full_clock(bursts))
    return timed.replace(
        sample_rate=bursts.sample_rate,
        carrier_hz=timed.carrier_hz * (width_hz / RATE),
        bandwidth_hz=width_hz,
    )


def _with_new_carriers(bursts: Bursts) -> Bursts:
    """802.11b rows hold too little to be timed anew: their code repeats in every symbol."""
    offsets_hz = channel_offsets(bursts.carrier_hz)
    segments = align(bursts.replace(carrier_hz=offsets_hz), rate=RATE, window=despreading.LOCK)
    locks = map(despreading.lock, segments, despreading.code_power(segments))
    # Only the header could choose among carriers half a megahertz apart, so its choice is kept.
    moved_hz = offsets_hz + [lock.carriers_hz[0] for lock in locks] - bursts.carrier_hz
    moved_hz -= despreading.AMBIGUITY_HZ * np.round(moved_hz / despreading.AMBIGUITY_HZ)
    return bursts.replace(carrier_hz=bursts.carrier_hz + moved_hz)


def _synchronize_ofdm(bursts: Bursts) -> Bursts:
    start, fit = _fit_rows(bursts)
    whole = np.round(DURATION_S * bursts.sample_rate)
    stated = np.isfinite(bursts.snr_db) & np.isfinite(bursts.noise_power)
    bursts = bursts.replace(
        start=start,
        length=np.clip(np.round(bursts.size - start), 0, whole),
        carrier_hz=fit.carrier_hz,
        snr_db=np.where(stated, bursts.snr_db, fit.snr_db),
        noise_power=np.where(stated, bursts.noise_power, fit.noise_power),
    )
    bursts = bursts.replace(
        dc=np.where(np.isnan(bursts.dc), _leading_dc(bursts), bursts.dc),
        clipped=np.where(np.isnan(bursts.clipped), clipped_share(bursts), bursts.clipped),
    )
    step = bursts.sample_rate / RATE
    framed = np.flatnonzero(bursts.size - start > HEADER_END * step)
    if not len(framed):
        return bursts
    columns: dict[str, Any] = {}
    for name, read in read_columns(bursts[framed], read_headers(bursts[framed])).items():
        known = bursts.measured_as(read.dtype) if name == "measured" else bursts.columns[name]
        column = columns[name] = known.copy()
        blank = np.zeros((), read.dtype) if name == "measured" else ""
        column[framed] = np.where(column[framed] == blank, read, column[framed])
    return bursts.replace(**columns)


def rows_hold_preambles(bursts: Bursts) -> bool:
    """Whether a table's rows hold preambles, whole or in part, judged on a few of them."""
    if not len(bursts) or not holds_channel(float(np.min(bursts.sample_rate))):
        return False
    _, fit = _fit_rows(at_full_clock(bursts[:: -(-len(bursts) // _ROWS_JUDGED)]))
    return bool(fit.plausible.mean() >= 0.25)


def _fit_rows(bursts: Bursts) -> tuple[Array, Fit]:
    """Each row's start in its own samples, and the fit there."""
    step = bursts.sample_rate / RATE
    held = (bursts.size / step).astype(np.int64)
    guess, carrier_hz = np.zeros(len(bursts)), np.zeros(len(bursts))
    raw = bursts.replace(start=0.0, carrier_hz=channel_offsets(bursts.carrier_hz))
    # Rows within a factor of two in length go together, so that padding stays in proportion.
    octaves = np.log2(held + 1).astype(int)
    for octave in np.unique(octaves):
        alike = np.flatnonzero(octaves == octave)

        def locate(part: slice, alike: Array = alike) -> None:
            chosen = alike[part]
            guess[chosen], carrier_hz[chosen] = _locate(raw[chosen], held[chosen])

        map_batches(locate, len(alike), batch=max(1, 2**16 >> int(octave)))

    raw = raw.replace(start=guess * step)
    fit = fit_preambles(
        align(raw, rate=RATE, window=Window(-REACH, SEGMENT)),
        carrier_hz=carrier_hz,
        first=REACH - guess,
        last=REACH - guess + held,
    )
    return (guess + fit.start) * step, fit._replace(carrier_hz=raw.carrier_hz + fit.carrier_hz)


def _locate(rows: Bursts, held: Array) -> tuple[Array, Array]:
    """Where each row repeats most like a short field, in samples at RATE, and its carrier."""
    length = _MISSING + max(int(held.max()), LONG_FIELD_START)
    samples = align(rows, rate=RATE, window=Window(-_MISSING, length))
    index = np.arange(length) - _MISSING
    exists = (index >= 0) & (index < held[:, None])
    mean = samples.sum(1) / np.maximum(held, 1).astype(np.float32)
    samples = (samples - mean[:, None]) * exists
    products = samples[:, SHORT_PERIOD:] * samples[:, :-SHORT_PERIOD].conj()
    summed = np.pad(products.cumsum(1, dtype=np.complex128), ((0, 0), (1, 0)))
    span = LONG_FIELD_START - SHORT_PERIOD
    fields = summed[:, span:] - summed[:, :-span]
    strength = np.abs(fields)
    # A field cut short correlates as well at any place that covers it: take the middle one.
    best = strength >= 0.98 * strength.max(1, keepdims=True)
    first = best.argmax(1)
    near = best & (np.arange(best.shape[1]) < first[:, None] + LONG_FIELD_START)
    start = (near * np.arange(best.shape[1])).sum(1) // np.maximum(near.sum(1), 1)
    turns = np.angle(fields[np.arange(len(rows)), start]) / (2 * np.pi)
    return start - _MISSING, turns * RATE / SHORT_PERIOD


def _leading_dc(bursts: Bursts) -> Array:
    """The mean of the idle samples before each preamble.

    So few give a noisy mean, so the rows of one file and session are drawn toward their common
    value, as far as their noise explains their differences.
    """
    count = (bursts.start - _IDLE_GUARD_S * bursts.sample_rate).astype(np.int64)
    wanted = np.isnan(bursts.dc) & (count >= _LEAST_IDLE_S * bursts.sample_rate)
    dc = np.full(len(bursts), np.nan, np.complex128)
    error = np.zeros(len(bursts))
    groups: dict[tuple[str, str], list[int]] = {}
    for index in np.flatnonzero(wanted).tolist():
        idle = bursts.row(index)[: count[index]]
        dc[index], error[index] = idle.mean(), idle.var() / (len(idle) - 1)
        groups.setdefault((bursts.file[index], bursts.session[index]), []).append(index)
    for members in groups.values():
        common = dc[members].mean()
        spread = max(dc[members].var() - error[members].mean(), 0) + np.finfo(float).tiny
        dc[members] = common + (dc[members] - common) * (spread / (spread + error[members]))
    return dc
