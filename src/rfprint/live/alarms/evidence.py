"""What is kept of a measured burst, and what a sender's recent transmissions add up to."""

from __future__ import annotations

import hashlib
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import COLUMNS, Bursts, FrontEnd
from rfprint.hardware.estimates import Estimates, Message
from rfprint.model import Verdict
from rfprint.model.assessed import Assessed
from rfprint.scoring import Scorer
from rfprint.support.arrays import Array

DAY_S = 86_400.0
FITS = "fits"  # the word of a burst that fits its address, and was not asked to prove it
SUSPECT_P = 0.05
BLATANT_P_VALUE = 1e-4  # at the most, however seldom a device speaks
# A collision can give any p-value, so the running test lets no few transmissions decide.
LEAST_TRANSMISSIONS = 3

_KEPT = 64
_KEPT_SAMPLES, _LEAST_KEPT = 2**21, 8
# The alternative that evidence is weighed for: this share of transmissions is another radio's,
# whose p-values have the density k p^(k-1).
_INTRUDER_SHARE = 0.3
_EXPONENT = 0.25


def basis(scorer: Scorer) -> str:
    """What enrolling and forgetting leave alone, and training, which moves estimates, does not."""
    return hashlib.sha256(scorer.noise.floor[:4].astype("<f4").tobytes()).hexdigest()[:12]


class Excerpt(NamedTuple):
    samples: Array
    columns: tuple[Any, ...]


class Heard(NamedTuple):
    """One measured burst, apart from the batch that it came in."""

    at_s: float  # on the monitor's clock, which counts the time spent listening
    duration_s: float
    device: str  # the enrolled one that it claims to be, if any
    verdict: Verdict  # against that device, or else the likeliest
    word: str  # that verdict's, once doubt about the receiver is allowed for
    measured: Array  # each feature's value and variance: (2, features)
    votes: Array
    kind: str
    mode: str
    ssid: str
    message: str  # what rtl_433 decoded, as JSON
    packet: Message | None  # a sensor's symbols and phases
    excerpt: Excerpt | None  # only where alarms are saved
    by_bits: bool = False  # it bears no address, and claims its device by what that always sends

    @property
    def suspect(self) -> bool:
        return self.verdict.p_value < SUSPECT_P

    @property
    def time_s(self) -> float:
        """Unix time. An undated recording is heard now."""
        return time.time() if math.isnan(self.verdict.time_s) else self.verdict.time_s


class Who(NamedTuple):
    """The sender that evidence is kept on."""

    device: str
    addressed: bool  # else `device` is only the likeliest

    @property
    def claim(self) -> str | None:
        return self.device if self.addressed else None


class Transmission(NamedTuple):
    """One radio's repeats of a packet, and the middling one that stands for them."""

    typical: Heard
    repeats: Sequence[Heard]
    at_s: float  # of the first burst of its run, which may have been too poor to keep
    alone: bool = True  # else most bursts of its run were unlike it

    @property
    def measured(self) -> Array:
        """The typical repeat's, with median values so that one spoiled repeat moves nothing."""
        if len(self.repeats) < 3:
            return self.typical.measured
        values = column_medians(np.array([each.measured[0] for each in self.repeats]))[0]
        return np.array([values, self.typical.measured[1]])


