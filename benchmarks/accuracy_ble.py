"""Bluetooth LE: real advertisements from rows to verdicts, and simulated clones and twins."""

import csv

import numpy as np

from benchmarks.harness import DATA, Row
from rfprint import Bursts, dataset
from rfprint.dataset.neighbours import own_bursts
from rfprint.model import train
from rfprint.signals.ble.packets import RANDOM
from rfprint.simulation import Fleet

FOLDER = DATA / "ble" / "packets"


def run():
    if not DATA.is_dir():
        raise SystemExit("the real recordings are absent; point RFPRINT_DATA at them")
    known = dataset.load([FOLDER / "train.npz"])
    later = dataset.load([FOLDER / "test.npz"], labelled=False)
    with (FOLDER / "test_senders.csv").open() as table:
        listed = {int(row["row"]): row["sender"] for row in csv.DictReader(table)}
    yield from real_rows(known, later, listed)
    yield from simulated_rows()


def _share(what, chosen, target=None, detail="", *, at_most=False):
    detail = f"{np.sum(chosen)} of {len(chosen)}{detail}"
    return Row(what, 100 * np.mean(chosen), "%", target, detail, at_most)


def _words(verdicts):
    return np.array([verdict.verdict for verdict in verdicts])


def real_rows(known, later, listed):
    """``listed`` holds the address of each row of ``later`` that a plain receiver could read."""
    read = np.array([later.sender[row].removesuffix(RANDOM) for row in listed])
    right = read == list(listed.values())
    others = f"; {(later.sender != '').sum()} of all {len(later)} rows have a sender"
    yield _share("ble/packets, listed senders read", right, 98, others)
    yield Row("ble/packets, read wrongly", (~right & (read != "")).sum(), "rows", 0, at_most=True)

    # Some rows hold a scanner's request under the advertiser's label, as their addresses show.
    own, model = own_bursts(later), train(known)
    named = np.array([verdict.best for verdict in model.identify(later)]) == later.device
    yield _share("ble/packets, named rightly", named[own], 99.3)
    yield _share("ble/packets, named rightly, listed rows", named[list(listed)], 99.3)
    yield _share("ble/packets, named rightly, scanners' requests counted", named)

    later = later[own]
    claims = {claim: _words(model.verify(later, claim=claim)) for claim in model.devices}
    true = np.concatenate([words[later.device == claim] for claim, words in claims.items()])
    false = np.concatenate([words[later.device != claim] for claim, words in claims.items()])
    yield _share("ble/packets, right claims given match", true == "match")
    yield _share("ble/packets, right claims given mismatch", true == "mismatch", 3, at_most=True)
    yield _share("ble/packets, wrong claims given match", false == "match", 5, at_most=True)

    without = {name: train(known[known.device != name]) for name in model.devices}
    strangers = np.concatenate(
        [_words(other.identify(later[later.device == name])) for name, other in without.items()]
    )
    yield _share("ble/packets, strangers caught at the default rate", strangers == "unknown", 85)
    yield _share("ble/packets, strangers given known", strangers == "known")
    posing = _words(
        without["raspi"].verify(later[(later.device == "raspi") & (later.sender != "")])
    )
    yield _share("ble/packets, raspi a mismatch by its address", posing == "mismatch")


def simulated_rows(snr_db=20):
    fleet, later = Fleet("ble"), {"sessions": range(3, 8), "count": 20, "snr_db": snr_db}
    model, genuine = train(fleet.bursts(sessions=3, count=30)), fleet.bursts(**later)
    clones = [fleet.with_clone(victim).bursts(devices=[-1], **later) for victim in fleet.names]
    detail = f"; simulated, 8 radios, new sessions, {snr_db} dB"
    named = np.array([verdict.best for verdict in model.identify(genuine)]) == genuine.device
    yield _share("Bluetooth LE, named rightly", named, None, detail)
    for what, bursts, word in (
        ("clones", Bursts.concatenate(clones), "mismatch"),
        ("genuine", genuine, "match"),
    ):
        given = _words(model.verify(bursts, pool=10)) == word
        yield _share(f"Bluetooth LE, pools of 10, {what} given {word}", given, None, detail)

    # Were the address, the payload or its length measured, these would be told apart.
    steady = {"flaw_drift": 0, "carrier_drift_ppm": 0, "level_db": 0, "rician_k_db": np.inf}
    for lengths in ((20, 20), (5, 31)):
        twins = Bursts.concatenate([
            Fleet("ble", hardware=[fleet[0].hardware], seed=seed, octets=octets, **steady)
            .bursts(count=600)
            .replace(device=f"twin{seed}")
            for seed, octets in enumerate(lengths)
        ])  # fmt: skip
        what = "Bluetooth LE, one hardware with payloads of {} and {} octets".format(*lengths)
        named = [verdict.best for verdict in train(twins[::2]).identify(twins[1::2])]
        yield _share(f"{what}, named rightly", named == twins.device[1::2], None, "; chance is 50")
        other = _words(train(twins[:600]).verify(twins[600:], claim="twin0", pool=10))
        yield _share(f"{what}, told apart", other == "mismatch", 3, "; simulated", at_most=True)
