"""Bluetooth LE advertisements, each of which opens with the same 40 bits."""

from typing import ClassVar, cast

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.phasors import phasor
from rfprint.signals.ble import gfsk, packets
from rfprint.signals.ble.demodulation import Packets, demodulate
from rfprint.signals.ble.estimator import (
    BAND_HZ,
    FEATURES,
    MOST_OFFSET_HZ,
    RASTER_HZ,
    BleEstimator,
    measure_packets,
)
from rfprint.signals.ble.modulator import Advertisement
from rfprint.signals.framed.family import FramedFamily
from rfprint.signals.framed.format import FrameFormat
from rfprint.signals.framed.reading import demodulated
from rfprint.support.arrays import Array


class Advertising(FrameFormat[Packets]):
    """Legacy advertising packets on the LE 1M PHY."""

    symbol_rate = bandwidth_hz = packets.SYMBOL_RATE
    working_rate = 2 * packets.SYMBOL_RATE  # passes all of one channel, and nothing of the next
    sync_word = packets.SYNC  # the preamble and the access address
    example = packets.packet("00:00:00:00:00:00", b"", channel=37)
    longest = packets.MAX_SYMBOLS
    before, idle, after = 56, 20, 24  # real radios are on for up to 30 before the preamble

    demodulate = staticmethod(demodulate)
    measure = staticmethod(measure_packets)

    def modulate(self, symbols: Array, *, first: float, step: float, count: int) -> Array:
        return phasor(gfsk.phase_rad(symbols, first=first, step=step, count=count))

    def frame_types(self, frames: Packets) -> Array:
        return packets.pdu_types(frames.symbols, frames.channels)


class Ble(FramedFamily):
    title = "Bluetooth LE"
    formats = (Advertising(),)
    features = FEATURES
    band_hz = BAND_HZ
    searched_s = 10.25  # the longest advertising interval
    waveforms: ClassVar = {"ble": Advertisement}
    addressed = True
    raster_hz = RASTER_HZ
    link_type = 251  # the link layer, from the access address on

    rotates = staticmethod(packets.is_private)

    def carrier_offsets(self, carrier_hz: Array, tuned_hz: Array, enrolled_hz: float) -> Array:
        """The estimator's carriers count from their own channel already, and stay as they are."""
        moved = super().carrier_offsets(carrier_hz, tuned_hz, enrolled_hz)
        return np.where(np.abs(carrier_hz) < MOST_OFFSET_HZ, carrier_hz, moved)

    def packets(self, burst: Bursts) -> list[bytes]:
        read = cast(Packets, demodulated(self.formats[0], burst))
        bits, channel = read.symbols[0, : read.counts[0]], read.channels[0]
        return [packets.octets_of(bits, channel)] if channel >= 0 else []

    def _estimator(self) -> BleEstimator:
        return BleEstimator(self.formats, self.features)
