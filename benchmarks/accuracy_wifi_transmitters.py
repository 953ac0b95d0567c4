"""Simulated Wi-Fi radios that send as real ones do: from several chains, and over wide channels.

Every session is heard from a new place. The capture holds one channel of 20 MHz.
"""

from collections import defaultdict

import rfprint
from benchmarks.accuracy_physical import DEVICES, FAKE, POOL, REAL, averaged, said, share
from rfprint.simulation import Fleet

SEEDS = range(4)
FRAMES = {"sample_rate": 20e6, "mbps": 6, "octets": 128}
TWO, WIDE = {"chains": 2}, {"width_mhz": 40}
HALL = {"delay_spread_s": 150e-9, "rician_k_db": 0}
# What was enrolled, what is heard, and the targets for genuine frames refused and clones caught.
CASES = {
    "two chains": (TWO, TWO, 2, 70),
    "two chains, restarting": ((TWO | {"preset": "restarting"},) * 2 + (2, 70)),
    "two chains, 802.11n": ((TWO | {"mcs": 1},) * 2 + (2, 70)),
    "two chains, enrolled in a room and heard in a hall": (TWO, TWO | HALL, 2, None),
    "two chains, 802.11ac": ((TWO | {"amendment": "ac"},) * 2 + (2, None)),
    "three chains": ({"chains": 3}, {"chains": 3}, 2, None),
    "four chains": ({"chains": 4}, {"chains": 4}, 2, None),
    "one chain, then two": ({}, TWO, 2, None),
    "20 MHz, then duplicated over 40": ({}, WIDE, 2, None),
    "20 MHz, then duplicated over 80": ({}, {"width_mhz": 80, "primary": 3}, 2, None),
    "duplicated over 40 MHz, then 20": (WIDE, {}, 2, None),
    "two chains, then duplicated over 40 MHz": (TWO, TWO | WIDE, 2, None),
    "802.11a, then 802.11n at half the drive": ({}, {"mcs": 1, "drive": 0.2}, 2, None),
}


def fleet_of(seed, settings):
    fleet = Fleet(seed=seed, **FRAMES | settings)
    for victim in REAL:
        fleet = fleet.with_clone(victim)
    return fleet


def verdict_shares(model, fleet, devices, sessions=range(3, 7)):
    """By the pool's size, the shares given `mismatch` and `match` at 21 dB."""
    verdicts, sent = defaultdict(list), DEVICES * len(sessions) * POOL
    for session in sessions:
        bursts = fleet.bursts(sessions=[session], count=POOL, snr_db=21, devices=devices)
        # A frame that cannot be decoded bears no address, so each is given its claim.
        assessed, claims = model.assess(bursts), [name[-7:] for name in bursts.device]
        for pool in 1, POOL:
            judge = model.judge(pool=pool, ppm=model.receiver_ppm(assessed))
            verdicts[pool] += judge(assessed, bursts.replace(device=claims).device)
    return {
        pool: [share(own, said(word), sent=sent) for word in ("mismatch", "match")]
        for pool, own in verdicts.items()
    }


def rows(what, enrolled, heard, most_refused, least_caught, seeds=SEEDS):
    figures = []
    for seed in seeds:
        known = fleet_of(seed, enrolled).bursts(sessions=3, count=20, snr_db=21, devices=REAL)
        model, later = rfprint.train(known), fleet_of(seed, heard)
        genuine, clones = (verdict_shares(model, later, devices) for devices in (REAL, FAKE))
        figures.append([genuine[1][0], *genuine[POOL], *clones[POOL]])
    single, refused, matched, caught, passed = zip(*figures, strict=True)
    what = f"simulated, {what}: genuine frames refused"
    yield averaged(what, single, most_refused, at_most=True)
    yield averaged("the same, in pools of 10", refused, most_refused, at_most=True)
    yield averaged("the same: genuine given `match`", matched)
    yield averaged("the same: clones given `mismatch`", caught, least_caught)
    yield averaged("the same: clones given `match`", passed, 5, at_most=True)


def run():
    for what, case in CASES.items():
        yield from rows(what, *case)
