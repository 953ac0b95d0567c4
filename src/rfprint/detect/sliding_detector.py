"""The paper's detector: a double sliding window over the power of the whole band."""

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.detect import MAX_BURST_SAMPLES, sliding
from rfprint.detect.segments import Cut, Cutter
from rfprint.dsp.spectra import frames_of, is_flicker, is_signal, power_of
from rfprint.support.arrays import Array

MIN_WINDOW = 8
_DEFAULT_WINDOW = 32
_DEFAULT_THRESHOLD_DB = 6.0
_LEAST_SNR_DB = -15.0  # below it lies only noise, between two of its own peaks
_LEAST_HEAD = 512  # samples, to tell a signal from noise


class SlidingDetector(Cutter):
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
        self._previous_end = self.settled = 0

    def push(self, block: Array) -> Bursts:
        state = self._state
        self._history.append(block)
        first = int(state["position"])
        fresh = self._history.take(first, self._history.end)
        cuts: list[Cut] = []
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
        self.settled = int(needed) - self._margin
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

    def _long_enough(self, cuts: list[Cut]) -> Bursts:
        cuts = [cut for cut in cuts if not is_flicker(cut.row[cut.start : cut.start + cut.length])]
        bursts = self._measured(cuts, movable=True)
        unfit = (bursts.length < self._min_length) | (bursts.snr_db < _LEAST_SNR_DB)
        return bursts[~unfit] if unfit.any() else bursts

    def _open(self, start: int, *, keyed_until: int) -> None:
        state = self._state
        state["opened"], state["last_keyed"] = start, keyed_until
        state["keyed"], state["keyed_steps"], state["quiet_steps"] = 1, 0, 0
        state["review_at"] = start + self._patience

    def _close(self, limit: int) -> Cut:
        """End the open burst, with margins that reach neither ``limit`` nor the burst before."""
        start, end = int(self._state["opened"]), min(int(self._state["last_keyed"]), limit)
        first = min(max(start - self._margin, self._previous_end), start)
        row = self._history.take(first, min(end + self._margin, limit))
        self._state["opened"], self._state["floor_is_idle"], self._previous_end = -1, 1, end
        return Cut(row, first, start - first, end - start)

    def _close_if_signal(self, limit: int) -> list[Cut]:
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

    def _review_length(self, position: int) -> list[Cut]:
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
