"""What the model says of one burst or pool."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.support.arrays import Array
from rfprint.support.json_values import json_value

# What `verify` says in the place of `identify`'s words.
CLAIM_WORDS = {"known": "match", "unknown": "mismatch"}


@dataclass(frozen=True)
class Verdict:
    """One line of ``identify`` or ``verify``.

    ``score``, ``p_value`` and ``deviations`` concern the claimed device where one is enrolled,
    and otherwise ``best``.
    """

    file: str
    start: int  # the first burst's first sample, or its row in a table
    length: int  # from there to the last burst's end; in a table, the first row's samples
    bursts: int
    best: str
    verdict: str  # known, unknown or poor; from verify: match, mismatch, poor or unclaimed
    score: float  # natural-log likelihood ratio of this device against a stranger
    p_value: float  # how often the real device would fit this badly
    snr_db: float
    carrier_hz: float
    sender: str | None
    claimed: str | None
    reason: str | None
    verified: bool = field(repr=False)  # whether a claim was checked
    members: Array = field(repr=False, compare=False)  # indices into the bursts that were given
    deviations: Array = field(repr=False, compare=False)  # per feature, in standard deviations

    def to_dict(self) -> dict[str, Any]:
        """The line that ``--json`` prints. Unknown numbers are None."""
        hidden = {"verified", "members", "deviations"} | (set() if self.verified else {"claimed"})
        return {name: json_value(value) for name, value in vars(self).items() if name not in hidden}


def explain(
    features: Sequence[Feature], *, measured: Array, enrolled: Array, scales: Array, blame: Array
) -> str:
    """Name the features that fit worst: ``IQ imbalance 0.21 dB, enrolled -0.08 ± 0.03``."""
    clauses = []
    for column in np.argsort(-blame)[:2]:
        if blame[column] >= blame.max() / 2:
            feature, scale = features[column], scales[column]
            places = max(0, -math.floor(math.log10(scale / 2)))
            value = f"{measured[column]:.{places}f} {feature.unit}".strip()
            usual = f"{enrolled[column]:.{places}f} ± {scale:.{places}f}"
            clauses.append(f"{feature.label} {value}, enrolled {usual}")
    return "; ".join(clauses)
