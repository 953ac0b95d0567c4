"""A device's past bursts: whether a new one repeats any of them, or says what they say."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rfprint.live.alarms.bits import bears, forms_of
from rfprint.scoring.digests import NO_DIGESTS, compare, noise_variance, spread
from rfprint.support.arrays import Array

CHUNK, CHUNKS = 32, 64  # the past is let go, and stored, a chunk at a time

_LEAST_PAIRS, _LATEST = 2, 256
# A replay's variance is the noise's, and a little from the attacker's own oscillator. It must
# also lie far under the least that the device's own bursts have shown.
_NOISE_MARGIN, _ATTACKER_SHARE, _GENUINE_SHARE = 4.0, 1 / 50, 1 / 8
_SAME_SAMPLES = 0.05  # of the noise's variance: hearing it anew would bring half at least
_RANDOM_STEP = 0.43  # times a variance: the chance, squared, that a random phase lies within it


class Original(NamedTuple):
    """The earlier burst that a transmission repeats."""

    time_s: float  # NaN where its recording was undated
    enrolled: bool
    same_recording: bool


class Past:
    def __init__(self, enrolled: Array) -> None:
        self.enrolled, self.heard, self.forgotten = enrolled, NO_DIGESTS, 0  # the last in chunks
        self._all = enrolled
        self._forms = NO_DIGESTS
        self._unlearned = math.inf  # bursts since the forms were learned

    def resume(self, heard: Array, forgotten: int) -> None:
        self.heard, self.forgotten = heard, forgotten
        self._all, self._unlearned = np.concatenate([self.enrolled, heard]), math.inf

    @property
    def novelty(self) -> float:
        """The least phase variance, beyond noise, between the device's own bursts; or NaN."""
        known = self._all["novelty"][np.isfinite(self._all["novelty"])][-_LATEST:]
        # One in a hundred may be a burst that was cut twice, or a replay that passed.
        return float(np.sort(known)[len(known) // 100]) if len(known) >= _LEAST_PAIRS else math.nan

    @property
    def shows_replays(self) -> bool:
        """Whether a replay would stand out that is as strong as the device usually is."""
        noise = np.median(noise_variance(self._all["snr_db"][-_LATEST:])) if len(self._all) else 1
        return bool(_GENUINE_SHARE * self.novelty > 2 * noise)

    def original_of(self, digests: Array, chance: float) -> Original | None:
        """Fills each digest's novelty. A genuine burst may seem a replay with this ``chance``."""
        found, novelty, past = None, self.novelty, self._all
        for new in digests if len(past) else ():
            variances, noise, new["novelty"] = compare(new, past)
            if (same := variances < _SAME_SAMPLES * noise).any() or (
                same := past["transmission"] == new["transmission"]
            ).any():
                return Original(past["time_s"][same.argmax()], False, same_recording=True)
            by_chance = (chance / len(past)) ** (2 / max(new["size"] - 4, 1)) / _RANDOM_STEP
            limit = min(_GENUINE_SHARE * novelty, by_chance)
            repeated = variances < np.minimum(
                limit, _NOISE_MARGIN * noise + _ATTACKER_SHARE * novelty
            )
            if repeated.any() and not found:
                at = int(repeated.argmax())
                found = Original(float(past["time_s"][at]), at < len(self.enrolled), False)
        return found

    def add(self, digests: Array) -> None:
        heard, forgotten = np.concatenate([self.heard, spread(digests)]), self.forgotten
        if len(heard) > CHUNK * CHUNKS:
            heard, forgotten = heard[CHUNK:], forgotten + 1
        unlearned = self._unlearned + len(digests)
        self.resume(heard, forgotten)
        self._unlearned = unlearned

    @property
    def forms(self) -> Array:
        """What it always sends."""
        if self._unlearned > len(self._all) / 8:
            self._forms, self._unlearned = forms_of(self._all[self._all["own"]]), 0
        return self._forms

    def is_claimed_by(self, digest: np.void, *, decoded: bool) -> bool:
        """An id that was ``decoded`` may differ in bits that its forms leave open."""
        return bears(digest, self._all) or (not decoded and bears(digest, self.forms))
