"""How rightly a survey groups real bursts, with no labels."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import rfprint
from benchmarks.crowded_band import mixture
from benchmarks.harness import DATA, Row

SETS = ("sensors/doorbells", "sensors/thermometers", "sensors/tyres", "sensors/household")


def emitter_numbers(found):
    numbers = np.empty(len(found.columns), int)
    for number, emitter in enumerate(found.emitters):
        numbers[emitter.rows] = number
    return numbers


def grouped_rightly(devices, emitters):
    """How many items lie in their device's emitter, when each emitter stands for one at most."""
    counts = contingency_matrix(devices, emitters)
    return counts[linear_sum_assignment(counts, maximize=True)].sum()


def crowded(part, seed):
    """Shares of transmissions and of bursts. A transmission goes where most of its samples do."""
    mixed = mixture(part, seed=seed)
    found = rfprint.survey(mixed.capture)
    bursts, numbers = found.columns, emitter_numbers(found)
    owners = mixed.owners(bursts.position, bursts.length, bursts.carrier_hz)
    devices = np.array([each.device for each in mixed.transmissions])
    heard = np.unique(owners[owners >= 0])
    chosen = [np.bincount(numbers, bursts.length * (owners == each)).argmax() for each in heard]
    own = owners >= 0
    return (
        grouped_rightly(devices[heard], chosen) / len(devices),
        grouped_rightly(devices[owners[own]], numbers[own]) / own.sum(),
        len(found.emitters),
        Counter(each.sure for each in found.emitters)[True],
    )


def run():
    if not DATA.is_dir():
        return
    for part in ("train", "test", "strangers"):
        whole, bursts, listed, sure = np.mean([crowded(part, seed) for seed in range(3)], 0)
        yield Row(
            f"survey, household's {part} part over 1 MS/s: transmissions grouped rightly",
            100 * whole,
            "%",
            None if part == "strangers" else 90,
            f"{100 * bursts:.1f}% of bursts; {listed:.1f} emitters, {sure:.1f} sure; 3 mixtures",
        )
    for name in (*(f"{each}/test" for each in SETS), "ble/packets/test.npz"):
        bursts = rfprint.load(DATA / name)
        found = rfprint.survey(bursts)
        yield Row(
            f"survey, {name}: bursts grouped rightly",
            100 * grouped_rightly(bursts.device, emitter_numbers(found)) / len(bursts),
            "%",
            detail=f"{len(found.emitters)} emitters for {len(set(bursts.device))} devices",
        )
