"""A model's enrolled devices, for ``inspect``."""

from typing import Any

import numpy as np

from rfprint.scoring import Roster, Scorer
from rfprint.scoring.protection import confusions, protections
from rfprint.support.arrays import Array
from rfprint.support.json_values import json_value

# A pair is too alike when more than this share of single bursts would be swapped.
_ALIKE_CONFUSION = 0.05


def describe(
    roster: Roster,
    senders: dict[str, str],
    rates: tuple[float, float],
    center_hz: float | None,
    time_s: float,
) -> dict[str, Any]:
    """Each device's addresses, sessions, fingerprint and protection, and the pairs too alike.

    A device that sends several kinds of burst is described by the commonest. ``rates`` are those
    of false rejection and acceptance.
    """
    devices: dict[str, dict[str, Any]] = {}
    pairs: list[dict[str, Any]] = []
    for kind, scorer in roster.kinds.items():
        for own in _devices(scorer, kind, rates, center_hz, time_s):
            both = sorted(
                [own, *filter(None, [devices.get(own["name"])])], key=lambda d: -d["bursts"]
            )
            kinds = [kind for each in both for kind in each["kinds"]]
            devices[own["name"]] = both[0] | {"kinds": kinds}
        shares = np.triu(confusions(scorer), 1)
        pairs += [
            {"devices": scorer.profiles.devices[pair], "confusion": shares[*pair]}
            for pair in np.argwhere(shares > _ALIKE_CONFUSION)
        ]
    for sender, device in senders.items():
        devices[device]["senders"].append(sender)
    described: dict[str, Any] = json_value(
        {
            "features": [feature.name for feature in roster.features],
            "devices": [devices[name] for name in roster.devices],
            "too_alike": sorted(pairs, key=lambda pair: -pair["confusion"]),
        }
    )
    return described


def true_carriers_hz(scorer: Scorer, center_hz: float | None) -> Array:
    """Each device's enrolled carrier as a radio frequency, or NaN."""
    names, mean = [feature.name for feature in scorer.features], scorer.profiles.mean
    offsets = mean[:, names.index("carrier_hz")] if "carrier_hz" in names else np.nan * mean[:, 0]
    true_hz: Array = offsets + (center_hz or np.nan)
    return true_hz


def _devices(
    scorer: Scorer, kind: str, rates: tuple[float, float], center_hz: float | None, time_s: float
) -> list[dict[str, Any]]:
    profiles, table = scorer.profiles, scorer.enrolment
    names = [feature.name for feature in scorer.features]
    tolerances = np.sqrt(profiles.threshold_variance + profiles.burst_variance)
    devices = []
    for at, protection in enumerate(protections(scorer, *rates, time_s)):
        own = table[table.device == profiles.devices[at]]
        columns = own.session, own.bursts, own.snr_db, own.time_s, own.left_out
        devices.append(
            {
                "name": profiles.devices[at],
                "kinds": [kind],
                "senders": [],
                "frequency_hz": true_carriers_hz(scorer, center_hz)[at],
                "bursts": own.bursts.sum(),
                "sessions": [
                    dict(zip(("name", "bursts", "snr_db", "time_s", "left_out"), row, strict=True))
                    for row in zip(*columns, strict=True)
                ],
                "fingerprint": dict(zip(names, profiles.mean[at], strict=True)),
                "tolerances": dict(zip(names, tolerances[at], strict=True)),
                "protection": protection._asdict(),
            }
        )
    return devices
