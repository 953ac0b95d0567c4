"""Streaming detectors: one for bursts, and one that cuts a continuous signal into segments."""

import math
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dsp.history import History
from rfprint.dsp.spectra import frames_of, is_flicker, is_signal, power_of
from rfprint.signals import Detector
from rfprint.signals.keyed import sliding
from rfprint.signals.keyed.synchronization import synchronize
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

MAX_BURST_SAMPLES = 2**21
MIN_WINDOW = 8
_DEFAULT_WINDOW = 32
_DEFAULT_THRESHOLD_DB = 6.0
_LEAST_SNR_DB = -15.0  # below it lies only noise, between two of its own peaks
_MIN_SEGMENT = 32
_LEAST_HEAD = 512  # samples, to tell a signal from noise


class _Cut(NamedTuple):
    """A row, where it lies in the stream, and roughly where the burst lies within it."""

    row: Array
    position: int
    start: int
    length: int


def detector(sample_rate: float, front_end: FrontEnd) -> Detector:
    """A fresh detector. Settings left open suit solid bursts of 64 samples or more."""
    if not 0 < sample_rate < math.inf:
        raise RfprintError("the sample rate is unknown; give it with --rate")
    check_settings(front_end, sample_rate)
    kind = _BurstDetector if front_end.segment_s is None else _Segmenter
    return kind(sample_rate, front_end)


def check_settings(front_end: FrontEnd, sample_rate: float) -> None:
    """Refuse settings that no burst could meet."""
    for name in ("window_s", "gap_s", "min_length_s", "segment_s"):
        value = getattr(front_end, name)
        if value is not None and not 0 <= value * sample_rate <= MAX_BURST_SAMPLES:
            raise RfprintError(
                f"the {name[:-2].replace('_', ' ')} is {value} s; give a time from 0 to "
                f"{MAX_BURST_SAMPLES / sample_rate:.3g} s, the longest burst at this rate"
            )
    if front_end.segment_s is not None and round(front_end.segment_s * sample_rate) < _MIN_SEGMENT:
        raise RfprintError(
            f"a segment of {front_end.segment_s} s holds under {_MIN_SEGMENT} samples; "
            "give a longer one"
        )
    if front_end.threshold_db is not None and not 0 < front_end.threshold_db <= 100:
        raise RfprintError(f"the threshold is {front_end.threshold_db} dB; give one from 0 to 100")


class _Stream:
    """What both detectors share: the recent samples, and the measuring of what is cut out."""

    def __init__(self, sample_rate: float, front_end: FrontEnd) -> None:
        self._sample_rate = sample_rate
        self._front_end = FrontEnd(signal="any").overridden_by(front_end)
        self._history = History()
        self._nothing = Bursts.from_rows([], front_end=self._front_end)

    def _samples(self, seconds: float | None, default: int) -> int:
        return default if seconds is None else round(seconds * self._sample_rate)

    def _measured(self, cuts: list[_Cut], *, movable: bool) -> Bursts:
        if not cuts:
            return self._nothing
        rows, position, start, length = zip(*cuts, strict=True)
        rough = Bursts.from_rows(
            rows,
            front_end=self._front_end,
            sample_rate=self._sample_rate,
            start=start,
            length=length,
        )
        bursts = synchronize(rough)
        if not movable:
            bursts = bursts.replace(start=start, length=length)
        return bursts.replace(position=np.add(position, np.ceil(bursts.start).astype(np.int64)))


class _Segmenter(_Stream):
    """Equal segments, less those that hold only noise. A last short one is dropped."""

    _next = 0

    def push(self, block: Array) -> Bursts:
        size = self._samples(self._front_end.segment_s, 0)
        self._history.append(block)
        starts = range(self._next, self._history.end - size + 1, size)
        self._next += len(starts) * size
        cuts = [_Cut(self._history.take(start, start + size), start, 0, size) for start in starts]
        self._history.keep_from(self._next)
        return self._measured([cut for cut in cuts if is_signal(cut.row)], movable=False)

    def flush(self) -> Bursts:
        return self._nothing


