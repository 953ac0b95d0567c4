"""802.11 frames, OFDM and 802.11b alike, on channels of 20, 10 and 5 MHz."""

from typing import ClassVar

from rfprint.bursts import Bursts, FrontEnd
from rfprint.io import Capture, require_rate
from rfprint.signals import wifi
from rfprint.signals.base import Family
from rfprint.signals.wifi.channels import at_full_clock, holds_channel, remarks, widest
from rfprint.signals.wifi.dsss import is_dsss
from rfprint.signals.wifi.duplicates import duplicate_readings
from rfprint.signals.wifi.estimator import WifiEstimator
from rfprint.signals.wifi.modulator import WifiFrame
from rfprint.signals.wifi.preamble import RATE
from rfprint.signals.wifi.rates import likelier_rate
from rfprint.signals.wifi.reading import checked_frames
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

_SEARCHED_SAMPLES = 2**27  # for preambles, in each capture
_RADIOTAP = bytes.fromhex(
    "0000 0900 02000000 10"
)  # one field, the flags: a checksum ends the frame


class Wifi(Family):
    waveforms: ClassVar = {"wifi": WifiFrame}
    addressed = equalizes = measures_past_rows = True
    raster_hz = 1e6
    link_type = 127  # 802.11 behind a radiotap header
    searches_in_parallel = True
    block_samples = 2**20  # the detector has a high fixed cost for each push

    calibrate = staticmethod(wifi.calibrate)
    detector = staticmethod(wifi.detector)
    synchronize = staticmethod(wifi.synchronize)
    working_rate = staticmethod(wifi.working_rate)
    default_window = staticmethod(wifi.default_window)
    condition = staticmethod(wifi.condition)
    equalized = staticmethod(wifi.equalized)
    likelier_rate = staticmethod(likelier_rate)
    other_readings = staticmethod(duplicate_readings)
    remarks = staticmethod(remarks)
    noise_response = staticmethod(wifi.noise_response)

    def recognizes(self, source: Capture | Bursts) -> bool:
        if isinstance(source, Bursts):
            return wifi.rows_hold_preambles(source)
        rate = require_rate(source)
        blocks = source.blocks(self.block_samples, count=_SEARCHED_SAMPLES)
        return holds_channel(rate) and wifi.detector(rate).sees_preamble(blocks)

    def packets(self, burst: Bursts) -> list[bytes]:
        return [_RADIOTAP + frame for frame in checked_frames(at_full_clock(burst))]

    def comparable(self, bursts: Bursts, mode: str) -> Array:
        return ~is_dsss(bursts)

    def example(self, sample_rate: float, front_end: FrontEnd) -> Array:
        return wifi.ideal_preamble(sample_rate * RATE / float(widest(sample_rate)))

    def estimator(self, window: tuple[int, int] | None = None) -> WifiEstimator:
        if window is not None:
            raise RfprintError("on Wi-Fi the physical method remakes each frame; drop --window")
        return WifiEstimator()
