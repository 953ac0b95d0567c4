"""Whom a sensor's burst claims to be, with no decoder: by the symbols that a device is known for.

It claims a device if it bears all the symbols that the device always sends, which hold its id, or
if it says just what the device has lately said.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from rfprint.scoring.digests import LEAST_STEPS
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_FIXED, _COMMON = 0.95, 0.2  # shares: of a form's bursts with a symbol; of all bursts with a form
_LEAST_CHANGES = 4  # of symbol; a preamble or a wake-up tone has none, and is every unit's
_LATEST = 64
_SHIFT = 2  # pulses at a burst's start, which a receiver may miss


def forms_of(digests: Array) -> Array:
    """For each usual protocol and length, a digest with -1 for the symbols that change."""
    rows = defaultdict(list)
    for at, key in enumerate(digests[["protocol", "size"]].tolist()):
        rows[key].append(at)
    forms = [digests[:0]]
    for (_, size), own in rows.items():
        symbols = digests["symbols"][own, :size]
        if len(own) >= _COMMON * len(digests):
            usual = np.array([np.bincount(e[e >= 0], minlength=1).argmax() for e in symbols.T])
            fixed = (symbols == usual).sum(0) >= np.maximum(_FIXED * (symbols >= 0).sum(0), 1)
            # Against the last but one, so that an alternating preamble counts for nothing.
            if (fixed[2:] & fixed[:-2] & (usual[2:] != usual[:-2])).sum() >= _LEAST_CHANGES:
                forms.append(digests[own[:1]])
                forms[-1]["symbols"][0, :size] = np.where(fixed, usual, -1)
    return np.concatenate(forms)


def says_something(digest: np.void) -> bool:
    return bool(np.count_nonzero(np.diff(digest["symbols"][: digest["size"]])) >= _LEAST_CHANGES)


def bears(digest: np.void, others: Array) -> bool:
    """Whether a burst has the protocol and the symbols of any of the latest of these."""
    others = others[-_LATEST:]
    sizes = others["size"] * (others["protocol"] == digest["protocol"])
    return _any_alike(digest["symbols"], int(digest["size"]), others["symbols"], sizes)


@kernel
def _any_alike(symbols: Array, size: int, their_symbols: Array, sizes: Array) -> bool:
    """The last symbol is left out, as the end of a packet shapes it."""
    for row in range(len(sizes)):
        if abs(sizes[row] - size) > _SHIFT:
            continue
        for shift in range(-_SHIFT, _SHIFT + 1):
            stated = alike = 0
            for at in range(max(0, -shift), min(size, sizes[row] - shift) - 1):
                own, its = symbols[at], their_symbols[row, at + shift]
                if min(own, its) >= 0 and own != its:
                    break
                stated, alike = stated + (its >= 0), alike + (own == its and its >= 0)
            else:
                if alike >= max(LEAST_STEPS - _SHIFT, 0.9 * stated):
                    return True
    return False
