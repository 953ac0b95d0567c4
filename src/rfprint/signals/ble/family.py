"""Bluetooth LE advertisements, each of which opens with the same 40 bits."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rfprint.bursts import Bursts, FrontEnd, Window
from rfprint.dsp import align, band_response, normalize_energy
from rfprint.dsp.phasors import phasor
from rfprint.io import Capture, require_rate
from rfprint.signals.base import Family
from rfprint.signals.ble import detection, gfsk, packets
from rfprint.signals.ble.demodulation import AFTER, BEFORE, WORKING_RATE
from rfprint.signals.ble.estimator import MOST_OFFSET_HZ, RASTER_HZ, BleEstimator, in_band
from rfprint.signals.ble.packets import FRAMING_SYMBOLS, SYMBOL_RATE, SYNC, SYNC_SYMBOLS
from rfprint.signals.ble.sending import Advertisement
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

# A capture in the band is searched for the longest advertising interval; one that does not say
# where it was tuned, for the usual ones.
_SEARCHED_S, _SEARCHED_UNTUNED_S, _SEARCHED_SAMPLES = 10.25, 2.0, 2**26
_SEARCHED_ROWS, _LOOK = 32, 2**17
_TURN_ON = 32  # symbols before the preamble that belong to the fixed part


class Ble(Family):
    waveforms: ClassVar = {"ble": Advertisement}
    addressed = True
    raster_hz = RASTER_HZ
    searches_in_parallel = True
    block_samples = 2**19

    synchronize = staticmethod(detection.synchronize)
    rotates = staticmethod(packets.is_private)

    def recognizes(self, source: Capture | Bursts) -> bool:
        """It takes a CRC that holds, so no other signal is claimed."""
        if isinstance(source, Capture):
            rate, tuned_hz = require_rate(source), source.center_frequency or np.nan
            seconds = _SEARCHED_S if tuned_hz > 0 else _SEARCHED_UNTUNED_S
            blocks = source.blocks(_LOOK, count=min(round(seconds * rate), _SEARCHED_SAMPLES))
        elif len(source):
            rate, tuned_hz = source.sample_rate[0], source.center_frequency[0]
            some = source[:: 1 + len(source) // _SEARCHED_ROWS]
            blocks = (row[:_LOOK] for row in some[some.size > FRAMING_SYMBOLS].rows())
        else:
            return False
        if not detection.LOWEST_RATE <= rate <= detection.HIGHEST_RATE:
            return False
        if tuned_hz > 0 and not in_band(tuned_hz, rate / 2):
            return False
        detector = self.detector(rate, FrontEnd(self.name))
        return any(any(detector.push(each).sender) for each in blocks) or any(
            detector.flush().sender
        )

    def calibrate(self, captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
        """The standard fixes everything, so the captures are not read."""
        return front_end

    def detector(self, sample_rate: float, front_end: FrontEnd) -> detection.PacketDetector:
        return detection.PacketDetector(sample_rate, front_end)

    def example(self, sample_rate: float, front_end: FrontEnd) -> Array:
        bits, step = packets.packet("00:00:00:00:00:00", b"", channel=37), SYMBOL_RATE / sample_rate
        count = round((len(bits) + 2) / step)
        sent = phasor(gfsk.phase_rad(bits, first=-1.0, step=step, count=count))
        return np.pad(sent, (round(BEFORE / step), round(AFTER / step)))

    def estimator(self, window: tuple[int, int] | None = None) -> BleEstimator:
        if window is not None:
            raise RfprintError("on Bluetooth LE the physical method fits it all; drop --window")
        return BleEstimator()

    def carrier_offsets(self, carrier_hz: Array, tuned_hz: Array, enrolled_hz: float) -> Array:
        """The estimator's carriers count from their own channel already, and stay as they are."""
        moved = super().carrier_offsets(carrier_hz, tuned_hz, enrolled_hz)
        return np.where(np.abs(carrier_hz) < 1.5 * MOST_OFFSET_HZ, carrier_hz, moved)

    def working_rate(self, bursts: Bursts) -> float:
        return WORKING_RATE

    def default_window(self, bursts: Bursts, *, rate: float) -> tuple[Window, str]:
        # The header's first bit already shapes the last known one.
        start, end = (round(at * rate / SYMBOL_RATE) for at in (-_TURN_ON, SYNC_SYMBOLS - 1))
        return Window(start, end - start), "the turn-on, preamble and access address"

    def condition(self, bursts: Bursts, *, rate: float, window: Window) -> Array:
        """Each waveform is also turned to the phase of the ideal known bits."""
        known = Window(0, round(SYNC_SYMBOLS * rate / SYMBOL_RATE))
        ideal = gfsk.phase_rad(SYNC, first=0.0, step=SYMBOL_RATE / rate, count=known.length)
        phase = np.angle(align(bursts, rate=rate, window=known) @ phasor(-ideal))
        waveforms: Array = normalize_energy(align(bursts, rate=rate, window=window))
        return waveforms * phasor(-phase)[:, None]

    def noise_response(self, bursts: Bursts, *, rate: float, length: int) -> Array:
        return band_response(length, center=0.0, width=SYMBOL_RATE / rate)
