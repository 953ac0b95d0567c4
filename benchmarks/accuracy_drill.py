"""The drill: what an owner is told of each attack, from samples to events, with default settings.

Real transmissions lie on simulated schedules, each recording once. Every attacker is simulated.
"""

import os
import shutil
from collections import defaultdict
from unittest import mock

import numpy as np

import rfprint
from benchmarks.drill import RATE, SETS, House, alarms, events, sent, spaced
from benchmarks.harness import Row
from rfprint import io, simulation
from rfprint.io import feed
from rfprint.simulation import Fleet
from rfprint.simulation.household import Household

PART = os.environ.get("RFPRINT_DRILL_PART", "test")  # "train" while a design is being settled
SEEDS = range(100, 120) if PART == "test" else range(6)
_OVERLOAD = 7  # times, or 17 dB
TARGETS = {"synthesiser's copy": 90, "resonator's copy": 70, "replay of a resonator": 85}


def run():
    for rtl433 in (False, True) if shutil.which("rtl_433") else (False,):
        yield from real_houses(rtl433)
    yield from simulated_houses()


def real_houses(rtl433):
    how, told, false = "with --rtl433" if rtl433 else "without --rtl433", defaultdict(dict), []
    for name in SETS:
        house, rng = House.of(name, rtl433=rtl433, part=PART), np.random.default_rng(0)
        genuine = [each for own in house.later.values() for each in own]
        loud = [io.decode(io.encode(_OVERLOAD * each, "cu8").tobytes(), "cu8") for each in genuine]
        for recordings in (genuine, loud):
            found = alarms(events(house.model, spaced(recordings, rng), rtl433=rtl433))
            false.append([each.message for each in found])
        for victim in house.later:
            for rows, captures in attacks(house, victim):
                air = [*house.day(victim, rng), *(padded(each.samples) for each in captures)]
                word = _told(events(house.model, spaced(air, rng), rtl433=rtl433), victim)
                for row in rows:
                    told[row][victim] = word
    for what, found in (("as recorded", false[::2]), ("under overload", false[1::2])):
        said = [message for each in found for message in each]
        what = f"alarms with no attacker, {what}, {how}"
        yield Row(what, len(said), "", 0, "; ".join(said), at_most=True)
    for attack, own in sorted(told.items()):
        rest = ", ".join(f"{victim} ({word})" for victim, word in own.items() if word != "alarm")
        caught = 100 * np.mean([word == "alarm" for word in own.values()])
        what = f"{attack}: an alarm names the victim, {how}"
        yield Row(what, caught, "%", TARGETS.get(attack), f"of {len(own)}; not {rest}")


def attacks(house, victim):
    """Each attack's captures, and the rows that it counts in."""
    taken = [house.transmission(victim, index) for index in range(3)]
    if not (taken := [each for each in taken if each]):
        return
    kinds = [*house.model.assess(taken[0]).estimates.kind]
    kind = next((each for each in house.model.method.estimator_.kinds if each.name in kinds), None)
    keyed = not any(name.startswith("FSK") for name in kinds)
    oscillator = "resonator" if keyed and not (kind and kind.synthesised) else "synthesiser"
    copy = simulation.software_copy(taken[0])
    yield ["synthesiser's copy", f"synthesiser's copy of a {oscillator}"], [copy]
    if keyed:
        copies = [simulation.resonator_copy(taken[n % len(taken)], seed=n) for n in range(3)]
        shown = {each["name"]: each["protection"] for each in house.model.describe()["devices"]}
        provable = "is never" if shown[victim]["unprovable"] else "can be"
        yield ["resonator's copy", f"resonator's copy of a victim that {provable} proven"], copies
    yield [f"replay of a {oscillator}"], [simulation.replay(taken[0])]


def padded(samples):
    """With the idle time that lets a floor be found and a transmission end."""
    level = samples[: int(0.02 * RATE)].real.std()
    idle = np.random.default_rng(0).normal(0, level, (2, int(0.6 * RATE))).view(complex)
    return np.concatenate([idle[0], samples, idle[1]])


