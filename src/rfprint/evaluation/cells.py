"""The unit of work: one training, tested at each of its SNRs and noise draws."""

from __future__ import annotations

import copy
import itertools
import logging
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp import degrade
from rfprint.evaluation.controls import CONTROLS
from rfprint.evaluation.recipe import ORIGINAL
from rfprint.evaluation.resources import alone_on_one_thread, watching_memory
from rfprint.evaluation.scatter import feature_scatters
from rfprint.evaluation.splits import Fold
from rfprint.evaluation.variants import Variant
from rfprint.methods import make_method
from rfprint.methods.base import Method, of_one_format
from rfprint.methods.physical import Physical
from rfprint.signals import family
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

NO_VERDICT = -1
VERDICTS = ("known", "unknown", "poor", "unproven")


@dataclass(frozen=True)
class Noise:
    """One draw of noise. Every method meets the same draws."""

    snr_db: float | str
    draw: int = 0
    white: bool = False
    retimed: bool = True


@dataclass(frozen=True, eq=False)
class Cell:
    """Holds indices and settings, never samples, so that it is cheap to send to a worker."""

    variants: tuple[Variant, ...]  # one method, or all the controls
    fold: Fold
    train_noise: Noise
    test_noises: tuple[Noise, ...]
    seed: int
    repeat: int = 0
    scatter: Sequence[str] | None = None  # set where features are plotted: see `Recipe.scatter`
    false_rejection_rate: float | None = None  # set where the test holds strangers to reject
    # For each number of shots, the bursts of new devices that are enrolled after training.
    enrolments: Mapping[int, Array] = field(default_factory=dict)

    @property
    def trials(self) -> list[tuple[Variant, int | None]]:
        """The variant and the number of shots of each outcome."""
        return list(itertools.product(self.variants, self.enrolments or (None,)))


@dataclass
class Outcome:
    """What one trial of a cell gave: JSON values, and arrays with a row for each test noise."""

    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


def run_cell(bursts: Bursts, cell: Cell) -> list[Outcome]:
    """Train and test each variant. One that cannot go on has an ``error`` among its facts."""
    # Made first, so that the libraries they load are held to one thread too.
    seed = (cell.seed + cell.train_noise.draw) % 2**31
    methods = [make_variant(variant, seed=seed) for variant in cell.variants]
    with alone_on_one_thread(), watching_memory() as peak_bytes, _quietly() as warnings:
        train = with_noise(bursts[cell.fold.train], cell.train_noise, seed=cell.seed, side="train")
        enrolments = [
            with_noise(bursts[rows], cell.train_noise, seed=cell.seed, side="enrolment")
            for rows in cell.enrolments.values()
        ]
        trials = []
        for method in methods:
            trial = _Trial(method, cell, np.unique(bursts.device))
            with trial.noting_refusal():
                trial.fit(train)
            trials += [trial.enrolled(train, few) for few in enrolments] or [trial]
        for noise in cell.test_noises:
            if running := [trial for trial in trials if "error" not in trial.facts]:
                test = with_noise(bursts[cell.fold.test], noise, seed=cell.seed, side="test")
            for trial in running:
                with trial.noting_refusal():
                    trial.test(train, test)
        shared = {"memory_bytes": peak_bytes(), "warnings": warnings}
        return [trial.outcome(shared) for trial in trials]


def make_variant(variant: Variant, *, seed: int) -> Method:
    if variant.outside is None and variant.method in CONTROLS:
        return CONTROLS[variant.method](seed=seed)
    return make_method(variant.outside or variant.method, **{"seed": seed, **variant.parameters})


def with_noise(bursts: Bursts, noise: Noise, *, seed: int, side: str) -> Bursts:
    """The training or test ``side`` of a fold under one draw of noise."""
    if noise.snr_db == ORIGINAL:
        return bursts.compact()
    rng = np.random.default_rng([seed, noise.draw, zlib.crc32(f"{side} {noise.snr_db}".encode())])
    noisy = degrade(bursts, snr_db=float(noise.snr_db), rng=rng, white=noise.white)
    return family(bursts.signal).synchronize(noisy) if noise.retimed else noisy


@contextmanager
def _quietly() -> Iterator[list[str]]:
    """Hold back what each of many trainings would log, and collect the warnings."""
    warnings: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and record.getMessage() not in warnings:
            warnings.append(record.getMessage())
        return False

    log.addFilter(keep)
    try:
        yield warnings
    finally:
        log.removeFilter(keep)


