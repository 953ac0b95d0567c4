"""Mode S and ADS-B: pulse-position frames from aircraft, whose parity proves an address."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.hardware.estimates import measurement
from rfprint.io import Capture, require_rate
from rfprint.signals.framed.detection import FrameDetector
from rfprint.signals.framed.family import FramedFamily
from rfprint.signals.framed.format import FrameFormat, Frames
from rfprint.signals.modes import demodulation, frames
from rfprint.signals.modes.demodulation import Replies
from rfprint.signals.modes.estimator import FEATURES, ModeSEstimator, measure_replies
from rfprint.signals.modes.modulator import Reply
from rfprint.signals.modes.search import EnvelopeSearch
from rfprint.support.arrays import Array

_MOST_AIRCRAFT = 4096  # that are remembered. A garbled parity then names one in 4,000 times
_TELLING_FRAMES = 8  # with no address, which show the signal as one address does


class Downlink(FrameFormat[Replies]):
    symbol_rate = bandwidth_hz = frames.CHIP_RATE
    working_rate = 6 * frames.CHIP_RATE  # resolves the standard's rise time
    sync_word = frames.PREAMBLE
    example = frames.chips(frames.frame("000001", bytes(11)))
    longest = len(example)
    before, idle, after = 24, 20, 8

    lock = demodulation.lock
    demodulate = staticmethod(demodulation.demodulate)
    measure = staticmethod(measure_replies)

    def modulate(self, symbols: Array, *, first: float, step: float, count: int) -> Array:
        times = first + step * np.arange(count)
        return demodulation.keyed(symbols, times, min(step, 1)).astype(np.complex64)


class ReplyDetector(FrameDetector):
    """Any bits give an overlaid address, so it counts only if a frame has proved it."""

    def accepted(self, bursts: Bursts, found: Frames) -> Array:
        assert isinstance(found, Replies)
        for row, overlaid in enumerate(frames.names(found.overlay)):
            if proved := found.senders[row]:
                self.proved[proved] = self.proved.pop(proved, None)
                if len(self.proved) > _MOST_AIRCRAFT:
                    del self.proved[next(iter(self.proved))]
            elif overlaid in self.proved:
                found.senders[row], found.found[row] = overlaid, True
        return found.found


class _Preview(ReplyDetector):
    def accepted(self, bursts: Bursts, found: Frames) -> Array:
        return np.zeros_like(super().accepted(bursts, found))


class ModeS(FramedFamily):
    title = "Mode S"
    formats = (Downlink(),)
    features = FEATURES
    band_hz = frames.CARRIER_HZ, frames.CARRIER_HZ
    searched_s = 15.0  # a radar's slowest turn
    waveforms: ClassVar = {"modes": Reply}
    addressed = True

    def channels_hz(self, true_hz: Array) -> Array:
        return np.where(true_hz > frames.CARRIER_HZ / 2, frames.CARRIER_HZ, np.nan)

    def search(self, sample_rate: float, longest: float = np.inf) -> EnvelopeSearch:
        return EnvelopeSearch(sample_rate)

    def shown_by(self, senders: Sequence[str]) -> bool:
        return any(senders) or len(senders) >= _TELLING_FRAMES

    def detector(self, sample_rate: float, front_end: FrontEnd) -> ReplyDetector:
        return ReplyDetector(self.formats, self._search(sample_rate), sample_rate, front_end)

    def preview(self, capture: Capture) -> dict[str, None]:
        rate = require_rate(capture)
        detector = _Preview(self.formats, self._search(rate), rate, FrontEnd(self.name))
        for block in capture.blocks(self.block_samples):
            detector.push(block)
        detector.flush()
        return detector.proved

    def synchronize(self, bursts: Bursts) -> Bursts:
        bursts = super().synchronize(bursts)
        overlaid = frames.names(np.nan_to_num(measurement(bursts, "overlay")[0]).astype(int))
        known = (bursts.sender == "") & np.isin(overlaid.astype(str), bursts.sender.astype(str))
        return bursts.replace(sender=np.where(known, overlaid, bursts.sender))

    def _estimator(self) -> ModeSEstimator:
        return ModeSEstimator(self.formats, self.features)
