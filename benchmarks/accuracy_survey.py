"""How rightly a survey groups real bursts, with no labels."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import rfprint
from benchmarks.crowded_band import mixture
from benchmarks.harness import DATA, Row, race
from rfprint.scoring.groups import ranks_within
from rfprint.simulation import Fleet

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


def sureness(devices, emitters):
    """The sure emitters that split or merge a radio, and the devices that have a sure one.

    A device's second sure emitter is a split. One with a tenth of another's bursts is a merge.
    """
    wrong, found, totals = 0, set(), Counter(devices)
    for emitter in (each for each in emitters if each.sure):
        (main, _), *others = Counter(devices[emitter.rows]).most_common()
        wrong += main in found or any(count >= totals[name] / 10 for name, count in others)
        found.add(main)
    return wrong, len(found)


def sure_rows():
    for parts in (["train"], ["test"], ["train", "test"]):
        wrong = found = count = 0
        for name in ("hard", "household"):
            bursts = rfprint.load([DATA / "sensors" / name / part for part in parts])
            more = sureness(bursts.device, rfprint.survey(bursts).emitters)
            wrong, found, count = wrong + more[0], found + more[1], count + len(set(bursts.device))
        what = f"survey, hard and household, {' and '.join(parts)}"
        yield Row(f"{what}: sure emitters that split or merge a radio", wrong, "", 1, at_most=True)
        yield Row(
            f"{what}: devices with a sure emitter", 100 * found / count, "%", 85, f"of {count}"
        )


def phones(addresses, *, packets=6, seed=0):
    """Ten simulated phones that take turns, each with so many private addresses in succession."""
    bursts = Fleet("ble", devices=10, seed=seed).bursts(count=addresses * packets, snr_db=25)
    phone = np.unique(bursts.device, return_inverse=True)[1]
    sent = ranks_within(phone)
    octets = np.random.default_rng(seed).integers(256, size=(10, addresses + 1, 5), dtype=np.uint8)
    own = octets[phone, (sent + phone % 2 * packets // 2) // packets]
    bursts = bursts.replace(sender=[f"4a:{bytes(each).hex(':')}-random" for each in own])
    return bursts[np.lexsort((phone, sent))].replace(file="air")


def phone_rows():
    few, many = phones(20), phones(200)
    listed = [len(rfprint.survey(each).emitters) for each in (few, many)]
    what = "survey of ten simulated phones"
    yield Row(f"{what}, 200 addresses each: emitters", listed[1], "", detail=f"{listed[0]} with 20")
    short_s, long_s = race(lambda: rfprint.survey(few), lambda: rfprint.survey(many), rounds=3)
    yield Row(f"{what}: time for ten times the addresses", long_s / short_s, "x", 12, at_most=True)


def run():
    yield from phone_rows()
    if not DATA.is_dir():
        return
    yield from sure_rows()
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
