"""Frames in a stream: candidates, less their duplicates and spurs, each demodulated once."""

import math
from collections.abc import Sequence

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.signals import Detector
from rfprint.signals.framed import reading
from rfprint.signals.framed.format import AnyFormat, Frames
from rfprint.signals.framed.search import CANDIDATE, Search
from rfprint.signals.framed.stream import SampleStream
from rfprint.support.arrays import Array

_SPUR_SHARE = 0.1  # of a frame's power, which no product of clipping it reaches
ROUND = 2**20  # samples that are worked through at once


class FrameDetector(Detector):
    """Finds frames anywhere in the band. Each burst keeps the capture's samples."""

    def __init__(
        self, formats: Sequence[AnyFormat], search: Search, sample_rate: float, front_end: FrontEnd
    ) -> None:
        self._formats, self._search, self.proved = formats, search, {}
        self._stream = SampleStream(sample_rate, front_end)
        self._window = -2 * search.guard  # where the next one begins
        self._waiting = np.empty(0, CANDIDATE)
        spans = np.array([
            np.array([form.slack, form.before, form.longest + form.after]) / form.symbol_rate
            for form in formats
        ])  # fmt: skip
        self._slack, before, after = (math.ceil(span * sample_rate) for span in spans.max(0))
        self._before, self._after = before + self._slack, after + self._slack

    def push(self, block: Array) -> Bursts:
        self._stream.append(block)
        found = self._advance(self._stream.end - self._search.size - self._after)
        self._stream.keep_from(int(self._waiting["start"].min(initial=self._window)) - self._before)
        return found

    def flush(self) -> Bursts:
        return self._advance(self._stream.end + self._search.hop)

    def accepted(self, bursts: Bursts, frames: Frames) -> Array:
        """Which of these, in order of time, to keep. A family may weigh what it heard before."""
        return frames.found

    def _advance(self, latest: int) -> Bursts:
        """Search the windows that begin by ``latest``."""
        search, parts = self._search, []
        while self._window <= latest:
            later = min(latest - self._window, ROUND) // search.hop * search.hop
            found = search.candidates(
                self._stream.take(self._window, self._window + later + search.size)
            )
            found["start"] += self._window
            self._window += later + search.hop
            found = np.append(self._waiting, found)
            found = found[np.argsort(found["start"], kind="stable")]
            # Signs of one frame are weighed together, so those at the border wait for the rest.
            starts = np.append(found["start"], self._window + search.guard)
            breaks = np.flatnonzero(np.diff(starts) > 2 * self._slack) + 1
            ready = max(breaks.max(initial=0), np.searchsorted(starts, self._window - search.hop))
            due, self._waiting = found[:ready], found[ready:]
            for index in np.unique(due["format"]).tolist():
                parts += self._read(self._formats[index], due[due["format"] == index])
        bursts = Bursts.concatenate(parts).replace(front_end=self._stream.front_end)
        if len(self._formats) > 1:
            return bursts[np.argsort(bursts.position, kind="stable")]
        return bursts

    def _read(self, form: AnyFormat, candidates: Array) -> list[Bursts]:
        rough = self._stream.view(
            candidates["start"],
            before=self._before,
            after=self._after,
            carrier_hz=candidates["carrier_hz"],
        )
        locked, share = reading.locked(form, rough)
        kept = np.flatnonzero(share > self._search.least_share)
        kept = kept[np.argsort(locked.start[kept], kind="stable")]
        one, other = (kept[side] for side in _simultaneous(form, locked[kept]))
        same = np.abs(locked.carrier_hz[one] - locked.carrier_hz[other]) < form.bandwidth_hz / 2
        kept = kept[~np.isin(kept, np.where(share[one] < share[other], one, other)[same])]
        if not len(bursts := locked[kept]):
            return []
        frames = reading.demodulated(form, bursts)
        chosen = self.accepted(bursts, frames) & ~_spurs(form, bursts, frames)
        if self.sampler and self.sampler.limits:
            times_s = (bursts.position + bursts.start)[chosen] / self._stream.rate
            chosen[chosen] = self.sampler.choose(frames.senders[chosen].tolist(), times_s)
        if self.sampler:
            self.sampler.confirm(set(frames.senders[chosen]))
        if not chosen.all():
            bursts, frames = bursts[chosen], frames[chosen]
        if not len(bursts):
            return []
        bursts = reading.measured(form, reading.described(form, bursts, frames), frames)
        return [self._rows(form, bursts)]

    def _rows(self, form: AnyFormat, viewed: Bursts) -> Bursts:
        whole, symbol = np.rint(viewed.start), self._stream.rate / form.symbol_rate
        positions = viewed.position + whole.astype(np.int64)
        rows = self._stream.cut(
            positions,
            before=round(form.before * symbol),
            after=viewed.length + round(form.after * symbol),
            **viewed.columns | {"position": np.maximum(positions, 0)},
        )
        return rows.replace(start=rows.start + viewed.start - whole)


def _simultaneous(form: AnyFormat, bursts: Bursts) -> Array:
    """Every pair that start together, of bursts in order of time: (2, pairs)."""
    starts = bursts.start * form.symbol_rate / bursts.sample_rate
    ends = np.searchsorted(starts, starts + form.slack)
    crowded = np.flatnonzero(ends > np.arange(len(ends)) + 1).tolist()
    pairs = [(one, other) for one in crowded for other in range(one + 1, ends[one])]
    return np.array(pairs, int).reshape(-1, 2).T


def _spurs(form: AnyFormat, bursts: Bursts, frames: Frames) -> Array:
    """Which are only a stronger frame again, put elsewhere in the band by the receiver's flaws."""
    one, other = _simultaneous(form, bursts)
    weak, strong = np.where(frames.level[one] < frames.level[other], [one, other], [other, one])
    faint = frames.level[weak] ** 2 < _SPUR_SHARE * frames.level[strong] ** 2
    past_end = np.arange(frames.symbols.shape[1]) >= frames.counts[weak, None]
    copied = (past_end | (frames.symbols[weak] == frames.symbols[strong])).all(1)
    return np.isin(np.arange(len(bursts)), weak[np.where(frames.checked[weak], copied, faint)])
