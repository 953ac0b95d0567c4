"""A BPSK burst's exact carrier, and its start on the grid of its own symbols."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dsp.baseband import decimation, downconvert, lag_products, sign_changes
from rfprint.dsp.lines import strongest_line, symbol_clock
from rfprint.dsp.phasors import rotation
from rfprint.dsp.spectra import wrapped
from rfprint.signals import Detector, generic
from rfprint.signals.bpsk.consensus import first_boundary, shared_starts
from rfprint.signals.bpsk.estimator import onto_real_axis
from rfprint.signals.bpsk.waveforms import low_pass
from rfprint.support.arrays import Array

if TYPE_CHECKING:
    from rfprint.io import Capture

_USUAL = FrontEnd(signal="bpsk", detector="sliding")
_HEAD = 8000  # baseband samples that are analysed: about 2,000 symbols
_MIN_HEAD = 32
_PHASE_SPAN = 96  # in units of 1 / bandwidth: the phase is followed over this long


def calibrate(captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
    """Fill the settings that ``front_end`` leaves open, for bursts that are keyed throughout."""
    return generic.calibrate(captures, _USUAL.overridden_by(front_end), has_gaps=False)


def detector(sample_rate: float, front_end: FrontEnd) -> Detector:
    """The double sliding window, with each burst then synchronised as BPSK."""
    return _Detector(generic.detector(sample_rate, _USUAL.overridden_by(front_end)))


@dataclasses.dataclass
class _Detector(Detector):
    rough: Detector

    def push(self, block: Array) -> Bursts:
        return _moved(self.rough.push(block))

    def flush(self) -> Bursts:
        return _moved(self.rough.flush())


def _moved(rough: Bursts) -> Bursts:
    exact = _refined(rough)
    return exact.replace(position=rough.position + np.ceil(exact.start) - np.ceil(rough.start))


def synchronize(bursts: Bursts) -> Bursts:
    """Estimate start, length and carrier from each row, and fill the unknown signal columns.

    A burst starts on the boundary before its first symbol of at least half strength. One that
    was cut off by its row, or whose symbols show no clock, starts where its power does.
    Weak bursts that open with the same symbols are timed together.
    """
    # Even a table's rows are timed anew, as whoever cut them knew nothing of their symbols.
    rough = generic.synchronize(bursts.replace(tabular=False)).replace(tabular=bursts.tabular)
    if bursts.front_end.segment_s:
        return _refined(rough.replace(start=bursts.start, length=bursts.length))
    alone = _refined(rough)
    return _starting_at(alone, shared_starts(alone))


def _refined(rough: Bursts) -> Bursts:
    start, carrier_hz = rough.start.copy(), rough.carrier_hz.copy()
    for index in np.flatnonzero(np.isfinite(rough.carrier_hz + rough.snr_db)).tolist():
        start[index], carrier = _measure(rough, index)
        carrier_hz[index] = carrier * rough.sample_rate[index]
    return _starting_at(rough, start).replace(carrier_hz=carrier_hz)


def _starting_at(bursts: Bursts, start: Array) -> Bursts:
    length = np.maximum(bursts.length + np.rint(bursts.start - start), 1)
    return bursts.replace(start=start, length=length)


def _measure(bursts: Bursts, index: int) -> tuple[float, float]:
    """One burst's start in samples, and its carrier in cycles a sample."""
    rate, start, length = bursts.sample_rate[index], bursts.start[index], int(bursts.length[index])
    carrier, width = bursts.carrier_hz[index] / rate, bursts.bandwidth_hz[index] / rate
    step = decimation(width, length)
    first = math.ceil(start / step)
    end = first + min(length // step, _HEAD)
    scale = float(np.abs(bursts.body(index)[: _HEAD * step]).max(initial=0))
    if min(end, bursts.size[index] // step) - first < _MIN_HEAD or not scale:
        return start, carrier
    row, dc = bursts.row(index)[: end * step], complex(np.nan_to_num(bursts.dc[index]))
    # The rough carrier presumes no modulation; that of BPSK lies at the middle of its spectrum.
    advance = lag_products(row[first * step :] / scale - dc / scale, step).sum()
    carrier += float(wrapped(np.angle(advance) / (2 * np.pi) - step * carrier)) / step
    baseband = low_pass(downconvert(row, dc, carrier, step, 1 / scale), width=width * step)

    # Squaring removes the symbols, and leaves a line at twice the carrier.
    offset = strongest_line(baseband[first:] ** 2)[0] / 2
    carrier = float(wrapped(carrier + offset / step))
    if bursts.front_end.segment_s:
        return start, carrier

    baseband = baseband * rotation(-offset * np.arange(len(baseband)))
    symbols = onto_real_axis(baseband, _PHASE_SPAN / (width * step)).real
    clock = symbol_clock(sign_changes(symbols[first:])[0])
    if clock is None or start / step < clock[1] / 2:
        return start, carrier
    boundary, period = clock
    return step * first_boundary(symbols, first + boundary, period), carrier
