"""The samples that a detector holds, and the fits that say whether a frame begins at a place."""

import numpy as np

from rfprint.bursts import Window
from rfprint.dsp import align
from rfprint.signals.framed.stream import SampleStream
from rfprint.signals.wifi import despreading, dsss
from rfprint.signals.wifi.channels import Channel
from rfprint.signals.wifi.fit import REACH, SEGMENT, fit_preambles
from rfprint.signals.wifi.headers import HEADER
from rfprint.signals.wifi.preamble import LENGTH, LONG_FIELD_START, RATE
from rfprint.signals.wifi.search import short_repetition
from rfprint.support.arrays import Array

FILTER_REACH = 17  # samples at RATE that resampling needs on each side
_CUT_SLACK = 8  # a preamble that loses more than these to the stream's ends is dropped
# A frame of an unexpected kind is one guess among many, so it must match better than `plausible`.
_SURE_PEAK = 30.0

FOUND = np.dtype(
    [
        ("position", np.int64),
        ("fraction", np.float64),
        ("offset_hz", np.float64),  # of its channel
        ("width_hz", np.float64),
        ("carrier_hz", np.float64),  # as captured, I and Q exchanged or not
        ("swapped", np.bool_),
        ("sure", np.bool_),
        ("snr_db", np.float64),
        ("noise_power", np.float64),
        ("header", HEADER),  # it has no `end` until it is read
    ]
)


class Stream(SampleStream):
    def tuned(
        self, positions: Array, window: Window, *, carrier_hz: Array | float, width_hz: float
    ) -> Array:
        """A window at each fractional position, mixed down and at one sample a hertz of width."""
        step, whole = self.rate / width_hz, np.round(positions).astype(np.int64)
        if step == 1 and not np.any(carrier_hz) and (whole == positions).all():
            rows = [self.take(at + window.start, at + sum(window)) for at in whole.tolist()]
            return np.concatenate(rows).reshape(-1, window.length)
        before, after = (round((FILTER_REACH + n) * step) for n in (-window.start, sum(window)))
        cut = self.cut(whole, before=max(before, 0), after=after, carrier_hz=carrier_hz)
        return align(cut.replace(start=cut.start + positions - whole), rate=width_hz, window=window)

    def ofdm_preambles(self, guesses: Array, carrier_hz: Array, channel: Channel) -> Array:
        """FOUND where a guess proves right. ``carrier_hz`` is from the channel's centre."""
        offset_hz, width_hz = channel
        step = self.rate / width_hz
        window = Window(-REACH, SEGMENT)
        segments = self.tuned(guesses, window, carrier_hz=offset_hz, width_hz=width_hz)
        found, kept = np.zeros(len(guesses), FOUND), np.zeros(len(guesses), bool)
        found["offset_hz"], found["width_hz"] = channel
        left = np.arange(len(guesses))
        for sign in 1, -1:
            if sign < 0:  # what failed may have I and Q exchanged
                fields = segments[~kept, REACH : REACH + LONG_FIELD_START]
                left = left[~kept][short_repetition(fields - fields.mean(1, keepdims=True)) != 0]
            if not len(left):
                break
            fit = fit_preambles(
                segments if sign > 0 else segments[left].conj(),
                carrier_hz=sign * carrier_hz[left] * RATE / width_hz,
                first=np.ceil(REACH - guesses[left] / step),
                last=REACH + (self.end - guesses[left]) / step,
            )
            shift = fit.start * step
            found["position"][left] = guesses[left] + np.round(shift)
            found["fraction"][left] = shift - np.round(shift)
            found["carrier_hz"][left] = offset_hz + sign * fit.carrier_hz * width_hz / RATE
            found["snr_db"][left], found["noise_power"][left] = fit.snr_db, fit.noise_power
            found["swapped"][left], found["sure"][left] = sign < 0, fit.peak > _SURE_PEAK
            kept[left] = fit.plausible & (found["sure"][left] | (sign > 0))
        position, slack = found["position"], round(_CUT_SLACK * step)
        whole = (position >= -slack) & (position + round(LENGTH * step) <= self.end + slack)
        return np.asarray(found[kept & whole])

    def dsss_preambles(self, rises: Array, offset_hz: float, *, retune: bool = True) -> Array:
        """FOUND where an 802.11b preamble and a good header follow a rise in power."""
        step, window = self.rate / RATE, despreading.LOCK
        segments = self.tuned(rises, window, carrier_hz=offset_hz, width_hz=RATE)
        power, found = despreading.code_power(segments), np.zeros(len(rises), FOUND)
        for at in np.flatnonzero(despreading.may_be_spread(segments, power)):
            lock = despreading.lock(segments[at], power[at])
            if lock.away_hz:
                if retune:
                    again = self.dsss_preambles(rises[[at]], offset_hz + lock.away_hz, retune=False)
                    found[at : at + len(again)] = again
                continue
            symbol = rises[at] + (window.start + lock.start) * step
            for carrier_hz in offset_hz + lock.carriers_hz:
                rest = Window(0, despreading.HEADER_END - window.start)
                samples = self.tuned(np.array([symbol]), rest, carrier_hz=carrier_hz, width_hz=RATE)
                if read := despreading.read_header(samples[0] - samples.mean()):
                    earlier, header, swapped = read
                    start = symbol - earlier * dsss.SYMBOL * step
                    found[at] = (
                        round(start), start - round(start), offset_hz, RATE, carrier_hz, swapped,
                        start >= -_CUT_SLACK * step, lock.snr_db, lock.noise_power, header,
                    )  # fmt: skip
                    break
        return np.asarray(found[found["sure"]])
