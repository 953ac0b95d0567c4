"""What every signal family offers, with defaults that need no knowledge of the modulation."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from rfprint.bursts import Bursts, FrontEnd, Window
from rfprint.dsp.phasors import rotation
from rfprint.signals import Detector, generic
from rfprint.support.errors import RfprintError

if TYPE_CHECKING:
    from rfprint.hardware.estimates import Estimator, OtherReading
    from rfprint.io import Capture
    from rfprint.signals.modulator import Waveform
    from rfprint.support.arrays import Array


class Family:
    """One kind of signal. A subclass states only what it knows better than these defaults."""

    waveforms: ClassVar[Mapping[str, type[Waveform]]] = {}  # by the name that `simulate` takes
    addressed = False  # packets bear addresses, so a stranger is only a neighbour
    repeats = False  # a packet is sent several times over, which is one transmission
    has_gaps = False  # the carrier may go off within a burst
    equalizes = False  # `equalized` works
    measures_past_rows = False  # its rows hold only the start of what is `measured`
    raster_hz: float | None = None  # channels lie on its multiples, and one crystal serves all
    searches_in_parallel = False  # its detector is mostly compiled, so a thread of its own pays
    link_type: int | None = None  # pcap's, where it gives `packets`
    block_samples = 2**18  # how many the detector likes at once

    def __init__(self, name: str) -> None:
        self.name = name

    def recognizes(self, source: Capture | Bursts) -> bool:
        """Whether a bounded look at a capture, or at a table's rows, shows this signal."""
        return False

    def rotates(self, sender: str) -> bool:
        """Whether this is an address that its radio replaces in the ordinary course of things."""
        return False

    def likelier_rate(self, samples: Array, stated: float | None) -> float | None:
        """A sample rate at which these samples hold this signal clearly better than as stated."""
        return None

    def calibrate(self, captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
        """Fill the settings that ``front_end`` leaves open, from a bounded look at captures."""
        return generic.calibrate(captures, front_end)

    def detector(self, sample_rate: float, front_end: FrontEnd) -> Detector:
        """A fresh detector with calibrated settings. It also reads each sender, where it can."""
        return generic.detector(sample_rate, front_end)

    def preview(self, capture: Capture) -> dict[str, None]:
        """The addresses that a file proves anywhere, if its earlier frames may rest on them."""
        return {}

    def synchronize(self, bursts: Bursts) -> Bursts:
        """Estimate start and carrier from the rows alone, and fill unknown signal columns.

        It serves a table's rows and bursts with added noise, and keeps every burst.
        """
        return generic.synchronize(bursts)

    def remarks(self, bursts: Bursts) -> list[str]:
        """Sentences on what the detector met in finding these, and a user may not expect."""
        return []

    def example(self, sample_rate: float, front_end: FrontEnd) -> Array:
        """Any burst that the detector finds, on which a watch compiles its loops."""
        longest_s = max(front_end.min_length_s or 0, front_end.segment_s or 0)
        count = min(2048 + math.ceil(4 * longest_s * sample_rate), 2**20)
        return rotation(0.016 * np.arange(count))

    def estimator(self, window: tuple[int, int] | None = None) -> Estimator:
        """What measures the hardware. ``window`` is a span whose content is stated to be fixed."""
        from rfprint.signals.generic.estimator import ProtocolEstimator

        return ProtocolEstimator(window)

    def other_readings(self, names: Sequence[str]) -> Sequence[OtherReading]:
        """What to try on features of these names before a claim is refused."""
        return ()

    def channels_hz(self, true_hz: Array) -> Array:
        """The nominal frequency nearest to each, or NaN where the signal has none."""
        raster_hz = self.raster_hz or math.nan
        return np.asarray(np.round(true_hz / raster_hz) * raster_hz)

    def carrier_offsets(self, carrier_hz: Array, tuned_hz: Array, enrolled_hz: float) -> Array:
        """Carriers from each capture's centre, as a capture at ``enrolled_hz`` would show them."""
        true_hz: Array = np.nan_to_num(tuned_hz, nan=enrolled_hz) + carrier_hz
        if self.raster_hz is None:
            return true_hz - enrolled_hz
        channel_hz = self.channels_hz(true_hz)
        scale = np.where(channel_hz > 0, enrolled_hz / np.maximum(channel_hz, 1), 1)
        scaled: Array = (true_hz - channel_hz) * scale
        return scaled

    def bits(self, bursts: Bursts) -> Array | None:
        """What each burst says, as a vector, where a method could learn an id from that."""
        return None

    def packets(self, burst: Bursts) -> list[bytes]:
        """The frames in one burst's row whose checksums hold, laid out for ``link_type``."""
        return []

    def comparable(self, bursts: Bursts, mode: str) -> Array:
        """Which bursts open with the one waveform that a method learned on bursts of ``mode``."""
        return np.ones(len(bursts), bool)

    def working_rate(self, bursts: Bursts) -> float:
        """The rate at which waveforms of these training bursts are compared."""
        return generic.working_rate(bursts)

    def default_window(self, bursts: Bursts, *, rate: float) -> tuple[Window, str]:
        """The samples that do not depend on the payload, and words that say which they are."""
        return generic.default_window(bursts, rate=rate)

    def condition(self, bursts: Bursts, *, rate: float, window: Window) -> Array:
        """Aligned, normalised waveforms with no carrier: complex64 (bursts, window.length)."""
        return generic.condition(bursts, rate=rate, window=window)

    def equalized(self, bursts: Bursts, *, window: Window) -> Array:
        """As :meth:`condition`, with each burst's channel divided out."""
        raise RfprintError(f"{self.name} bursts have no known preamble to equalise by")

    def noise_response(self, bursts: Bursts, *, rate: float, length: int) -> Array:
        """The gain at each FFT bin that makes white noise like that in conditioned waveforms."""
        return generic.noise_response(bursts, rate=rate, length=length)