def _told(found, victim):
    own = {
        each.event if each.event == "alarm" else each.kind
        for each in found
        if each.details.get("device") == victim
    }
    if not own & {"alarm", "suspect"} and alarms(found):
        return "another alarm"
    return next((word for word in ("alarm", "suspect") if word in own), "nothing")


def simulated_houses():
    share = 100 * np.mean([twin_off_schedule(seed) == ["schedule"] for seed in SEEDS])
    yield Row("a perfect twin, five transmissions off the schedule", share, "%", 95, "simulated")
    for days in (3, 60, 365):
        caught = [clone_of_an_old_model(seed, days) == ["mismatch"] for seed in (0, *SEEDS[:9])]
        detail = f"simulated; the tutorial's is {'caught' if caught[0] else 'missed'}"
        yield Row(
            f"clones against a model {days} days old", 100 * np.mean(caught), "%", 100, detail
        )
    for when, onset in (("from the start", 0), ("later", 12)):
        periods = [jammed(seed, onset) for seed in SEEDS[:4]]
        yield Row(
            f"jamming {when}: periods until the alarm",
            max(periods),
            "",
            5,
            "simulated",
            at_most=True,
        )


def _enrolled(fleet, devices=None):
    return rfprint.train(fleet.bursts(sessions=3, count=12, devices=devices))


def _kinds(found, victim):
    return [each.kind if each.details["device"] == victim else "other" for each in alarms(found)]


def twin_off_schedule(seed):
    """The twin is the victim's own radio, so only its timing can tell."""
    fleet, rng = Fleet("ook", devices=2, seed=seed), np.random.default_rng(seed)
    period_s = rng.uniform(30, 90)
    own_s = period_s * np.arange(1, 31) + rng.normal(0, 0.02, 30)
    times_s = np.r_[own_s[rng.random(30) > 0.05], rng.uniform(own_s[18], own_s[27], 5)]
    air = zip(np.sort(times_s), sent(fleet, 0, len(times_s), session=7), strict=True)
    return _kinds(events(_enrolled(fleet), air), "radio00")


def clone_of_an_old_model(seed, days):
    house = Household(seed=seed)
    fleet, day = house.with_clone("porch"), 2 + days
    air = [*sent(fleet, "porch", 20, session=day), *sent(fleet, -1, 5, session=day)]
    rate, rng = fleet.waveform.sample_rate, np.random.default_rng(seed)
    return _kinds(events(_enrolled(house), spaced(air, rng), day=day, rate=rate), "porch")


def jammed(seed, onset, period_s=4.0):
    """Two of four sensors are 25 dB weaker than the others, and noise buries those."""
    fleet, rng = Fleet("ook", devices=4, seed=seed), np.random.default_rng(seed)

    def heard(session, periods):
        samples = rng.normal(0, 1e-3, 2 * int(periods * period_s * RATE)).view(complex)
        for radio, level in enumerate((0.5, 0.5, 0.03, 0.03)):
            for number, piece in enumerate(sent(fleet, radio, periods, session=session, snr_db=70)):
                first = int((number * period_s + 0.8 * radio) * RATE)
                samples[first : first + len(piece)] += (
                    level * (piece - piece[:9999].mean()) / np.abs(piece).max()
                )
        return samples

    tuning = {"sample_rate": RATE, "center_frequency": fleet.waveform.center_frequency}
    known = rfprint.dataset.find_bursts(io.Capture.from_samples(heard(0, 6), **tuning))
    radios = (known.position / RATE % period_s // 0.8).astype(int)
    model = rfprint.train(known.replace(device=np.array(fleet.names)[radios], session="day"))
    samples, first = heard(1, onset + 8), int(onset * period_s * RATE)
    samples[first:] += rng.normal(0, 0.08, 2 * (len(samples) - first)).view(complex)
    with mock.patch.object(feed, "_LOSSLESS_SAMPLES", 1):  # a second at a time, as from a radio
        found = alarms(events(model, enumerate(samples.reshape(-1, int(RATE)))))
    if [each.kind for each in found] != ["jamming"]:
        return np.inf
    return found[0].details["stream_s"] / period_s - onset
