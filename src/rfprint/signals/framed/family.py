"""A whole family, from its frames' formats and its features."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

import numpy as np

from rfprint.bursts import Bursts, FrontEnd, Window
from rfprint.dsp import align, band_response, normalize_energy
from rfprint.dsp.phasors import phasor
from rfprint.hardware.estimates import Feature
from rfprint.io import Capture, require_rate
from rfprint.signals.base import Family
from rfprint.signals.framed.detection import ROUND, FrameDetector
from rfprint.signals.framed.estimator import FrameEstimator
from rfprint.signals.framed.format import AnyFormat
from rfprint.signals.framed.rows import format_indices, in_batches, synchronized
from rfprint.signals.framed.search import DifferentialSearch, Search
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.units import format_si

_SEARCHED_ROWS, _LOOK = 32, 2**17
_SEARCHED_UNTUNED_S = 2.0

_differential_search = lru_cache(maxsize=8)(DifferentialSearch)


class FramedFamily(Family):
    """A subclass states the first four, and whatever else it knows better."""

    title: ClassVar[str]  # as in a sentence
    formats: ClassVar[Sequence[AnyFormat]]
    features: ClassVar[Sequence[Feature]]  # `carrier_hz`, and any that the formats measure
    band_hz: ClassVar[tuple[float, float]]  # a capture tuned elsewhere is not searched for it
    searched_s = _SEARCHED_UNTUNED_S  # of a capture that is tuned there, to recognise it,
    searched_samples = 2**26  # and so many samples at most
    highest_rate = 1e9
    searches_in_parallel = True
    block_samples = ROUND

    def search(self, sample_rate: float, longest: float = np.inf) -> Search:
        """What gives candidates, in a stream or in rows of ``longest`` samples at most.

        The default suits one format that keys phase or frequency.
        """
        return _differential_search(self.formats[0], sample_rate)

    def recognizes(self, source: Capture | Bursts) -> bool:
        if isinstance(source, Capture):
            rate, tuned_hz = require_rate(source), source.center_frequency or np.nan
            seconds = self.searched_s if tuned_hz > 0 else _SEARCHED_UNTUNED_S
            blocks = source.blocks(_LOOK, count=min(round(seconds * rate), self.searched_samples))
        elif len(source):
            rate, tuned_hz = source.sample_rate[0], source.center_frequency[0]
            rows = source[:: 1 + len(source) // _SEARCHED_ROWS].rows()
            # Silence after each row keeps a frame that is cut from running on into the next.
            blocks = (np.pad(row[:_LOOK], (0, min(len(row), _LOOK))) for row in rows)
        else:
            return False
        lowest_hz, highest_hz = np.add(self.band_hz, [-rate / 2, rate / 2])
        if not self._takes(rate) or (tuned_hz > 0 and not lowest_hz <= tuned_hz <= highest_hz):
            return False
        detector, senders = self.detector(rate, FrontEnd(self.name)), []
        for block in blocks:
            senders += detector.push(block).sender.tolist()
            if self.shown_by(senders):
                return True
        return self.shown_by([*senders, *detector.flush().sender])

    def shown_by(self, senders: Sequence[str]) -> bool:
        """Whether frames with these senders prove the signal: an address does, if it has any."""
        return any(senders) if self.addressed else len(senders) > 0

    def calibrate(self, captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
        """The standard fixes everything, so the captures are not read."""
        return front_end

    def detector(self, sample_rate: float, front_end: FrontEnd) -> FrameDetector:
        return FrameDetector(self.formats, self._search(sample_rate), sample_rate, front_end)

    def synchronize(self, bursts: Bursts) -> Bursts:
        def work(rows: Bursts) -> Bursts:
            search = self._search(rows.sample_rate[0], (rows.size * rows.decimation).max())
            return synchronized(self.formats, search, rows)

        return in_batches(work, bursts, np.zeros(len(bursts)))

    def example(self, sample_rate: float, front_end: FrontEnd) -> Array:
        form = self.formats[0]
        step = form.symbol_rate / sample_rate
        count = round((len(form.example) + 2) / step)
        sent = form.modulate(form.example, first=-1.0, step=step, count=count)
        return np.pad(sent, (round(form.before / step), round(form.after / step)))

    def estimator(self, window: tuple[int, int] | None = None) -> FrameEstimator:
        if window is not None:
            raise RfprintError(f"on {self.title} the physical method fits it all; drop --window")
        return self._estimator()

    def comparable(self, bursts: Bursts, mode: str) -> Array:
        return np.asarray((bursts.mode == mode) | (len(self.formats) == 1))

    def working_rate(self, bursts: Bursts) -> float:
        return self._usual_format(bursts).working_rate

    def default_window(self, bursts: Bursts, *, rate: float) -> tuple[Window, str]:
        form = self._usual_format(bursts)
        # The next symbol already shapes the last known one.
        symbols = form.idle - form.before + 4, len(form.sync_word) - 1
        start, end = (round(at * rate / form.symbol_rate) for at in symbols)
        return Window(start, end - start), "the turn-on and the sync word"

    def condition(self, bursts: Bursts, *, rate: float, window: Window) -> Array:
        """Each waveform is also turned to the phase of the ideal sync word."""
        form = self._usual_format(bursts)
        step = form.symbol_rate / rate
        known = Window(0, round(len(form.sync_word) / step))
        ideal = form.modulate(form.sync_word, first=0.0, step=step, count=known.length)
        phase = np.angle(align(bursts, rate=rate, window=known) @ ideal.conj())
        waveforms: Array = normalize_energy(align(bursts, rate=rate, window=window))
        return waveforms * phasor(-phase)[:, None]

    def noise_response(self, bursts: Bursts, *, rate: float, length: int) -> Array:
        width = self._usual_format(bursts).bandwidth_hz / rate
        return band_response(length, center=0.0, width=width)

    def _estimator(self) -> FrameEstimator:
        return FrameEstimator(self.formats, self.features)

    def _usual_format(self, bursts: Bursts) -> AnyFormat:
        counts = np.bincount(format_indices(self.formats, bursts), minlength=1)
        return self.formats[int(counts.argmax())]

    def _takes(self, sample_rate: float) -> bool:
        return self._lowest_rate <= sample_rate <= self.highest_rate

    @property
    def _lowest_rate(self) -> float:
        return min(form.symbol_rate for form in self.formats)

    def _search(self, sample_rate: float, longest: float = np.inf) -> Search:
        if not self._takes(sample_rate):
            raise RfprintError(
                f"{self.title} takes {format_si(self._lowest_rate, 'S/s')} to "
                f"{format_si(self.highest_rate, 'S/s')}, not "
                f"{format_si(sample_rate, 'S/s')}; check --rate and --signal"
            )
        return self.search(sample_rate, longest)
