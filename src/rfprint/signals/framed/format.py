"""What a family states of one kind of frame, and the frames that its demodulator gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align
from rfprint.dsp.spectra import power_of
from rfprint.hardware.estimates import Measurements
from rfprint.hardware.reference import fit_remade
from rfprint.signals.framed.acquisition import lock_on
from rfprint.support.arrays import Array


class Baseband(NamedTuple):
    """Bursts of one rate, each mixed down and filtered to its own channel."""

    samples: Array  # complex64 (bursts, samples); zero where a burst's row has none
    per_symbol: float  # samples
    origin: Array  # the fractional sample at which each sync word starts


@dataclass(frozen=True)
class Frames:
    """One row for each burst that was demodulated. A format may add what its fit needs."""

    baseband: Baseband
    symbols: Array  # (bursts, any), from the sync word on
    counts: Array  # how many of them are the frame's
    checked: Array  # its checksum holds
    found: Array  # it is a frame, checked or not
    senders: Array  # empty where it bears no address that can be trusted
    level: Array  # the amplitude of the sync word
    misfit: Array  # the power within it that is not the sync word's

    def __getitem__(self, rows: Array) -> Self:
        samples, per_symbol, origin = self.baseband
        columns = {name: each[rows] for name, each in vars(self).items() if name != "baseband"}
        return replace(self, baseband=Baseband(samples[rows], per_symbol, origin[rows]), **columns)


Demodulated = TypeVar("Demodulated", bound=Frames)


class FrameFormat(ABC, Generic[Demodulated]):
    """One modulation at one symbol rate. Lengths are in symbols, or in chips if it has those."""

    name = ""  # for the `mode` column, where a family has several formats
    symbol_rate: float
    bandwidth_hz: float
    working_rate: float  # at which it is demodulated, if the capture is as fast
    sync_word: Array
    example: Array  # the symbols of any frame that `demodulate` finds
    longest: int  # of what is read of a frame
    before: int  # kept of the capture before a frame,
    idle: int  # the first so many of which lie before any radio comes on
    after: int
    slack = 3  # candidates that start this close together may be one frame

    @abstractmethod
    def modulate(self, symbols: Array, *, first: float, step: float, count: int) -> Array:
        """A flawless frame at ``count`` instants, ``step`` symbols apart from ``first`` on."""

    @abstractmethod
    def demodulate(self, baseband: Baseband) -> Demodulated:
        """Read what follows each sync word. :meth:`sync_fit` gives its level and phase."""

    def lock(self, bursts: Bursts) -> tuple[Bursts, Array]:
        """Refine rough starts and carriers, and give the share of the energy that then fits."""
        baseband = self.baseband(bursts, 0, len(self.sync_word))
        delay, cycles, share = lock_on(self, baseband.samples, baseband.per_symbol)
        start = np.rint(bursts.start) + delay * bursts.sample_rate / self.symbol_rate
        carrier_hz = bursts.carrier_hz + cycles * self.symbol_rate
        return bursts.replace(start=start, carrier_hz=carrier_hz), share

    def measure(self, bursts: Bursts, frames: Demodulated) -> Measurements:
        """The sender's flaws by name, with ``shift_hz``: its carrier less the column's.

        By default they are those of the linear fit, which takes any modulation.
        """
        samples, per_symbol, origin = frames.baseband
        received, ideal = [], []
        for row, symbols in enumerate(frames.symbols):
            first, count = int(origin[row]) + 1, int((frames.counts[row] - 1) * per_symbol)
            received.append(own := samples[row, first : first + max(count, 0)])
            instant, sent = (first - origin[row]) / per_symbol, symbols[: frames.counts[row]]
            ideal.append(self.modulate(sent, first=instant, step=1 / per_symbol, count=len(own)))
        rate = per_symbol * self.symbol_rate
        fit = fit_remade(
            received, ideal, carrier_hz=bursts.carrier_hz, rate=rate, band_hz=self.bandwidth_hz
        )
        return fit.measurements

    def frame_types(self, frames: Demodulated) -> Array | str:
        """What each frame is for, where the format has such types."""
        return ""

    def baseband(self, bursts: Bursts, first: int, last: int) -> Baseband:
        """Symbols ``first`` to ``last`` of bursts of one rate.

        A slow capture keeps its own samples, since what it has aliased cannot be interpolated.
        """
        rate = min(bursts.sample_rate[0], self.working_rate)
        per_symbol, whole = rate / self.symbol_rate, np.rint(bursts.start)
        window = Window(round(first * per_symbol), round((last - first) * per_symbol))
        samples = align(bursts.replace(start=whole), rate=rate, window=window)
        scale = rate / bursts.sample_rate
        # The filter rings on past the ends of a row.
        ends = np.array([-whole, bursts.size * bursts.decimation - whole]) * scale - window.start
        begins, ends = np.ceil(ends - 0.5).clip(0, window.length).astype(int)
        for row in np.flatnonzero((begins > 0) | (ends < window.length)).tolist():
            samples[row, : begins[row]] = samples[row, ends[row] :] = 0
        return Baseband(samples, per_symbol, (bursts.start - whole) * scale - window.start)

    def sync_fit(self, baseband: Baseband) -> tuple[Array, Array]:
        """Each sync word's complex gain, and the power that this leaves unexplained."""
        samples, per_symbol, origin = baseband
        firsts, count = np.ceil(origin).astype(int), int((len(self.sync_word) - 1) * per_symbol)
        ideal = np.array([
            self.modulate(self.sync_word, first=early, step=1 / per_symbol, count=count)
            for early in ((firsts - origin) / per_symbol).tolist()
        ])  # fmt: skip
        heard = np.take_along_axis(samples, firsts[:, None] + np.arange(count), 1)
        gain = np.vecdot(ideal, heard) / power_of(ideal).sum(1)
        return gain, power_of(heard - gain[:, None] * ideal).mean(1)


AnyFormat: TypeAlias = FrameFormat[Any]
