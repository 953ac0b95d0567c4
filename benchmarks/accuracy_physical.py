"""The default method on the simulated Wi-Fi fleets, from captures to verdict."""

from collections import defaultdict

import numpy as np

import rfprint
from benchmarks.harness import Row
from rfprint.simulation import Fleet

SEEDS = range(16)
DEVICES = 8
POOL = 10
# By preset, enrolment sessions and the frames' settings; then by SNR and pool.
NAMING_TARGETS = [
    ("restarting", 3, {"mbps": 6, "octets": 128}, {(21, 1): 99, (15, 1): 97, (9, 1): 91}),
    ("reference", 1, {"mbps": 6, "octets": 28}, {(21, 1): 99.5, (15, 1): 97.5, (9, 1): 90}),
    ("reference", 1, {"mbps": 6, "octets": 228}, {(21, 1): 99.9, (15, 1): 99.5, (9, 1): 98}),
    (
        *("reference", 1, {"mbps": 12, "octets": 32}),
        {(30, 1): 99.5, (21, 1): 97, (15, 1): 87, (9, 1): 70, (15, POOL): 99, (9, POOL): 93},
    ),
]
# The shares of clones caught, of genuine pools not rejected, and of those given `match`.
CLONE_TARGETS = [
    ("restarting", {"mbps": 6, "octets": 128}, (95, None, 90)),
    ("reference", {"mbps": 12, "octets": 32}, (98, 97.5, None)),
    ("harsh", {"mbps": 12, "octets": 32}, (85, 97.5, None)),
]
REAL, FAKE = range(DEVICES), range(DEVICES, 2 * DEVICES)


def share(verdicts, wanted, *, sent):
    """Per cent of the bursts sent whose verdict is ``wanted``; missed bursts count against it."""
    return 100 * sum(wanted(each, burst) for each in verdicts for burst in each.members) / sent


def said(*words):
    return lambda verdict, _: verdict.verdict in words


def named_rightly(bursts):
    return lambda verdict, burst: verdict.best == bursts.device[burst]


def described(preset, sessions, frames):
    return (
        f"simulated {preset} fleet, {frames['octets']} octets at {frames['mbps']} Mb/s, "
        f"enrolled in {sessions} session(s)"
    )


def averaged(what, figures, target=None, **options):
    error = np.std(figures, ddof=1) / np.sqrt(len(figures))
    detail = f"± {error:.1f} over {len(figures)} fleets"
    return Row(what, np.mean(figures), "%", target, detail, **options)


def naming(preset, sessions, frames, targets):
    named, rejected = defaultdict(list), defaultdict(list)
    for seed in SEEDS:
        fleet = Fleet(seed=seed, preset=preset, **frames)
        model = rfprint.train(fleet.bursts(sessions=sessions, count=100 // sessions, snr_db=30))
        for snr_db in dict(targets.keys()):
            later = fleet.bursts(sessions=range(sessions, sessions + 6), count=POOL, snr_db=snr_db)
            for pool in (1, POOL):
                verdicts, sent = model.identify(later, pool=pool), DEVICES * 6 * POOL
                named[snr_db, pool].append(share(verdicts, named_rightly(later), sent=sent))
                rejected[snr_db, pool].append(share(verdicts, said("unknown"), sent=sent))
    for (snr_db, pool), target in targets.items():
        what = f"{described(preset, sessions, frames)}, {snr_db} dB, pools of {pool}: named"
        yield averaged(what, named[snr_db, pool], target)
    worst = max(rejected.values(), key=np.mean)
    yield averaged("the same: called unknown, at the worst SNR and pool", worst, 1, at_most=True)


def verified(model, fleet, devices, snr_db=21):
    """The shares of pools of five later sessions that are rejected, accepted and matched."""
    verdicts = []
    for session in range(3, 8):  # each day by itself, as a receiver's crystal is estimated
        bursts = fleet.bursts(sessions=[session], count=POOL, snr_db=snr_db, devices=devices)
        verdicts += model.verify(bursts, pool=POOL)
    kinds = said("mismatch"), said("match", "unproven"), said("match")
    return [share(verdicts, kind, sent=DEVICES * 5 * POOL) for kind in kinds]


def clones(preset, frames, targets):
    figures = defaultdict(list)
    for seed in SEEDS:
        fleet = Fleet(seed=seed, preset=preset, **frames)
        for victim in REAL:
            fleet = fleet.with_clone(victim)
        model = rfprint.train(fleet.bursts(sessions=3, count=30, snr_db=21, devices=REAL))
        figures["clones"].append(verified(model, fleet, FAKE))
        figures["genuine"].append(verified(model, fleet, REAL))
        if preset == "restarting":
            figures["weak"].append(verified(model, fleet, FAKE, snr_db=10))
            first, second = fleet.heard_by(0), fleet.heard_by(1)
            model = rfprint.train(first.bursts(sessions=3, count=30, snr_db=21, devices=REAL))
            figures["moved"].append(verified(model, second, REAL))
    shares = {name: np.transpose(each) for name, each in figures.items()}
    what = f"{described(preset, 3, frames)}, 21 dB, pools of 10"
    yield averaged(f"{what}: clones caught", shares["clones"][0], targets[0])
    yield averaged("the same: clones given `match`", shares["clones"][2], 5, at_most=True)
    yield averaged("the same: genuine not rejected", shares["genuine"][1], targets[1])
    yield averaged("the same: genuine given `match`", shares["genuine"][2], targets[2])
    if "weak" in shares:
        yield averaged(
            "the same at 10 dB: clones given `match`", shares["weak"][2], 5, at_most=True
        )
        what = "the same at 21 dB, on another receiver: genuine given `match`"
        yield averaged(what, shares["moved"][2], 95)


def run():
    for case in NAMING_TARGETS:
        yield from naming(*case)
    for case in CLONE_TARGETS:
        yield from clones(*case)
