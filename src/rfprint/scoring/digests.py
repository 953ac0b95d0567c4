"""A small digest of what a sensor's burst says, and of its carrier's phase as it says it.

A resonator starts each pulse at a new phase, so no two of its bursts share their phase steps. A
replay has the original's, but for the noise of hearing it again.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Message
from rfprint.support.arrays import Array, group_members
from rfprint.support.jit import kernel

STEPS = 128  # from pulse to pulse, or symbol to symbol
LEAST_STEPS = 16
KEPT_REPEATS = 6
# docs/files.md describes each field.
DIGEST = np.dtype(
    [
        *(("transmission", "<i8"), ("protocol", "<u4"), ("time_s", "<f8"), ("gap_s", "<f4")),
        *(("snr_db", "<f4"), ("novelty", "<f4"), ("own", "?"), ("size", "<i2")),
        *(("symbols", "i1", STEPS), ("steps", "<i2", STEPS)),
    ]
)
NO_DIGESTS = np.empty(0, DIGEST)

_CLASSES = 11  # of a pulse, and of a gap
_PER_RADIAN = 2**15 / math.pi
_LATEST, _WHOLE = 48, 0.8  # digests; the share of its symbols that a repeat must have
_ENROLLED = 512  # of each device
# Noise gives a pair of bursts a phase variance of 1 / SNR where a phase is one sample's, as in FSK,
# and less where it is a pulse's mean. Slicing errors add to it.
_NOISE_MARGIN = 5.0


def digest(messages: Sequence[Message | None], **fields: object) -> Array:
    """One for each message. Its ``size`` is zero where that has too few steps, or is none."""
    digests = np.zeros(len(messages), DIGEST)
    digests["novelty"] = digests["gap_s"] = np.nan
    for name, values in fields.items():
        digests[name] = values
    for at, message in enumerate(messages):
        if message is None or (size := min(len(message.phases) - 1, STEPS)) < LEAST_STEPS:
            continue
        symbols, phases = message.symbols, message.phases[: size + 1]
        # What lies between two phases: a pulse and its gap, or the halves of two symbols.
        stride = 1 if len(symbols) == len(message.phases) else 2
        first, second = symbols[::stride][:size], symbols[1::stride][:size]
        known = (first >= 0) & (second >= 0) & (np.maximum(first, second) < _CLASSES)
        own = digests[at]
        own["protocol"], own["size"] = zlib.crc32(message.protocol.encode()), size
        own["symbols"][:size] = np.where(known, first * _CLASSES + second, -1)
        own["steps"][:size] = np.angle(phases[1:] * phases[:-1].conj()) * (_PER_RADIAN - 0.1)
    return digests


def noise_variance(snr_db: Array) -> Array:
    variance: Array = 10 ** (-snr_db.astype(float) / 10)
    return variance


def compare(new: np.void, earlier: Array) -> tuple[Array, Array, float]:
    """Hold a digest against earlier ones.

    Gives the phase variance between them in rad², which is infinite unless they say the same; the
    part of it that noise may explain; and the digest's novelty: the least variance beyond noise,
    over as much as any of them says alike.
    """
    size, symbols, steps = int(new["size"]), earlier["symbols"], earlier["steps"]
    sizes = np.minimum(earlier["size"], size) * (earlier["protocol"] == new["protocol"])
    variances, shared = _variances(new["symbols"], new["steps"], symbols, steps, sizes)
    noise = (noise_variance(earlier["snr_db"]) + noise_variance(new["snr_db"])) / 2
    novelty = float(np.min(variances - _NOISE_MARGIN * noise, initial=np.inf))
    whole = np.where(shared >= _WHOLE * size, variances, np.inf)
    return whole, noise, max(novelty, 0.0) if novelty < np.inf else np.nan


@kernel
def _variances(
    symbols: Array, steps: Array, their_symbols: Array, their_steps: Array, sizes: Array
) -> tuple[Array, Array]:
    """Over the symbols that begin both. Each class of step has its own mean, as carriers differ."""
    variances, shared = np.full(len(sizes), np.inf), np.zeros(len(sizes), np.int64)
    sums = np.zeros(_CLASSES**2, np.complex128)
    for row in range(len(sizes)):
        end = 0
        while end < sizes[row]:
            own, its = symbols[end], their_symbols[row, end]
            if own != its and min(own, its) >= 0:
                break
            end += 1
        if end < LEAST_STEPS:
            continue
        # The latest show how novel it is. Of the rest, only a likely original is worth the work.
        if row < len(sizes) - _LATEST and (
            end < _WHOLE * sizes[row] or _plainly_differ(symbols[:end], steps, their_steps[row])
        ):
            continue
        count, classes, length = 0, 0, 0.0
        for at in range(end):
            if min(symbols[at], their_symbols[row, at]) >= 0:
                angle = (np.int64(steps[at]) - their_steps[row, at]) / _PER_RADIAN
                sums[symbols[at]] += complex(math.cos(angle), math.sin(angle))
                count += 1
        for at in range(end):
            if symbols[at] >= 0 and sums[symbols[at]] != 0:
                classes, length = classes + 1, length + abs(sums[symbols[at]])
                sums[symbols[at]] = 0
        if count >= max(LEAST_STEPS, 2 * classes):
            variances[row], shared[row] = (count - length) / (count - classes), count
    return variances, shared


@kernel
def _plainly_differ(symbols: Array, steps: Array, their_steps: Array) -> bool:
    """Whether the two drift a quarter turn apart, between like steps, more than twice."""
    far = 0
    for at in range(2, len(symbols)):
        before = at - 1 if symbols[at - 1] == symbols[at] else at - 2
        if symbols[before] == symbols[at] >= 0:
            apart = np.int64(steps[at]) - their_steps[at] - steps[before] + their_steps[before]
            far += 2**14 < apart % 2**16 < 3 * 2**14
            if far > 2:
                return True
    return False


def spread(digests: Array, most: int = KEPT_REPEATS) -> Array:
    """So many of a transmission's repeats, from its first to its last."""
    if len(digests) <= most:
        return digests
    chosen: Array = digests[np.linspace(0, len(digests) - 1, most).round().astype(int)]
    return chosen


