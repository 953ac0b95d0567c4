"""The streaming detector: search each channel, then wait for frames to end and the DC to settle."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dsp import clipped_share
from rfprint.hardware.receiver_image import ReceiverImage
from rfprint.signals import Detector
from rfprint.signals.wifi import despreading, reading
from rfprint.signals.wifi.channels import Channel, at_full_clock, holds_channel, widest
from rfprint.signals.wifi.finding import ChannelSearch
from rfprint.signals.wifi.headers import HEADER_END, read_headers, sender_end
from rfprint.signals.wifi.idle import IdleTracker
from rfprint.signals.wifi.preamble import LENGTH, RATE
from rfprint.signals.wifi.scouting import Scout
from rfprint.signals.wifi.stream import FILTER_REACH, FOUND, Stream
from rfprint.signals.wifi.synchronization import rows_hold_preambles
from rfprint.support.arrays import Array
from rfprint.support.errors import require_choice

if TYPE_CHECKING:
    from rfprint.io import Capture

DETECTORS = ("correlation", "magnitude")

# In samples at RATE.
_MARGIN = 40  # kept on each side of a preamble
_OVERLAP = 180  # a preamble that begins this near a frame's end does not cut it short
_LEAST_SPACING = 240  # fits closer than this are of one preamble
# Until here a frame has training fields of its later format, which fit far worse than its first.
_LATER_TRAINING, _WORSE_DB = 600, 6.0

_SAME_CHANNEL_HZ = 1.5e6
_KEPT_S = 100e-6  # before what is settled, as the context of a channel that is yet to be found
_ROUND = 2**21  # samples of a large block that are worked through at once


def calibrate(captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
    """Name the detector. The standard fixes all else, so the captures are not read."""
    settled = FrontEnd(signal="wifi", detector=DETECTORS[0]).overridden_by(front_end)
    require_choice("detector", str(settled.detector), DETECTORS)
    return settled


def detector(sample_rate: float, front_end: FrontEnd | None = None) -> PreambleDetector:
    """A fresh detector for a stream at 5 MS/s or more."""
    return PreambleDetector(sample_rate, calibrate([], front_end or FrontEnd()))


def has_preambles(samples: Array, sample_rate: float) -> bool:
    """Whether a stretch of samples, or a table's (rows, samples), holds 802.11 preambles."""
    if not holds_channel(sample_rate):
        return False
    if samples.ndim == 2:
        return rows_hold_preambles(Bursts.from_rows(samples, sample_rate=sample_rate))
    blocks = (samples[first : first + _ROUND] for first in range(0, len(samples), _ROUND))
    return detector(sample_rate).sees_preamble(blocks)


