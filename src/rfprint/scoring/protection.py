"""How well each device's fingerprint keeps other radios out."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from rfprint.scoring.explanations import remedies
from rfprint.scoring.noise import Pooled
from rfprint.scoring.scorer import Scorer
from rfprint.support.arrays import Array

_DRAWS, _DRAWS_IN_ALL = 1000, 200_000


class Protection(NamedTuple):
    """Of single bursts as strong as the enrolled ones: the shares that are not turned away."""

    same_model: float
    clones: float  # of the same model, on the device's carrier
    remedy: str


def protections(scorer: Scorer, false_rejection_rate: float) -> list[Protection]:
    """Each device against radios drawn as the fleet scatters, or as its other members are."""
    profiles, rng = scorer.profiles, np.random.default_rng(0)
    count, width = profiles.mean.shape
    draws = min(_DRAWS, max(_DRAWS_IN_ALL // count, 100))
    radios = profiles.fleet_mean + np.sqrt(profiles.fleet_variance) * rng.normal(
        size=(draws, width)
    )
    scatter = rng.normal(size=(draws, width))
    noise = np.nan_to_num(profiles.burst_variance, nan=np.inf)
    found = []
    for device, remedy in enumerate(remedies(scorer, noise, np.arange(count))):
        others = np.delete(profiles.mean, device, axis=0)
        twins = others[np.arange(draws) % len(others)] if len(others) else radios
        shown = np.isfinite(noise[device])
        values = np.vstack([radios, twins]) + np.tile(scatter, (2, 1)) * np.sqrt(
            np.where(shown, noise[device], np.nan)
        )
        pooled = Pooled(
            values,
            np.broadcast_to(noise[device], values.shape),
            np.isfinite(values).astype(int),
            np.full(len(values), np.nan),
        )
        fit = scorer.test(pooled, np.full(len(values), device))
        tuned = dataclasses.replace(fit, imitable_p=np.ones(len(values)))
        same_model, clones = (
            float((each.p_value >= false_rejection_rate).reshape(2, -1).mean(1).max())
            for each in (fit, tuned)
        )
        found.append(Protection(same_model, clones, remedy))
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
