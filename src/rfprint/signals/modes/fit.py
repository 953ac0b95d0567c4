"""A frame against the one remade from its bits: the path of its phase, and its pulses' shape.

Each pulse's phase is fitted with a parabola over each of three fixed spans. With the phase taken
off, the samples are fitted by least squares to a level that droops, and to one shape for all
rising edges and one for all falling. Each is a Gaussian step plus its first derivatives (a
Gram-Charlier series), whose coefficients are the true edge's moments: its delay, its duration.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import eval_hermitenorm, ndtr

from rfprint.signals.framed.format import Frames
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

SPANS = np.array([0, 32, 128, 240])  # chips: the turn-on, the rest of a short frame, of a long one
RESOLVED = 3  # samples a chip, from which a pulse shows more than its time and area

_ORDERS = 4
_LAGS = (-4, -3, -2, 2, 3, 4)  # samples, at which echoes and the receiver's ringing are fitted
DROOP, CLOCK, RISE, FALL, LEVEL = 0, 1, 2, 2 + _ORDERS, 2 + 2 * _ORDERS
TERMS = LEVEL + 1 + len(_LAGS)

# The rms duration of an edge: the standard's 100 ns rise, and what a receiver's filter adds.
_EDGE_CHIPS, _EDGE_SAMPLES = 0.08, 0.45
_REACH, _STEPS = 4, 256  # an edge is tabled out to so many deviations, each in so many steps
_GRID = np.linspace(-_REACH, _REACH, 2 * _REACH * _STEPS + 1)
_BELL = np.exp(-(_GRID**2) / 2) / math.sqrt(2 * np.pi)
_EDGE = np.stack([ndtr(_GRID), *(eval_hermitenorm(n, _GRID) * _BELL for n in range(_ORDERS))], 1)
_RIDGE = 0.02  # a slow capture sees an edge at too few instants to tell every term from the others
_MEMORY = 0.8  # from pulse to pulse, of the phase against which the next is unwrapped
_SMOOTH_RAD = 0.3  # rms; within it the path is a better guess at a pulse's phase than its own


class Path(NamedTuple):
    """In radians and chips."""

    parabolas: Array  # (frames, spans, 3), about each span's middle; NaN unless that is reached
    variances: Array
    scatter: Array  # the variance of a pulse's phase about them
    within: Array  # the frequency within pulses
    phases: Array  # (frames, chips): each pulse's, in the chips that it is on for


class Shape(NamedTuple):
    terms: Array  # (frames, TERMS), as shares of the level
    covariance: Array
    noise: Array  # of one sample's I or Q, over the level's square
    deviation: float  # of the Gaussian step, in chips


def fit_path(frames: Frames) -> Path:
    phases, within = _pulses(*frames.baseband, frames.symbols, frames.counts)
    on = frames.symbols * (np.arange(SPANS[-1]) < frames.counts[:, None])
    parabolas, spreads = np.zeros((2, len(on), 3, 3))
    squares = np.zeros(len(on))
    for span, middle in enumerate((SPANS[1:] + SPANS[:-1]) / 2):
        own = slice(SPANS[span], SPANS[span + 1])
        powers = (np.arange(own.start, own.stop) + 0.5 - middle)[:, None] ** np.arange(5)
        moments = (on[:, own] @ powers)[:, np.add.outer(range(3), range(3))]
        inverse, powers = np.linalg.inv(moments + 1e-6 * np.eye(3)), powers[:, :3]
        fitted = np.vecdot(inverse, ((on[:, own] * phases[:, own]) @ powers)[:, None])
        squares += (on[:, own] * (phases[:, own] - fitted @ powers.T) ** 2).sum(1)
        parabolas[:, span] = np.where(frames.counts[:, None] > middle, fitted, np.nan)
        spreads[:, span] = np.diagonal(inverse, axis1=1, axis2=2)
    scatter = squares / np.maximum(on.sum(1) - np.isfinite(parabolas).sum((1, 2)), 1)
    return Path(parabolas, scatter[:, None, None] * spreads, scatter, within, phases)


def fit_shape(frames: Frames, path: Path) -> Shape:
    per_chip = frames.baseband.per_symbol
    deviation = math.hypot(_EDGE_CHIPS, _EDGE_SAMPLES / per_chip)
    # Taking off each pulse's own phase would mix echoes into the shape, so it is the second choice.
    smooth = path.scatter < _SMOOTH_RAD**2
    sums = _shape_sums(
        *frames.baseband, frames.symbols, frames.counts, deviation,
        np.nan_to_num(path.parabolas), path.phases, path.within * (per_chip >= RESOLVED), smooth,
    ).astype(float)  # fmt: skip
    heard = sums[:, :TERMS, TERMS:] @ [1, 1j]
    inverse = np.linalg.inv(sums[:, :TERMS, :TERMS] + _RIDGE * np.eye(TERMS))
    terms = np.vecdot(inverse, heard[:, None])
    left = sums[:, -2, -2] + sums[:, -1, -1] - np.vecdot(terms, heard).real
    level = terms[:, LEVEL:].sum(1) + 1e-30
    noise = left.clip(0) / (2 * frames.counts * per_chip) / np.abs(level) ** 2
    return Shape(terms / level[:, None], inverse * noise[:, None, None], noise, deviation)


@kernel
def _pulses(
    samples: Array, per_chip: float, origin: Array, sent: Array, counts: Array
) -> tuple[Array, Array]:
    """The unwrapped phase of each chip that is on, and the frequency within pulses."""
    phases, within, lag = np.zeros(sent.shape), np.zeros(len(sent)), max(int(per_chip / 3), 1)
    for row in range(len(samples)):
        heard, recent, turn, usual = samples[row], 0j, 0j, 0.0
        for chip in np.flatnonzero(sent[row, : counts[row]]):
            first, total = origin[row] + chip * per_chip + 0.5, 0j
            for at in range(int(first), min(int(first + per_chip) + 1, len(heard))):
                total += heard[at] * (min(at + 1, first + per_chip) - max(at, first))
            # Pairs of samples that lie about the chip's middle, and so within one pulse.
            for at in range(int(first), min(int(first + per_chip), len(heard) - lag)):
                turn += heard[at - lag // 2 + lag] * np.conj(heard[at - lag // 2])
            recent = _MEMORY * recent + total
            step = np.angle(recent) - usual
            usual += step - 2 * np.pi * np.rint(step / (2 * np.pi))
            phases[row, chip] = usual + np.angle(total * np.conj(recent))
        within[row] = np.angle(turn) * per_chip / lag
    return phases, within


@kernel
def _shape_sums(
    samples: Array, per_chip: float, origin: Array, sent: Array, counts: Array, deviation: float,
    parabolas: Array, phases: Array, within: Array, smooth: Array,
) -> Array:  # fmt: skip
    """The products of the terms, and of I and Q with the phase taken off, with each other."""
    sums = np.zeros((len(samples), TERMS + 2, TERMS + 2), np.float32)
    design = np.empty((samples.shape[1], TERMS + 2), np.float32)
    levels = np.empty(samples.shape[1], np.float32)
    for row in range(len(samples)):
        own, design[:], levels[:] = sent[row, : counts[row]], 0, 0
        _remake(own, origin[row], per_chip, deviation * per_chip, levels, design)
        # A row may begin within the first pulse, and end within the last.
        begins = int(origin[row] + per_chip) + 1
        ends = max(min(int(origin[row] + (len(own) - 1) * per_chip), len(design) - 4), begins)
        for at in range(begins, ends):
            time, terms = (at - origin[row]) / per_chip, design[at]
            terms[LEVEL] = levels[at]
            for term, lag in enumerate(_LAGS):
                terms[LEVEL + 1 + term] = levels[at - lag]
            # Both count over a short frame, so that a long one gives the same.
            terms[DROOP] = levels[at] * (time / SPANS[2] - 0.5)
            terms[CLOCK] = (terms[RISE] + terms[FALL]) * (time / SPANS[2] - 0.5)
            if smooth[row]:
                span = (time >= SPANS[1]) + (time >= SPANS[2])
                time -= (SPANS[span] + SPANS[span + 1]) / 2
                a, b, c = parabolas[row, span]
                phase = a + time * (b + time * c)
            else:
                chip = int(time)
                chip += 0 if own[chip] else 1 if time - chip > 0.5 else -1
                phase = phases[row, chip] + within[row] * (time - chip - 0.5)
            angle = np.float32(phase)
            value = samples[row, at] * complex(np.cos(angle), -np.sin(angle))
            terms[TERMS], terms[TERMS + 1] = value.real, value.imag
        np.dot(design[begins:ends].T, design[begins:ends], sums[row])
    return sums


@kernel
def _remake(
    sent: Array, origin: float, per_chip: float, scale: float, levels: Array, design: Array
) -> None:
    """Add the chips with Gaussian edges to ``levels``, and each edge's terms to ``design``."""
    before, filled = 0, 0
    for chip in range(len(sent) + 1):
        now = int(sent[chip]) if chip < len(sent) else 0
        centre = origin + chip * per_chip
        for at in range(filled, min(int(centre) + 1, len(levels))):
            levels[at] += before
        sign, before, filled = now - before, now, int(centre) + 1
        last = min(int(centre + _REACH * scale) + 1, len(levels)) if sign else 0
        for at in range(max(int(centre - _REACH * scale) + 1, 0), last):
            place = int(((at - centre) / scale + _REACH) * _STEPS + 0.5)
            levels[at] += sign * (_EDGE[place, 0] - (at >= filled))
            for order in range(_ORDERS):
                design[at, (RISE if sign > 0 else FALL) + order] += sign * _EDGE[place, order + 1]
