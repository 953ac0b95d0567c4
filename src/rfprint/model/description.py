"""A model's enrolled devices, for ``inspect``."""

from typing import Any

import numpy as np

from rfprint.scoring import Scorer
from rfprint.support.json_values import json_value

# A pair is too alike when more than this share of single bursts would be swapped.
_ALIKE_CONFUSION = 0.05


def describe(scorer: Scorer, senders: dict[str, str]) -> dict[str, Any]:
    """Each device's addresses, sessions and fingerprint, and the pairs that are too alike."""
    profiles, enrolment = scorer.profiles, scorer.enrolment
    names = [feature.name for feature in scorer.features]
    devices: dict[str, dict[str, Any]] = {
        device: {
            "name": device,
            "senders": [],
            "bursts": 0,
            "sessions": [],
            "fingerprint": dict(zip(names, map(json_value, mean), strict=True)),
        }
        for device, mean in zip(profiles.devices, profiles.mean, strict=True)
    }
    for sender, device in senders.items():
        devices[device]["senders"].append(sender)
    for row, device in enumerate(enrolment.device):
        count = int(enrolment.bursts[row])
        devices[device]["bursts"] += count
        devices[device]["sessions"].append(
            {
                "name": enrolment.session[row],
                "bursts": count,
                "snr_db": json_value(enrolment.snr_db[row]),
                "time_s": json_value(enrolment.time_s[row]),
            }
        )
    confusions = np.triu(scorer.confusions(), 1)
    pairs = np.argwhere(confusions > _ALIKE_CONFUSION)
    pairs = pairs[np.argsort(-confusions[pairs[:, 0], pairs[:, 1]])]
    return {
        "features": names,
        "devices": list(devices.values()),
        "too_alike": [
            {"devices": profiles.devices[pair].tolist(), "confusion": float(confusions[*pair])}
            for pair in pairs
        ],
    }