class _Trial:
    """One method on its way through a cell."""

    def __init__(self, method: Method, cell: Cell, devices: Array) -> None:
        self.method, self.cell, self.devices = method, cell, devices
        self.is_control = type(method) in CONTROLS.values()
        self.facts: dict[str, Any] = {}
        self.rows: dict[str, list[Any]] = {}

    @contextmanager
    def noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except RfprintError as error:
            self.facts["error"] = str(error)
        except Exception as error:
            if not self.cell.variants[0].outside:  # a fault of ours must not pass for a refusal
                raise
            self.facts["error"] = f"it raised {type(error).__name__}: {error}".splitlines()[0]

    @property
    def _compares_waveforms(self) -> bool:
        return not (self.is_control or isinstance(self.method, Physical))

    def fit(self, train: Bursts) -> None:
        from rfprint import model

        enrols = bool(self.cell.enrolments) and not self.is_control
        if enrols and not (self.method.embeds or isinstance(self.method, Physical)):
            raise RfprintError(
                "it cannot enrol a new device from a few shots; use physical or an embedding"
            )
        began_cpu_s, began_s = time.process_time(), time.perf_counter()
        if (rate := self.cell.false_rejection_rate) or enrols:
            self.model = model.train(
                train, self.method, false_rejection_rate=rate or 0.01, force=True
            )
            self.method = self.model.method
        elif not self.cell.enrolments:
            self.method.fit(of_one_format(train) if self._compares_waveforms else train)
        self.facts |= {
            "train_cpu_s": time.process_time() - began_cpu_s,
            "train_s": time.perf_counter() - began_s,
            "summary": self.method.summary(),
        }

    def enrolled(self, train: Bursts, few: Bursts) -> _Trial:
        """A copy of this trial that also knows the devices of ``few``."""
        trial = _Trial(self.method, self.cell, self.devices)
        trial.facts |= self.facts
        with trial.noting_refusal():
            if self.is_control:  # which is trained in a moment
                trial.method = copy.copy(self.method).fit(Bursts.concatenate([train, few]))
            elif "error" not in self.facts:
                trial.model = copy.deepcopy(self.model)
                trial.model.enroll(few, force=True)
        return trial

    def test(self, train: Bursts, test: Bursts) -> None:
        # No method can read an answer that it is not given.
        unlabelled = test.replace(device="", session="", sender="")
        began_cpu_s = time.process_time()
        answer = self._name if self.cell.false_rejection_rate is None else self._judge
        found = answer(unlabelled)
        found["cpu_s_per_burst"] = (time.process_time() - began_cpu_s) / len(test)
        if self.cell.scatter is not None and not self.rows:
            found |= feature_scatters(self.method, train, test, self.devices, self.cell.scatter)
        for name, row in found.items():
            self.rows.setdefault(name, []).append(row)

    def _name(self, test: Bursts) -> dict[str, Any]:
        if self.cell.enrolments and not self.is_control:
            roster = self.model.roster
            known, scores = (
                roster.devices,
                roster.log_likelihoods(self.model.estimates(test), test.time_s),
            )
        else:
            known, scores = self.method.classes_, self.method.log_likelihoods(test)
        if self._compares_waveforms:
            scores = np.where(self.method.comparable(test)[:, None], scores, np.nan)
        columns = np.searchsorted(self.devices, known)
        named = np.where(np.isnan(scores).any(1), NO_VERDICT, columns[scores.argmax(1)])
        found = {"named": named.astype(np.int32)}
        if not self.is_control:
            found["scores"] = np.full((len(test), len(self.devices)), np.nan, np.float32)
            found["scores"][:, columns] = scores
        return found

    def _judge(self, test: Bursts) -> dict[str, Any]:
        score, verdict = np.empty(len(test)), np.empty(len(test), np.int8)
        for judged in self.model.identify(test):
            score[list(judged.members)] = judged.score
            verdict[list(judged.members)] = VERDICTS.index(judged.verdict)
        return {"score": score, "verdict": verdict}

    def outcome(self, shared: dict[str, Any]) -> Outcome:
        arrays = {name: np.array(rows) for name, rows in self.rows.items()}
        return Outcome(self.facts | shared, arrays)
