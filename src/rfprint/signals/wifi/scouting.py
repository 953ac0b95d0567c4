"""Finding the channel behind a rise in power that no channel known so far explains."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.fft

from rfprint.bursts import Window
from rfprint.signals.wifi.channels import (
    NEAR_CENTER_HZ,
    WIDTHS_HZ,
    Channel,
    has_room,
    holds_channel,
)
from rfprint.signals.wifi.coding import FFT_SIZE
from rfprint.signals.wifi.preamble import RATE, SHORT_PERIOD
from rfprint.signals.wifi.search import short_repetition
from rfprint.signals.wifi.stream import FOUND, Stream

_OCCUPIED = 53 / 64  # of a channel's width
_SPECTRUM_S = 48e-6
_LEAST_EXCESS_DB = 3.0  # of a band over the quietest tenth of the spectrum
_SHORT_FIELD = Window(2 * SHORT_PERIOD, 7 * SHORT_PERIOD)
_LEAST_REPETITION = 0.4
_STEPS = (0, -1, 1, -2, 2)  # tried around a band's middle, which echoes move by a megahertz or two
# A close look takes milliseconds, so other signals may have only so many, and then one in so long.
_MOST_LOOKS, _LOOK_EVERY_S = 32.0, 0.05
_HASTY_LOOKS = 8.0


class Scout:
    def __init__(self, stream: Stream, *, hasty: bool = False) -> None:
        """A ``hasty`` one starts with few looks, and seeks only channels of the full width."""
        self._stream = stream
        self._widths = [RATE] if hasty else [w for w in WIDTHS_HZ if holds_channel(stream.rate, w)]
        self._looks, self._last_position = _HASTY_LOOKS if hasty else _MOST_LOOKS, 0

    def channels(self, rise: int, heard: Sequence[Channel]) -> list[Channel]:
        """The channels on which a frame begins at ``rise``, but for those ``heard`` already."""
        rate = self._stream.rate
        # One capture has one width; and only a wide one has room for a second channel.
        widths = [heard[0].width_hz] if heard else self._widths
        if heard and not has_room(rate, widths[0]):
            return []
        earned = (rise - self._last_position) / (rate * _LOOK_EVERY_S)
        self._looks, self._last_position = min(self._looks + earned, _MOST_LOOKS), rise
        if self._looks < 1:
            return []
        bands = [
            band
            for band in self._bands(rise, widths)
            if all(abs(band.offset_hz - each.offset_hz) > band.width_hz / 8 for each in heard)
        ]
        self._looks -= bool(bands)
        return [channel for band in bands if (channel := self._examine(rise, band))]

    def _bands(self, rise: int, widths: Sequence[float]) -> Iterator[Channel]:
        """For each width, where the spectrum is highest, and then next highest beside that."""
        rate = self._stream.rate
        size = round(FFT_SIZE * rate / RATE) if rate > RATE else FFT_SIZE
        samples = self._stream.take(rise, rise + size * round(_SPECTRUM_S * rate / size))
        spectra = scipy.fft.fft(samples.reshape(-1, size) * np.hanning(size))
        level_db = 10 * np.log10(np.mean(np.abs(spectra) ** 2, axis=0) + 1e-300)
        level_db -= np.quantile(level_db, 0.1)
        hertz = np.fft.fftfreq(size, 1 / rate)
        apart_hz = np.abs((hertz[:, None] - hertz + rate / 2) % rate - rate / 2)
        for width_hz in widths:
            within = apart_hz < _OCCUPIED * width_hz / 2
            excess_db = within @ level_db / within.sum(1)
            for _ in range(min(int(rate / width_hz + 0.2), 4)):
                if not excess_db[best := int(excess_db.argmax())] > _LEAST_EXCESS_DB:
                    break
                yield Channel(float(hertz[best]), width_hz)
                excess_db[apart_hz[best] < _OCCUPIED * width_hz] = 0

    def _examine(self, rise: int, band: Channel) -> Channel | None:
        stream, (middle_hz, width_hz), at = self._stream, band, np.array([rise])
        field = stream.tuned(at, _SHORT_FIELD, carrier_hz=middle_hz, width_hz=width_hz)[0]
        repetition = short_repetition(field)
        tries = [stream.dsss_preambles(at, middle_hz) if width_hz == RATE else np.empty(0, FOUND)]
        if abs(repetition) > _LEAST_REPETITION:
            # The short field's phase gives the carrier, but for a multiple of its lines' spacing.
            steps = np.angle(repetition) / (2 * np.pi) + np.array(_STEPS)
            for offset_hz in middle_hz + steps * width_hz / SHORT_PERIOD:
                tries.append(stream.ofdm_preambles(at, np.zeros(1), Channel(offset_hz, width_hz)))
        found = np.concatenate(tries)
        if not found["sure"].any():
            return None
        found = found[found["sure"]]
        carrier_hz, raster_hz = found["carrier_hz"][found["snr_db"].argmax()], NEAR_CENTER_HZ / 8
        return Channel(float(np.round(carrier_hz / raster_hz) * raster_hz), width_hz)