def enrolled_digests(
    bursts: Bursts, messages: Array | None, earlier: dict[str, Array]
) -> dict[str, Array]:
    """Each device's latest digests: the ``earlier`` ones, and those of labelled bursts."""
    if messages is None:
        return earlier
    fields = {"transmission": bursts.transmission, "time_s": bursts.time_s, "snr_db": bursts.snr_db}
    digests, found = digest(messages.tolist(), own=True, **fields), dict(earlier)
    at_s = bursts.position / bursts.sample_rate
    for device in np.unique(bursts.device[digests["size"] > 0]):
        rows = np.flatnonzero((bursts.device == device) & (digests["size"] > 0))
        numbers = np.unique(bursts.transmission[rows], return_inverse=True)[1]
        runs = sorted((rows[members] for members in group_members(numbers)), key=lambda r: r[0])
        for before, run in zip([None, *runs], runs, strict=False):
            if before is not None and bursts.file[before[0]] == bursts.file[run[0]]:
                digests["gap_s"][run[0]] = at_s[run[0]] - at_s[before[0]]
            elif before is not None:
                digests["gap_s"][run[0]] = bursts.time_s[run[0]] - bursts.time_s[before[0]]
        known = found.get(device, NO_DIGESTS)
        fresh = [
            spread(digests[run])
            for run in runs
            if digests["transmission"][run[0]] not in known["transmission"]
        ]
        found[device] = own = np.concatenate([known, *fresh])[-_ENROLLED:]
        for at in range(max(len(own) - sum(map(len, fresh)), 1), len(own)):
            own["novelty"][at] = compare(own[at], own[:at])[2]
    return found