class PreambleDetector(Detector):
    """Finds preambles, each a burst with a margin on either side, and reads the frames after them.

    It begins with the widest channel at the capture's centre, and adds others as they are heard.
    A burst is returned within 80 µs of its frame's end, or once the next preamble is found, so a
    false length holds nothing up. The first bursts wait up to 6 ms for an estimate of the DC.
    """

    def __init__(self, sample_rate: float, front_end: FrontEnd, *, hasty: bool = False) -> None:
        self._stream, self._idle = Stream(sample_rate, front_end), IdleTracker()
        central = Channel(0.0, float(widest(sample_rate)))
        self._searches = [ChannelSearch(self._stream, central, idle=self._idle)]
        self._scout, self._image = Scout(self._stream, hasty=hasty), ReceiverImage()
        self._waiting = np.empty(0, FOUND)
        self._latest: dict[float, tuple[int, float]] = {}  # position and SNR, by channel
        self._swapped = False
        self._nothing = Bursts.from_rows([], front_end=front_end)

    def push(self, block: Array) -> Bursts:
        """Take the next complex64 samples, and return the bursts that are now complete."""
        parts = [self._nothing]
        for first in range(0, len(block), _ROUND):
            self._stream.append(block[first : first + _ROUND])
            parts.append(self._advance(final=False))
        return Bursts.concatenate(parts)

    def flush(self) -> Bursts:
        """End the stream, and return what was still open."""
        return self._advance(final=True)

    def sees_preamble(self, blocks: Iterable[Array]) -> bool:
        """Whether ``blocks``, taken as a whole stream, hold a preamble. No frame is read."""
        for block in itertools.chain(blocks, [None]):
            if block is not None:
                self._stream.append(block)
            self._search(final=block is None)
            if (self._waiting["sure"] | (self._waiting["width_hz"] == RATE)).any():
                return True
            self._waiting = self._waiting[:0]
            self._forget()
        return False

    @property
    def _settled(self) -> int:
        return min(each.settled for each in self._searches)

    def _advance(self, *, final: bool) -> Bursts:
        before = self._settled
        self._search(final=final)
        bursts = self._release(final=final) if final or self._settled > before else self._nothing
        self._forget()
        return bursts

    def _forget(self) -> None:
        needed = np.min(self._waiting["position"], initial=self._settled)
        needed -= _KEPT_S * self._stream.rate
        self._stream.keep_from(int(needed))
        self._idle.keep_from(int(needed // self._searches[0].period))

    def _search(self, *, final: bool) -> None:
        found, rises = self._searches[0].advance(final=final)
        parts = [found]
        for rise in rises.tolist():
            heard = [each.channel for each in self._searches if each.heard]
            for channel in self._scout.channels(rise, heard):
                self._open(channel, rise)
        parts += [each.advance(final=final)[0] for each in self._searches[1:]]
        if any(map(len, parts)):
            waiting = np.concatenate([self._waiting, *parts])
            self._waiting = waiting[np.lexsort((waiting["carrier_hz"], waiting["position"]))]

    def _open(self, channel: Channel, position: int) -> None:
        """Search one more channel from here on, unless a search reaches it already."""
        for each in self._searches:
            near = abs(each.channel.offset_hz - channel.offset_hz) < channel.width_hz / 40
            if near and each.channel.width_hz == channel.width_hz:
                each.heard = True
                return
        central = self._searches[0].channel
        if len(self._searches) == 1 and abs(channel.offset_hz) > 0.8 * central.width_hz:
            # The neighbour's frames would hide the central channel's from a search with no filter.
            self._searches.append(ChannelSearch(self._stream, central, first=position))
        self._searches.append(ChannelSearch(self._stream, channel, first=position))
        self._searches[-1].heard = True

    def _release(self, *, final: bool) -> Bursts:
        """The waiting bursts, in order, up to the first that needs more of the stream."""
        settled = np.inf if final else self._settled
        if not len(self._waiting) or self._waiting["position"][0] >= settled:
            return self._nothing
        self._drop_repeats(settled)
        waiting = self._waiting[self._waiting["position"] < settled]
        dc, ready = self._idle.dc(
            waiting["position"] // int(self._searches[0].period),
            noise_power=waiting["noise_power"] * self._stream.rate / waiting["width_hz"],
            final=final,
        )
        if not final:
            reach = self._samples(waiting, HEADER_END + FILTER_REACH)
            ready &= waiting["position"] + reach <= self._stream.end
        count = _leading(ready)
        self._read_headers(self._waiting[:count], dc[:count])
        lengths = self._lengths(waiting, settled)[:count]
        count = _leading(lengths > 0)
        if not count:
            return self._nothing
        done, self._waiting = self._waiting[:count], self._waiting[count:]
        latest = done[["position", "snr_db"]].tolist()
        self._latest |= zip(done["offset_hz"].tolist(), latest, strict=True)
        chosen = self._sampled(done, dc[:count], lengths[:count])
        return self._bursts(done[chosen], dc[:count][chosen], lengths[:count][chosen])

    def _drop_repeats(self, settled: float) -> None:
        """Two fits, or two searches, may have found one preamble."""
        waiting, latest = self._waiting, dict(self._latest)
        kept = np.ones(len(waiting), bool)
        facts = waiting[["position", "offset_hz", "width_hz", "snr_db"]].tolist()
        for at, (position, channel, width_hz, snr_db) in enumerate(facts):
            if channel not in latest:
                near = (each for each in latest if abs(each - channel) < _SAME_CHANNEL_HZ)
                channel = waiting["offset_hz"][at] = next(near, channel)
            before, before_db = latest.get(channel, (-np.inf, 0.0))
            spacing = _LATER_TRAINING if snr_db < before_db - _WORSE_DB else _LEAST_SPACING
            apart = (position - before) * width_hz / self._stream.rate >= spacing
            kept[at] = position >= settled or apart
            if kept[at]:
                latest[channel] = position, snr_db
        self._waiting = waiting[kept]

    def _read_headers(self, found: Array, dc: Array) -> None:
        """Fill in those that are not yet read."""
        if (unread := found["header"]["end"] == 0).any():
            after = self._samples(found[unread], HEADER_END + FILTER_REACH)
            rows = self._rows(found[unread], dc[unread], after=after)
            found["header"][unread] = read_headers(at_full_clock(rows))

    def _lengths(self, found: Array, settled: float) -> Array:
        """The samples to read of each frame, or zero while it is not over.

        The next preamble on its channel ends a frame, so a false length delays nothing.
        """
        own = self._waiting[: len(found)]
        lengths = self._samples(own, own["header"]["end"] + FILTER_REACH)
        gaps = np.full(len(own), np.inf)
        for channel in set(own["offset_hz"].tolist()):
            alike = np.flatnonzero(own["offset_hz"] == channel)
            gaps[alike[:-1]] = np.diff(own["position"][alike])
        interrupted = gaps < lengths - self._samples(own, _OVERLAP)
        over = own["position"] + lengths <= settled
        return np.where(interrupted, gaps, lengths * over).astype(np.int64)

    def _sampled(self, found: Array, dc: Array, lengths: Array) -> Array:
        """Which frames to measure."""
        if not (self.sampler and self.sampler.limits):
            return np.ones(len(found), bool)
        after = np.minimum(
            lengths, self._samples(found, sender_end(found["header"]) + FILTER_REACH)
        )
        rows = at_full_clock(self._rows(found, dc, after=after))
        claimed = reading.claimed_senders(rows, found["header"])
        chosen: Array = self.sampler.choose(claimed, found["position"] / self._stream.rate)
        return chosen

    def _bursts(self, found: Array, dc: Array, lengths: Array) -> Bursts:
        if not len(found):
            return self._nothing
        spread = found["header"]["dsss"]
        # At 1 Mb/s nothing shows an exchange of I and Q, so 802.11b follows the OFDM before it.
        shown = np.maximum.accumulate(np.where(spread, 0, 1 + np.arange(len(found))))
        followed = np.append(self._swapped, found["swapped"])[shown]
        found["swapped"], self._swapped = found["swapped"] | followed, bool(followed[-1])

        frames = at_full_clock(self._rows(found, dc, after=lengths))
        frames = frames.replace(start=frames.start + found["fraction"])
        read: dict[str, Any] = reading.read_columns(frames, found["header"], self._image)
        if self.sampler:
            self.sampler.confirm(set(read["sender"]))
        margin = self._samples(found, _MARGIN)
        length = self._samples(found, np.where(spread, despreading.LENGTH, LENGTH))
        rows = self._rows(
            found, dc, before=margin, after=np.maximum(length, lengths * self.whole_frames) + margin
        )
        bursts = rows.replace(
            start=rows.start + found["fraction"],
            length=np.minimum(length, rows.size - rows.start),
            position=np.maximum(found["position"], 0),
            noise_power=found["noise_power"],
            swapped=found["swapped"],
            **read,
        )
        return bursts.replace(clipped=clipped_share(bursts))

    def _samples(self, found: Array, count: Array | int) -> Array:
        """The capture's samples that span ``count`` at RATE, in each frame's own channel."""
        return np.asarray(np.round(count * self._stream.rate / found["width_hz"]), np.int64)

    def _rows(self, found: Array, dc: Array, *, after: Array, before: Array | int = 0) -> Bursts:
        """Rows from each preamble on, with I and Q put back where they were exchanged."""
        swapped = found["swapped"]
        rows = self._stream.cut(
            found["position"],
            before=before,
            after=after,
            carrier_hz=np.where(swapped, -found["carrier_hz"], found["carrier_hz"]),
            dc=np.where(swapped, dc.conj(), dc),
            snr_db=found["snr_db"],
            bandwidth_hz=found["width_hz"],
        )
        if swapped.any():
            np.conjugate(rows.samples, out=rows.samples, where=swapped.repeat(rows.size))
        return rows


def _leading(flags: Array) -> int:
    """How many flags are set before the first that is not."""
    return len(flags) if flags.all() else int(flags.argmin())
