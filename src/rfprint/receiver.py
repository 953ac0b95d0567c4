"""Blocks of samples to located bursts: the one path for files, live streams and the simulator."""

from __future__ import annotations

import dataclasses
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.io import Capture, require_rate
from rfprint.io.blocks import Block, Break, capture_blocks
from rfprint.signals import FALLBACK, Detector, Dropped, families, family
from rfprint.signals.sampling import Sampler
from rfprint.support.errors import RfprintError, naming
from rfprint.support.progress import Advance, log
from rfprint.transmissions import Gatherer, numbered

# Lost samples are remembered by the stretch, which also allows for error in a burst's edges.
_STRETCH_SAMPLES = 32
_REMEMBERED_STRETCHES = 2**18
_REMEMBERED_DROPS = 2**10
_REASONS = {
    "short": "too short",
    "weak": "too weak",
    "noise": "like noise",
    "carrier": "with no modulation",
}


class Drops:
    """What a detector saw and passed over: how many for each reason, and the latest of them."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.latest: deque[Dropped] = deque(maxlen=_REMEMBERED_DROPS)

    def __str__(self) -> str:
        counts = self.counts.most_common()
        return ", ".join(f"{count:,} {_REASONS.get(word, word)}" for word, count in counts)


class Receiver:
    """Runs a family's detector over one stream. No burst or noise floor spans a break in it."""

    def __init__(
        self,
        name: str,
        sample_rate: float,
        front_end: FrontEnd,
        *,
        simulated: bool = False,
        sampler: Sampler | None = None,
        whole_frames: bool = False,
    ) -> None:
        """A detector that can sample leaves out, and counts, the frames that ``sampler`` skips."""
        self.family = family(front_end.signal)
        self.position = 0  # of the next sample, lost ones counted
        self.lost_samples = self.lost_bursts = 0  # not finite, and touched by those
        self.drops = Drops()
        self.proved: dict[str, None] = {}  # what its detectors know of the senders
        self._lost_stretches = np.empty(0, np.int64)
        self._name, self._rate, self._simulated = name, sample_rate, simulated
        self._front_end, self._sampler = front_end, sampler
        self._whole_frames = whole_frames
        self._gatherer = Gatherer() if _repeats(front_end) else None
        self._began: int | None = None  # the detector's first sample
        self._spent = False  # the detector has been flushed
        self._origin_s = self._center_frequency = np.nan
        with naming(name):
            self._detector = self._new_detector()

    def _new_detector(self) -> Detector:
        detector = self.family.detector(self._rate, self._front_end)
        detector.sampler, detector.dropped = self._sampler, []
        detector.proved = self.proved
        detector.whole_frames = self._whole_frames
        return detector

    @property
    def idle(self) -> bool:
        """Whether nothing has come since the last break, so that no burst is still open."""
        return self._began is None

    @property
    def settled(self) -> int:
        """The position before which every transmission has been given out."""
        if self._began is None:
            return self.position
        settled = min(self._detector.settled + self._began, self.position)
        return int(min(settled, self._gatherer.first_held if self._gatherer else settled))

    def push(self, item: Block | Break) -> Bursts:
        """The transmissions that this block, or a break in the stream, completes."""
        found = []
        with naming(self._name):
            if not self.idle and (isinstance(item, Break) or item.position != self.position):
                found.append(self._gathered(self._detector.flush(), final=True))
                self._began, self._spent = None, True
            if isinstance(item, Block):
                if self._spent:
                    self._detector, self._spent = self._new_detector(), False
                self._began = item.position if self.idle else self._began
                self._origin_s, self._center_frequency = item.origin_s, item.center_frequency
                self.position = item.position + len(item.samples)
                if len(item.lost):
                    self.lost_samples += len(item.lost)
                    earlier = self._lost_stretches[-_REMEMBERED_STRETCHES:]
                    self._lost_stretches = np.r_[earlier, np.unique(item.lost // _STRETCH_SAMPLES)]
                found.append(self._gathered(self._detector.push(item.samples)))
        return Bursts.concatenate(found)

    def _gathered(self, bursts: Bursts, *, final: bool = False) -> Bursts:
        if self._gatherer is None:
            return numbered(self._located(bursts), repeats=False)
        settled = min(self._detector.settled + (self._began or 0), self.position)
        return self._gatherer.push(self._located(bursts), settled=np.inf if final else settled)

    def _located(self, bursts: Bursts) -> Bursts:
        dropped = self._detector.dropped
        for each in dropped:
            self.drops.counts[each.reason] += 1
            self.drops.latest.append(each._replace(position=each.position + (self._began or 0)))
        dropped.clear()
        if not len(bursts):
            return bursts
        for remark in self.family.remarks(bursts):
            _say_once(remark)
        position = bursts.position + (self._began or 0)
        bursts = bursts.replace(
            position=position,
            file=self._name,
            center_frequency=self._center_frequency,
            time_s=self._origin_s + position / self._rate,
            simulated=self._simulated,
        )
        return self._untouched(bursts) if self.lost_samples else bursts

    def _untouched(self, bursts: Bursts) -> Bursts:
        """Those with no lost sample in their rows, the idle margins aside."""
        span = np.maximum(bursts.length, bursts.size * bursts.decimation - 2 * bursts.start)
        ends = bursts.position + span
        edges = np.array([bursts.position // _STRETCH_SAMPLES - 1, ends // _STRETCH_SAMPLES + 2])
        before, through = np.searchsorted(self._lost_stretches, edges)
        self.lost_bursts += int((through > before).sum())
        return bursts[through == before]


def _repeats(front_end: FrontEnd) -> bool:
    return family(front_end.signal).repeats and front_end.segment_s is None


@lru_cache(maxsize=256)
def _say_once(remark: str) -> None:
    log.info("%s", remark)


def stream_bursts(
    capture: Capture,
    front_end: FrontEnd,
    advance: Advance | None = None,
    drops: Drops | None = None,
) -> Iterator[Bursts]:
    """A capture's bursts, a block at a time. ``advance`` is told each share that was read.

    What the detector passed over goes into ``drops``, or else into the log.
    """
    rate = require_rate(capture)
    receiver = Receiver(str(capture.path), rate, front_end, simulated=capture.simulated)
    receiver.drops = drops or receiver.drops
    receiver.proved |= receiver.family.preview(capture)
    for item in capture_blocks(capture, receiver.family.block_samples):
        if len(found := receiver.push(item)):
            yield found
        if advance and isinstance(item, Block):
            advance(len(item.samples) / capture.sample_count)
    if receiver.drops.counts and not drops:
        log.info("%s: signals not taken for bursts: %s.", capture.path, receiver.drops)
    if receiver.lost_samples:
        log.warning(
            "%s: %d of its samples are NaN or infinite; bursts lost to them: %d.",
            *(capture.path, receiver.lost_samples, receiver.lost_bursts),
        )


def find_bursts(capture: Capture, front_end: FrontEnd | None = None) -> Bursts:
    """Every burst in a capture. What ``front_end`` leaves open is measured from the capture."""
    front_end = settle_front_end([capture], front_end)
    return Bursts.concatenate(list(stream_bursts(capture, front_end))).replace(front_end=front_end)


def settle_front_end(
    inputs: Sequence[Capture | Bursts], front_end: FrontEnd | None = None
) -> FrontEnd:
    """Fill what ``front_end`` leaves open: from burst files, then from a look at the samples."""
    front_end = front_end or FrontEnd()
    if front_end.signal:
        front_end = dataclasses.replace(front_end, signal=family(front_end.signal).name)
    for earlier in (each.front_end for each in inputs if isinstance(each, Bursts)):
        if earlier.signal and front_end.signal in (None, earlier.signal):
            if front_end.signal is None:
                log.info("Signal: %s, as the input states.", earlier.signal)
            front_end = earlier.overridden_by(front_end)
    if front_end.signal is None:
        found = next((each for each in families() if any(map(each.recognizes, inputs))), None)
        front_end = dataclasses.replace(front_end, signal=found.name if found else FALLBACK)
        log.info("Signal: %s (%srecognised).", front_end.signal, "" if found else "no other was ")
    captures = [each for each in inputs if isinstance(each, Capture)]
    return family(front_end.signal).calibrate(captures, front_end) if captures else front_end


def synchronized(bursts: Bursts, front_end: FrontEnd | None = None) -> Bursts:
    """Rows from anywhere, timed as bursts of the front end's signal, or of the one they show."""
    bursts = _timed(bursts, front_end)
    return numbered(bursts, repeats=_repeats(bursts.front_end))


def _timed(bursts: Bursts, front_end: FrontEnd | None) -> Bursts:
    stated = bursts.front_end.signal and family(bursts.front_end.signal).name
    untimed = np.isnan(bursts.carrier_hz)
    wanted = front_end.signal if front_end else stated
    if not len(bursts) or (stated and stated == wanted and not untimed.all()):
        return bursts
    require_rate(bursts)
    if untimed.all() and not (np.ptp(bursts.size) or bursts.start.any() or bursts.tabular.any()):
        # Rows that someone else cut to one length are a table, in a file or not.
        bursts = bursts.replace(tabular=True, position=np.arange(len(bursts)))
    front_end = front_end or settle_front_end([bursts], bursts.front_end)
    if stated not in (None, front_end.signal) and not bursts.tabular.all():
        raise RfprintError(
            f"holds {stated} bursts, not {front_end.signal}; "
            f"extract them again with --signal {front_end.signal}"
        )
    return family(front_end.signal).synchronize(bursts.replace(front_end=front_end))
