"""What the model says of one burst or pool."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from rfprint.support.arrays import Array
from rfprint.support.json_values import json_value

# What `verify` says in the place of `identify`'s words. Both say `unproven` and `poor`.
CLAIM_WORDS = {"known": "match", "unknown": "mismatch"}
_HIDDEN = {"time_s", "verified", "members", "deviations"}


@dataclass(frozen=True)
class Verdict:
    """One line of ``identify`` or ``verify``.

    ``score``, ``p_value`` and ``deviations`` concern the claimed device where one is enrolled,
    and otherwise ``best``.
    """

    file: str
    start: int  # the first burst's first sample, or its row in a table
    start_s: float | None  # the seconds into its file; None in a table
    length: int  # from there to the last burst's end; in a table, the first row's samples
    bursts: int
    transmission: int = field(compare=False)  # the first burst's, which its repeats share
    best: str
    verdict: str  # known, unproven, unknown or poor; from verify see CLAIM_WORDS, or unclaimed
    score: float  # natural-log likelihood ratio of this device against another radio
    p_value: float  # how often the real device would fit this badly
    snr_db: float
    carrier_hz: float
    receiver_ppm: float | None  # by which carriers read high, and was taken off; None if unknown
    sender: str | None
    claimed: str | None
    cause: str | None  # of a poor verdict, in one word
    reason: str | None
    time_s: float = field(repr=False, compare=False)  # Unix time of the first burst, or NaN
    verified: bool = field(repr=False)  # whether a claim was checked
    members: Array = field(repr=False, compare=False)  # indices into the bursts that were given
    deviations: Array = field(repr=False, compare=False)  # per feature, in standard deviations
    frame_type: str | None = None  # the commonest of its bursts', such as deauthentication

    @property
    def time(self) -> str | None:
        """When it was recorded, in ISO 8601."""
        if not (math.isfinite(self.time_s) and 0 <= self.time_s < 1e11):
            return None
        return datetime.fromtimestamp(self.time_s, UTC).isoformat(timespec="microseconds")

    def to_dict(self) -> dict[str, Any]:
        """The line that ``--json`` prints. Unknown numbers are None."""
        hidden = _HIDDEN if self.verified else _HIDDEN | {"claimed"}
        shown = {name: each for name, each in vars(self).items() if name not in hidden}
        line: dict[str, Any] = json_value(shown | {"time": self.time})
        return line
