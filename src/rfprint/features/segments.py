"""Cutting bursts into segments, and taking out their level and common phase."""

import numpy as np

from rfprint.dsp import normalize_peak
from rfprint.support.arrays import Array
from rfprint.support.checks import whole_number
from rfprint.support.errors import RfprintError
from rfprint.support.jit import kernel

SHORTEST = 8


def segment_length(length: int, *, longest: int) -> int:
    """The length of the fewest equal segments, none over ``longest``, that a burst holds."""
    return length // -(-length // whole_number("segment", longest, 2 * SHORTEST))


def cut(rows: Array, *, longest: int) -> Array:
    """(bursts, samples) to complex128 (bursts, segments, length), each burst peaking at one.

    Fewer samples than there are segments are dropped from the end.
    """
    length, count = segment_length(rows.shape[1], longest=longest), -(-rows.shape[1] // longest)
    kept = rows[:, : count * length].astype(np.complex128)
    return normalize_peak(kept).reshape(len(rows), count, length)


def remove_common_phase(samples: Array, *, reference: Array | None = None) -> Array:
    """Turn each row of (..., samples) to a phase that depends only on its own shape.

    With a ``reference`` waveform, that is the best match to it. Without one, the opening stretch
    that adds up most strongly is made real and positive; where samples lie along one line, as
    BPSK's do, that only picks the sign, and the whole row gives the line.
    """
    if reference is not None:
        anchor = (samples * reference.conj()).sum(-1, keepdims=True)
    else:
        rows = np.ascontiguousarray(samples, np.complex128).reshape(-1, samples.shape[-1])
        anchor = _own_anchors(rows).reshape(*samples.shape[:-1], 1)
    turned: Array = samples * np.exp(-1j * np.angle(anchor))
    return turned


@kernel
def _own_anchors(rows: Array) -> Array:
    anchors = np.zeros(len(rows), np.complex128)
    for row in range(len(rows)):
        running = squared = 0j
        energy = strongest = 0.0
        for at, sample in enumerate(rows[row]):
            running, squared = running + sample, squared + sample * sample
            energy += sample.real**2 + sample.imag**2
            strength = (running.real**2 + running.imag**2) / (at + 1)
            if strength > strongest:
                strongest, anchors[row] = strength, running
        if abs(squared) > 0.6 * energy:
            line = np.sqrt(squared)
            anchors[row] = -line if (anchors[row] * line.conjugate()).real < 0 else line
    return anchors


def aligned_segments(rows: Array, *, longest: int, reference: Array | None = None) -> Array:
    """:func:`cut`, with each segment's common phase removed. ``reference`` is one whole burst."""
    if reference is not None:
        if np.shape(reference) != rows.shape[1:]:
            raise RfprintError(
                f"the reference has shape {np.shape(reference)}; give one burst of "
                f"{rows.shape[1]} samples"
            )
        reference = cut(np.asarray(reference)[None], longest=longest)
    return remove_common_phase(cut(rows, longest=longest), reference=reference)


def common_waveform(rows: Array, *, longest: int) -> Array:
    """The waveform that (bursts, samples) share whatever their phases, to serve as a reference."""
    segments = cut(rows, longest=longest)
    shared = segments[np.sum(np.abs(segments) ** 2, (1, 2)).argmax()]
    for _ in range(4):
        shared = remove_common_phase(segments, reference=shared).mean(0)
    whole = remove_common_phase(shared).reshape(-1)
    return np.pad(whole, (0, rows.shape[1] - len(whole))).astype(np.complex64)