class _BurstDetector(_Stream):
    """Cuts out what the sliding windows find.

    What lacks a rise from idle or a fall back to it may be a change in the noise, so it is
    kept only if it does not look like noise.
    """

    def __init__(self, sample_rate: float, front_end: FrontEnd) -> None:
        super().__init__(sample_rate, front_end)
        window = max(self._samples(front_end.window_s, _DEFAULT_WINDOW), MIN_WINDOW)
        self._step = round(window / sliding.STEPS_PER_WINDOW)
        self._window = window = self._step * sliding.STEPS_PER_WINDOW
        self._threshold = 10 ** ((front_end.threshold_db or _DEFAULT_THRESHOLD_DB) / 10)
        self._gap = max(self._samples(front_end.gap_s, 2 * window), window)
        self._min_length = max(self._samples(front_end.min_length_s, 2 * window), MIN_WINDOW)
        self._patience = min(max(16 * self._min_length, 2**15), MAX_BURST_SAMPLES)
        self._margin = max(4 * window, min(self._min_length, 256))
        self._states = np.zeros(1, sliding.STATE)
        self._state = self._states[0]
        self._state["opened"] = -1
        self._previous_end = 0

    def push(self, block: Array) -> Bursts:
        state = self._state
        self._history.append(block)
        first = int(state["position"])
        fresh = self._history.take(first, self._history.end)
        cuts: list[_Cut] = []
        while event := sliding.advance(
            fresh, first, self._states, self._step,
            self._threshold, self._gap, self._min_length, self._patience,
        ):  # fmt: skip
            position = int(state["position"])
            if event == sliding.FELL:
                self._review_beginning(position)
            elif event == sliding.ENDED:
                cuts.append(self._close(position - self._window // 2))
            elif event == sliding.OVERTAKEN:
                # A recorder's filters take a moment to fill, and the noise rises as they do.
                filling = not state["floor_is_idle"] and 0 < state["opened"] < self._margin
                overtaken = self._close_if_signal(position - self._window)
                cuts += [] if filling else overtaken
                self._open(position - self._window, keyed_until=position)
            else:
                cuts += self._review_length(position)
        needed = state["opened"] if state["opened"] >= 0 else state["position"] - self._window
        may_have_begun = not state["floor_is_idle"] and state["position"] <= MAX_BURST_SAMPLES
        self._history.keep_from(0 if may_have_begun else int(needed) - self._margin)
        return self._long_enough(cuts)

    def flush(self) -> Bursts:
        state, end = self._state, self._history.end
        untouched = state["opened"] < 0 and not state["floor_is_idle"] and not state["last_keyed"]
        if untouched and self._window <= end <= MAX_BURST_SAMPLES:
            # A capture may be one burst, trimmed to its ends.
            parts = frames_of(self._history.take(0, end), size=self._window, most=256)
            powers = power_of(parts.astype(complex)).mean(1)
            if 4 * np.quantile(powers, 0.15) > powers.mean() and self._began_in_burst(end):
                self._open(0, keyed_until=end)
        if state["opened"] < 0:
            return self._nothing
        if not state["keyed"]:
            return self._long_enough([self._close(end)])
        state["last_keyed"] = end + self._window
        return self._long_enough(self._close_if_signal(end))

    def _long_enough(self, cuts: list[_Cut]) -> Bursts:
        cuts = [cut for cut in cuts if not is_flicker(cut.row[cut.start : cut.start + cut.length])]
        bursts = self._measured(cuts, movable=True)
        unfit = (bursts.length < self._min_length) | (bursts.snr_db < _LEAST_SNR_DB)
        return bursts[~unfit] if unfit.any() else bursts

    def _open(self, start: int, *, keyed_until: int) -> None:
        state = self._state
        state["opened"], state["last_keyed"] = start, keyed_until
        state["keyed"], state["keyed_steps"], state["quiet_steps"] = 1, 0, 0
        state["review_at"] = start + self._patience

    def _close(self, limit: int) -> _Cut:
        """End the open burst, with margins that reach neither ``limit`` nor the burst before."""
        start, end = int(self._state["opened"]), min(int(self._state["last_keyed"]), limit)
        first = min(max(start - self._margin, self._previous_end), start)
        row = self._history.take(first, min(end + self._margin, limit))
        self._state["opened"], self._state["floor_is_idle"], self._previous_end = -1, 1, end
        return _Cut(row, first, start - first, end - start)

    def _close_if_signal(self, limit: int) -> list[_Cut]:
        state = self._state
        fell = state["last_keyed"] < limit - self._window and state["opened"] > 0
        cut = self._close(limit)
        if fell or is_signal(cut.row[cut.start :], constant_counts=cut.start > 0):
            return [cut]
        self._take_as_floor(float(state["level"]))
        self._previous_end = cut.position
        return []

    def _take_as_floor(self, power: float) -> None:
        self._state["floor"] = self._state["recent_floor"] = power
        self._state["idle_steps"] = sliding.STEPS_PER_WINDOW

    def _review_beginning(self, position: int) -> None:
        """Power fell before it ever rose: the stream began in a burst, or the noise dipped."""
        state = self._state
        state["floor_is_idle"] = 1
        end = max(position - self._window, self._window)
        if position <= MAX_BURST_SAMPLES and self._began_in_burst(end):
            self._open(0, keyed_until=position - self._step)
            self._take_as_floor(float(state["floor"]))
            state["dc"], state["keyed"], state["keyed_steps"] = 0, 0, sliding.STEPS_PER_WINDOW
        else:
            state["floor"] = state["level"] - abs(state["dc"]) ** 2

    def _began_in_burst(self, end: int) -> bool:
        """Only the start tells: later signal may be several bursts too weak to open one."""
        head = self._history.take(0, min(end, max(self._min_length, _LEAST_HEAD)))
        return is_signal(head, constant_counts=True)

    def _review_length(self, position: int) -> list[_Cut]:
        """A burst has lasted long: it is a rise in the noise, or is cut at the length limit."""
        state = self._state
        start = int(state["opened"])
        latest = self._history.take(max(start, position - self._patience), position)
        if state["keyed"] and not is_signal(latest, constant_counts=True) and self._is_loud():
            state["opened"], state["keyed"], state["floor_is_idle"] = -1, 0, 1
            self._take_as_floor(float(state["level"]))
        elif position - start >= MAX_BURST_SAMPLES:
            cut = self._close(start + MAX_BURST_SAMPLES)
            self._open(start + MAX_BURST_SAMPLES, keyed_until=position)
            return [cut]
        state["review_at"] = min(position + self._patience, start + MAX_BURST_SAMPLES)
        return []

    def _is_loud(self) -> bool:
        """A signal that barely lifts the floor looks like noise, so is not judged by that."""
        return bool(self._state["level"] > 1.5 * self._state["floor"])
