"""Scores put into words: why a pool does not fit, and what would make a fit prove more."""

import math

import numpy as np

from rfprint.scoring.copier import is_analogue
from rfprint.scoring.noise import Pooled
from rfprint.scoring.scorer import Fit, Scorer, proof_log_ratio
from rfprint.support.arrays import Array

_ABSURD_SPREADS = 30  # no radio of the model lies this far off, so the value measures nothing
_POOL = 10
WEAK_REMEDY = "a stronger signal, or a pool of bursts, would show more"
_REMEDIES = (
    WEAK_REMEDY,
    "enrolling stronger or more bursts would show more",
    "enrolling sessions on more days would narrow its tolerances",
    "radios of this model differ too little in what this receiver shows",
)
_WORTHWHILE_NATS = 0.5


def explain(scorer: Scorer, pooled: Pooled, fit: Fit, pool: int, device: int) -> str:
    """Name the features that fit worst: ``IQ imbalance 0.21 dB, enrolled -0.08 ± 0.03``."""
    blame, profiles, clauses = fit.blame[pool], scorer.profiles, []
    for column in np.argsort(-blame)[:2]:
        if blame[column] < blame.max() / 2 or not blame[column]:
            continue
        feature, scale = scorer.features[column], fit.scales[pool, column]
        measured, enrolled = pooled.values[pool, column], profiles.mean[device, column]
        reach = _ABSURD_SPREADS * math.sqrt(profiles.fleet_variance[column])
        if abs(measured - enrolled) > reach and not feature.imitable:
            clauses.append(f"its {feature.label} is unlike that of any radio of this model")
        elif feature.name == "carrier_hz":  # whose zero is only where some receiver was tuned
            places, side = decimals(scale), "above" if measured > enrolled else "below"
            offset = f"{abs(measured - enrolled):.{places}f} {feature.unit}"
            tolerance = f"tolerance ± {scale:.{places}f}"
            clauses.append(f"{feature.label} {offset} {side} the enrolled one, {tolerance}")
        else:
            places = decimals(scale)
            value = f"{measured:.{places}f} {feature.unit}".strip()
            usual = f"{enrolled:.{places}f} ± {scale:.{places}f}"
            clauses.append(f"{feature.label} {value}, enrolled {usual}")
    return "; ".join(clauses)


def decimals(tolerance: float) -> int:
    """The places to which a value of this tolerance is worth printing."""
    return max(0, -math.floor(math.log10(tolerance / 2)))


def flawless(scorer: Scorer, devices: Array, false_acceptance_rate: float) -> list[str]:
    """Why not even a pool of each device's bursts would beat a copier, or else nothing."""
    beaten = scorer.copier.typical_ratio(devices, pool=_POOL) >= proof_log_ratio(
        false_acceptance_rate
    )
    shown = ~np.isnan(scorer.profiles.mean[devices][:, is_analogue(scorer.features)]).all(1)
    why = np.where(
        shown,
        "its oscillator has too little frequency pull or slide to tell it from one",
        "no frequency pull or slide could be measured at its enrolment",
    )
    reasons: list[str] = np.where(beaten, "", why).tolist()
    return reasons


def remedies(scorer: Scorer, noise: Array, devices: Array) -> list[str]:
    """What would help most, for pools of these (pools, features) variances and these devices."""
    profiles, drift = scorer.profiles, scorer.profiles.drift
    telling = ~np.isnan(profiles.mean[devices]) & ~scorer.imitable
    allowed, enrolled = drift.allowed[devices], profiles.uncertainty[devices]
    narrowed = np.maximum(
        drift.likely[devices] / (1 if drift.spans_days else 4), drift.least[devices]
    )

    def nats(variance: Array) -> Array:
        total: Array = (telling * np.log1p(profiles.fleet_variance / variance)).sum(1) / 2
        return total

    now = nats(noise + enrolled + allowed)
    gains = [
        nats(noise / _POOL + enrolled + allowed) - now,
        nats(noise + enrolled / _POOL + allowed) - now,
        nats(noise + enrolled + narrowed) - now,
        np.full(len(now), _WORTHWHILE_NATS),
    ]
    return [_REMEDIES[index] for index in np.argmax(gains, axis=0)]
