"""Our splits, conditioning and noise, for a PyTorch training loop of the user's own."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.cells import with_noise
from rfprint.evaluation.divisions import divide
from rfprint.evaluation.plan import noise_of, of_enrolled
from rfprint.evaluation.recipe import Recipe
from rfprint.evaluation.sources import gather
from rfprint.methods import make_method
from rfprint.support.errors import RfprintError

if TYPE_CHECKING:
    from rfprint.methods.networks.outside import BurstDataset


def torch_datasets(
    bursts: Bursts, *, test: Bursts | None = None, **settings: Any
) -> list[tuple[BurstDataset, BurstDataset]]:
    """A training and a test ``Dataset`` for each fold that :func:`evaluate` would run.

    ``settings`` are those of ``evaluate``, with one split and one SNR. Its ``parameters`` are a
    network's, such as ``window``, ``equalize``, ``center`` or ``augmentation``.
    """
    recipe = Recipe().replace(**settings)
    if max(len(recipe.splits), len(recipe.snr_db), len(recipe.train_snr)) > 1:
        raise RfprintError("data sets are for one split and one SNR; call again for each other")
    bursts, is_test = gather(recipe, bursts, test)
    test_db, train_db = recipe.snr_db[0], recipe.train_snr[0]
    train_db = test_db if train_db == "matched" else train_db
    pairs = []
    for fold in divide(bursts, is_test, recipe)[0].folds:
        method: Any = make_method("iq-cnn", **{"seed": recipe.seed, **recipe.parameters})
        from rfprint.methods.networks.outside import BurstDataset

        train, held = (
            with_noise(bursts[rows], noise_of(recipe, snr_db), seed=recipe.seed, side=side)
            for rows, snr_db, side in (
                (fold.train, train_db, "train"),
                (of_enrolled(bursts, fold).test, test_db, "test"),
            )
        )
        method.classes_, labels = np.unique(train.device, return_inverse=True)
        training = method.fit_inputs(train, labels)
        testing = method.examples(held, np.searchsorted(method.classes_, held.device))
        testing = dataclasses.replace(testing, snr_range_db=None, channel_rate=None)
        pairs.append((BurstDataset(method, training), BurstDataset(method, testing)))
    return pairs
