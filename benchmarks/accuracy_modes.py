"""Mode S: real frames against an independent list, real aircraft, and simulated transponders."""

import csv

import numpy as np

from benchmarks.accuracy_ble import _share
from benchmarks.harness import DATA, Row
from rfprint import dataset
from rfprint.model import train
from rfprint.simulation import Fleet

FOLDER = DATA / "modes"


def run():
    if not DATA.is_dir():
        raise SystemExit("the real recordings are absent; point RFPRINT_DATA at them")
    with (FOLDER / "frames.csv").open() as table:
        listed = list(csv.DictReader(table))
    read, wrong, further = [], 0, 0
    for name, address in sorted({(row["file"], row["address"]) for row in listed}):
        found = dataset.load([FOLDER / name], labelled=False)
        starts = [[int(row["start"])] for row in listed if row["file"] == name]
        near = abs(found.position[found.sender == address] - starts) <= 2
        read += near.any(1).tolist()
        further += (~near.any(0)).sum()
        wrong += np.isin(found.sender, [address, ""], invert=True).sum()
    yield _share("modes, listed addresses read", read, 95, f"; {further} more are not listed")
    yield Row("modes, wrong addresses", wrong, "frames", 0, at_most=True)

    rows = dataset.load([FOLDER / "aircraft.npz"])
    each = np.arange(len(rows))
    named = [train(rows[each != one]).identify(rows[one])[0].best for one in each]
    yield _share("modes/aircraft, named rightly, leaving one out", named == rows.device, 60)
    fleets = [Fleet("modes", devices=10, seed=seed) for seed in range(11, 15)]
    yield from named_in_new_sessions("Mode S", fleets, {20: None})


def named_in_new_sessions(title, fleets, targets, *, count=4, sessions=(1, 2, 3)):
    """Enrolled in one session at 30 dB. ``targets`` go by the SNR, and a missed burst is wrong."""
    models = [train(fleet.bursts(count=20)) for fleet in fleets]
    for snr_db, target in targets.items():
        right = sent = 0
        for fleet, model in zip(fleets, models, strict=True):
            later = fleet.bursts(sessions=sessions, count=count, snr_db=snr_db)
            right += np.sum([each.best for each in model.identify(later)] == later.device)
            sent += len(fleet) * len(sessions) * count
        what = f"ten simulated {title} radios in new sessions at {snr_db} dB, named"
        yield Row(what, 100 * right / sent, "%", target, f"{right} of {sent}")