def column_medians(rows: Array) -> tuple[Array, Array]:
    """Of each column's known values, and how many those are."""
    ordered = np.sort(rows, axis=0)
    counts = np.isfinite(ordered).sum(0)
    middles = np.take_along_axis(ordered, np.maximum([counts - 1, counts], 0) // 2, 0)
    return middles.mean(0), counts


def heard_in(
    assessed: Assessed,
    devices: Sequence[str],
    verdicts: Sequence[Verdict],
    words: Sequence[str],
    *,
    began_s: float,
    whole: Bursts | None,
) -> list[Heard]:
    """Each burst with its verdict. ``whole`` is the same bursts, where their samples are wanted."""
    bursts, estimates = assessed.bursts, assessed.estimates
    measured = np.stack([estimates.values, estimates.variances], axis=1)
    return list(
        map(
            Heard,
            (began_s + bursts.position / bursts.sample_rate).tolist(),
            (bursts.length / bursts.sample_rate).tolist(),
            devices,
            verdicts,
            words,
            map(np.ndarray.copy, measured),
            assessed.votes,
            estimates.kind,
            bursts.mode,
            bursts.ssid,
            bursts.message,
            estimates.message,
            _excerpts(whole) if whole else repeat(None),
        )
    )


def as_assessed(heard: Sequence[Heard]) -> Assessed:
    """Bursts that were not poor, to be judged again."""
    verdicts = [each.verdict for each in heard]
    columns: dict[str, Any] = {
        name: [getattr(each, name) for each in verdicts]
        for name in ("length", "snr_db", "carrier_hz", "time_s")
    }
    bursts = Bursts.from_rows(
        np.empty((len(heard), 0), np.complex64),
        position=[each.start for each in verdicts],
        mode=[each.mode for each in heard],
        **columns,
    )
    values, variances = np.stack([each.measured for each in heard], axis=1)
    kinds = np.array([each.kind for each in heard], object)
    votes = np.stack([each.votes for each in heard])
    return Assessed(bursts, Estimates(values, variances, kinds), votes)


def as_bursts(heard: Sequence[Heard], front_end: FrontEnd) -> Bursts | None:
    """The bursts with their samples, where those were kept."""
    if not (excerpts := [each.excerpt for each in heard if each.excerpt]):
        return None
    rows, values = zip(*excerpts, strict=True)
    columns = dict(zip(COLUMNS, zip(*values, strict=True), strict=True))
    sizes = np.array([len(row) for row in rows])
    return Bursts.from_flat(np.concatenate(rows), sizes, front_end=front_end, **columns)


def _excerpts(bursts: Bursts) -> Iterator[Excerpt]:
    ends = bursts.offset + bursts.size
    rows = (bursts.samples[span].copy() for span in map(slice, bursts.offset, ends))
    values = zip(*bursts.columns.values(), strict=True)
    return map(Excerpt, rows, values)


class Budget(NamedTuple):
    """The false alarms a day that all tests may raise together."""

    per_day: float

    @property
    def each(self) -> float:
        """The share of one test: noise, drift, a step, a replay or the schedule."""
        return self.per_day / 5

    def of_a_sitting(self, devices: int) -> float:
        """How rare a drift must be, which is taken to be drawn anew each hour for each device."""
        return self.each / (24 * devices)


class Traffic:
    """How many chances of a false alarm a day brings."""

    def __init__(self) -> None:
        self.times_s: deque[float] = deque(maxlen=256)
        self._count = 0

    def add(self, at_s: float) -> None:
        self.times_s.append(at_s)
        self._count += 1

    @property
    def daily(self) -> float:
        span_s = max(self.times_s[-1] - self.times_s[0], 1.0)
        # A few seconds say little of a day, so at first the budget is spread over what has come.
        so_far = self._count * (1 + math.log(self._count)) ** 2 / 2
        return min(len(self.times_s) * DAY_S / span_s, so_far)


class Cusum:
    """One sender's last transmissions, and a running test (Page's CUSUM) of whether they fit."""

    def __init__(self) -> None:
        self.recent: deque[Heard] = deque()
        self.traffic, self.nats = Traffic(), 0.0
        self.acquittals = self.skipped = 0
        self._samples = 0

    def add(self, heard: Heard, *, threshold: float) -> bool:
        """Take a transmission, and say whether it leaves the evidence at ``threshold`` or more."""
        self.recent.append(heard)
        self.traffic.add(heard.at_s)
        self._samples += _size(heard)
        while len(self.recent) > (_LEAST_KEPT if self._samples > _KEPT_SAMPLES else _KEPT):
            self._samples -= _size(self.recent.popleft())
        if not self.nats:
            self.acquittals = 0
        density = _EXPONENT * max(heard.verdict.p_value, 1e-100) ** (_EXPONENT - 1)
        step = math.log(1 - _INTRUDER_SHARE + _INTRUDER_SHARE * density)
        step = min(step, threshold / (LEAST_TRANSMISSIONS - 0.5))
        self.nats = min(max(self.nats + step, 0.0), 1.25 * threshold)
        return self.nats >= threshold and heard.suspect

    def due(self) -> bool:
        """Whether to look closely again. A sender that keeps being cleared is looked at less."""
        self.skipped += 1
        if self.skipped <= min(self.acquittals // 8, _KEPT):
            return False
        self.skipped = 0
        return True

    def forget_fits(self) -> None:
        """Keep only the latest run of misfits, or the last transmission."""
        fits = [at for at, each in enumerate(self.recent) if not each.suspect]
        for _ in range(min(fits[-1] + 1, len(self.recent) - 1) if fits else 0):
            self._samples -= _size(self.recent.popleft())

    def forget_measurements(self) -> None:
        """The sum of the evidence stays."""
        self.recent.clear()
        self._samples = 0

    def since(self, at_s: float) -> list[Heard]:
        return [each for each in self.recent if each.at_s >= at_s]


def _size(heard: Heard) -> int:
    return len(heard.excerpt.samples) if heard.excerpt else 0
