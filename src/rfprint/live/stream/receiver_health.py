"""Noticing that the receiver has gone deaf: dead, clipping all the time, or under a jammer."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from rfprint.dsp.spectra import mean_power
from rfprint.io.blocks import Block
from rfprint.support.events import Event, health

# A fault must fill nine tenths of a span that is longer than any press of a button.
_SPAN_S, _MOST = 10.0, 0.9
_LOOKS, _LEAST_LOOKS, _LOOK_SAMPLES = 200, 4, 512
_CLIPPED_SHARE = 0.02
_RAISED_DB, _RECOVERED_DB = 12.0, 6.0  # the first costs three quarters of the range
_FULL_DB = -25.0  # where no floor is known: no usable gain lets noise fill so much of a converter
_FOLLOWING = 0.01  # of the way to each quiet span's floor: weather and warmth take hours
_SETTLED_SPANS = 360  # after which a higher floor, over which devices are heard, is the new one


class ReceiverHealth:
    """Takes short looks at a stream. ``noise_density`` is that at enrolment, if known."""

    def __init__(self, sample_rate: float, noise_density: float | None) -> None:
        self.usual_db = 10 * math.log10(noise_density * sample_rate) if noise_density else None
        self.floor_db: float | None = None
        self._rate, self._judged_any = sample_rate, False
        self.faults: dict[str, str] = {}  # each one's message
        self._stride = max(round(sample_rate * _SPAN_S / _LOOKS), _LOOK_SAMPLES)
        self._next = 0
        self._looks: list[tuple[int, float, float]] = []  # position, power, share clipped
        self._heard = self._confirmed = False  # the second: `usual_db` was seen on this receiver
        self._raised_spans = 0

    def resume(self, usual_db: float | None) -> None:
        """Expect the floor of an earlier watch, which knew this place better than the model."""
        self.usual_db = self.usual_db if usual_db is None else usual_db

    def look(self, block: Block) -> None:
        """Safe beside :meth:`judge` in another thread."""
        first = max(self._next - block.position, 0)
        for start in range(first, len(block.samples), self._stride):
            samples = block.samples[start : start + _LOOK_SAMPLES]
            if len(samples) < _LOOK_SAMPLES // 8:
                break
            parts = np.abs(np.ascontiguousarray(samples).view(np.float32))
            clipped = np.count_nonzero(parts > 0.99) / len(parts) * (parts.max() <= 1)
            moved = samples.astype(np.complex128) - samples[0]
            power = mean_power(moved) - abs(moved.sum() / len(moved)) ** 2
            self._looks.append((block.position + start, power, clipped))
            self._next = block.position + start + self._stride

    def judge(self, position: int, heard_s: float, *, final: bool) -> Iterator[Event]:
        """The stream up to ``position``, in which a device was last recognised at ``heard_s``."""
        looks = self._looks
        while len(looks) >= _LOOKS and looks[_LOOKS - 1][0] < position:
            span, looks[:_LOOKS] = looks[:_LOOKS], []
            yield from self._judged(span, heard_s)
        # A short recording may be all signal, so it is judged only if nothing was recognised.
        if final and not self._judged_any and len(looks) >= _LEAST_LOOKS and heard_s < 0:
            yield from self._judged(looks, heard_s)

    def _judged(self, looks: list[tuple[int, float, float]], heard_s: float) -> Iterator[Event]:
        positions, power, clipped = np.transpose(looks)
        self._heard, self._judged_any = heard_s * self._rate >= positions[0], True
        found, floor = {}, np.quantile(power, 1 - _MOST)
        floor_db = 10 * math.log10(floor) if floor else -math.inf
        self.floor_db = floor_db if floor else None
        if np.mean(power == 0) >= _MOST and not self._heard:
            found["dead"] = "The samples are constant, so the receiver is dead; restart it."
        elif np.mean(clipped > _CLIPPED_SHARE) >= _MOST:
            found["clipping"] = (
                "The receiver is clipping all the time; lower the gain, or look for a jammer."
            )
        elif floor and self._raised(floor_db):
            above = "" if self.usual_db is None else f", {floor_db - self.usual_db:.0f} dB too high"
            found["raised_floor"] = (
                f"The noise floor is at {floor_db:.0f} dBFS{above}: a jammer or interference may "
                "be hiding devices, or the gain was raised."
            )
        for kind in [each for each in self.faults if not found]:
            yield health("recovered", "The receiver can hear again.", fault=kind)
        for kind in found.keys() - self.faults.keys():
            yield health(kind, found[kind], floor_db=self.floor_db, usual_floor_db=self.usual_db)
        self.faults = found

    def _raised(self, floor_db: float) -> bool:
        margin_db = _RECOVERED_DB if "raised_floor" in self.faults else _RAISED_DB
        raised = floor_db > (_FULL_DB if self.usual_db is None else self.usual_db + margin_db)
        self._raised_spans = (self._raised_spans + 1) * raised
        settled = not self._confirmed or self._raised_spans > _SETTLED_SPANS
        if raised and not (self._heard and settled):
            return True
        if raised or self.usual_db is None or not self._confirmed:
            self.usual_db, self._confirmed = floor_db, True
        self.usual_db += _FOLLOWING * (floor_db - self.usual_db)
        return False
