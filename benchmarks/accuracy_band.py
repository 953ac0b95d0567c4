"""Finding bursts on a shared band: real meters, and the real household all talking at once."""

import csv
import tempfile
from collections import Counter

import numpy as np

import rfprint
from benchmarks.crowded_band import HOUSEHOLD, mixture
from benchmarks.harness import DATA, Row
from rfprint import live
from rfprint.model import Verdict
from rfprint.receiver import find_bursts

METERS = DATA / "sensors" / "meters"
SEEDS = range(3)
WATCHED_SEEDS, PAUSES_S = range(100, 116), (0.3, 0.6, 1.2, 2.5)


def meters_found():
    """How many of the decoded packets have a burst of their own that holds nine tenths of them."""
    with (METERS / "packets.csv").open() as table:
        start, length = np.array([[*map(int, row.values())] for row in csv.DictReader(table)]).T
    found = find_bursts(rfprint.read(next(METERS.glob("*.cu8"))))
    ends = np.minimum((found.position + found.length)[:, None], start + length)
    shared = ends - np.maximum(found.position[:, None], start)
    # A meter's run-up lies before what its decoder lists, and two packets are on the air at once.
    holds = (shared > 0.9 * length) & (found.length[:, None] < 1.6 * length)
    taken = set()
    for packet in holds.T:
        taken |= set([index for index in np.flatnonzero(packet) if index not in taken][:1])
    return len(taken), len(start)


def cut_alike(crowd, found):
    """How many bursts the files give alone, how many the mixture gives too, and how many more."""
    owners = crowd.owners(found.position, found.length, found.carrier_hz)
    alone = same = 0
    for index, sent in enumerate(crowd.transmissions):
        own = find_bursts(rfprint.read(sent.source))
        scale = crowd.sample_rate / own.sample_rate
        starts, lengths = sent.start + own.position * scale, own.length * scale
        heard = found[(owners == index) & (found.fault == "")]
        errors = np.abs(heard.position[:, None] - starts) + np.abs(heard.length[:, None] - lengths)
        alone, same = alone + len(own), same + int((errors < 0.05 * lengths).any(0).sum())
    return np.array([alone, same, len(found) - same])


def named(crowd, found, model):
    """How many transmissions most of whose judged bursts bear the right name."""
    owners = crowd.owners(found.position, found.length, found.carrier_hz)
    votes = [Counter() for _ in crowd.transmissions]
    for owner, verdict in zip(owners, model.identify(found), strict=True):
        if owner >= 0 and verdict.verdict != "poor":
            votes[owner][verdict.best] += 1
    pairs = zip(votes, crowd.transmissions, strict=True)
    return sum(2 * vote[sent.device] > vote.total() for vote, sent in pairs)


def enrolled():
    """A model of the household, from its training part on the shared band."""
    crowd = mixture("train", seed=len(SEEDS))
    found = find_bursts(crowd.capture)
    owners = crowd.owners(found.position, found.length, found.carrier_hz)
    devices = np.array([sent.device for sent in crowd.transmissions])
    return rfprint.train(found.replace(device=devices[owners])[owners >= 0])


def watched(model, seed):
    """The alarms of a watch on a mixture of the test part, and the devices that it names."""
    crowd = mixture("test", seed=seed, spread_s=PAUSES_S[seed % len(PAUSES_S)])
    with tempfile.TemporaryDirectory() as folder:
        reports = list(live.watch(model, crowd.write(folder)))
    verdicts = [each for each in reports if isinstance(each, Verdict)]
    alarms = [each for each in reports if each.to_dict().get("event") == "alarm"]
    return alarms, {each.best for each in verdicts if each.verdict in ("known", "unproven")}


def run():
    if not DATA.is_dir():
        raise SystemExit("the real recordings are absent; point RFPRINT_DATA at them")
    count, listed = meters_found()
    yield Row("real meters, packets found each as one burst", count, "packets", 14, f"of {listed}")

    files = sorted((HOUSEHOLD / "test").glob("*/*.cu8"))
    heard = sum((find_bursts(rfprint.read(path)).fault == "").any() for path in files)
    yield Row("real household, files that give a whole burst", heard, "files", len(files))

    model, totals, right, sent = enrolled(), 0, 0, 0
    for seed in SEEDS:
        crowd = mixture("test", seed=seed)
        found = find_bursts(crowd.capture, model.front_end)
        totals += cut_alike(crowd, found)
        right, sent = right + named(crowd, found, model), sent + len(crowd.transmissions)
    (alone, same, others), what = totals, "real household mixed over 1 MS/s beside a carrier"
    detail = f"{same} of {alone} in {len(SEEDS)} mixtures; {others} other bursts"
    yield Row(f"{what}, bursts cut as when alone", 100 * same / alone, "%", detail=detail)
    yield Row(f"{what}, transmissions named", 100 * right / sent, "%", 93, f"{right} of {sent}")
    alarmed = sum(bool(watched(model, seed)[0]) for seed in WATCHED_SEEDS)
    yield Row(
        f"{what}, watches with an alarm", alarmed, "", 0, f"of {len(WATCHED_SEEDS)}", at_most=True
    )
