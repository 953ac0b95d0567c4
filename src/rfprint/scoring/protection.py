"""How well each device's fingerprint keeps other radios out."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from rfprint.scoring.explanations import flawless, remedies
from rfprint.scoring.noise import Pooled
from rfprint.scoring.scorer import Scorer
from rfprint.support.arrays import Array

_DRAWS, _DRAWS_IN_ALL = 1000, 200_000


class Protection(NamedTuple):
    """Of single bursts as strong as the enrolled ones: the shares that are not turned away."""

    same_model: float
    clones: float  # of the same model, on the device's carrier
    remedy: str
    copies: float | None  # cheap transmitters keyed at its edges; only a sensor has such
    unprovable: str  # why it is never `match`, or empty


def protections(
    scorer: Scorer,
    false_rejection_rate: float,
    false_acceptance_rate: float = 0.05,
    time_s: float = np.nan,
) -> list[Protection]:
    """Each device against radios drawn as the fleet scatters, or as its other members are.

    Tolerances are those of ``time_s``, or else of the days just after the enrolment.
    """
    profiles, rng = scorer.profiles, np.random.default_rng(0)
    count, width = profiles.mean.shape
    draws = min(_DRAWS, max(_DRAWS_IN_ALL // count, 100))
    radios = profiles.fleet_mean + np.sqrt(profiles.fleet_variance) * rng.normal(
        size=(draws, width)
    )
    scatter = rng.normal(size=(draws, width))
    noise = np.nan_to_num(profiles.burst_variance, nan=np.inf)
    devices = np.arange(count)

    def passing(device: int, truths: Array) -> tuple[float, float]:
        """The shares of these radios that fit: as they are, and tuned to its carrier."""
        deviation = np.sqrt(np.where(np.isfinite(noise[device]), noise[device], np.nan))
        values = truths + scatter * deviation
        variances = np.broadcast_to(noise[device], values.shape)
        pooled = Pooled(values, variances, np.isfinite(values).astype(int), np.full(draws, time_s))
        fit = scorer.test(pooled, np.full(draws, device))
        tuned = dataclasses.replace(fit, imitable_p=np.ones(draws))
        as_they_are, on_carrier = (np.mean(e.p_value >= false_rejection_rate) for e in (fit, tuned))
        return float(as_they_are), float(on_carrier)

    found = []
    reasons = flawless(scorer, devices, false_acceptance_rate)
    for device, remedy in enumerate(remedies(scorer, noise, devices)):
        others = np.delete(profiles.mean, device, axis=0)
        twins = others[np.arange(draws) % len(others)] if len(others) else radios
        same_model, clones = map(max, passing(device, radios), passing(device, twins))
        copies = None
        if scorer.copier.applies:
            copies, _ = passing(device, scorer.copier.drawn(device, draws, rng))
        unprovable = reasons[device] and f"a cheap copy would fit as well: {reasons[device]}"
        found.append(Protection(same_model, clones, remedy, copies, unprovable))
    return found


def confusions(scorer: Scorer) -> Array:
    """How often one burst of a device would look more like another: (devices, devices)."""
    profiles = scorer.profiles
    variances = 2 * profiles.drift.likely + profiles.uncertainty + profiles.burst_variance
    squared = [
        np.nansum((profiles.mean - mean) ** 2 / ((variances + variance) / 2), axis=1)
        for mean, variance in zip(profiles.mean, variances, strict=True)
    ]
    shares: Array = ndtr(-np.sqrt(squared) / 2)
    return shares
