"""What `match` is worth for real sensors: against copies, against twins, and for themselves."""

import numpy as np

import rfprint
from benchmarks.accuracy_sensors import SENSORS, detail, shares
from benchmarks.harness import DATA, Row
from rfprint.simulation import resonator_copy

SETS = ("doorbells", "thermometers", "tyres", "household", "hard")
OF_ONE_MODEL = SETS[:3]
_COPIED_BURSTS, _MODULES = 24, 4


def copies(bursts, rng):
    """By a flawless module, and then by ones that pull by 0.1 to 7.5 kHz, as real makes do."""
    bursts = bursts[:_COPIED_BURSTS]
    yield "with no impairment", resonator_copy(bursts)
    for seed in range(_MODULES):
        pull_hz, pull_s = np.exp(rng.uniform(np.log([100, 20e-6]), np.log([7500, 300e-6])))
        pull_hz *= rng.choice([-1, 1])
        yield (
            "with a pull of its own",
            resonator_copy(bursts, pull_hz=pull_hz, pull_s=pull_s, seed=seed),
        )


def summary(what, matched, target, worst_target=None):
    """Rows for the mean and the worst of each victim's or pair's share."""
    worst = max(matched, key=matched.get)
    mean = np.mean(list(matched.values()))
    yield Row(f"{what} given match, mean", mean, "%", target, f"of {len(matched)}", at_most=True)
    yield Row(f"{what} given match, worst", matched[worst], "%", worst_target, worst, at_most=True)


def run():
    if not DATA.is_dir():
        raise SystemExit("the real recordings are absent; point RFPRINT_DATA at them")
    rng, copied, twins = np.random.default_rng(0), {}, {}
    for name in SETS:
        known = rfprint.load(SENSORS / name / "train")
        later = rfprint.load(SENSORS / name / "test", front_end=known.front_end)
        whole, together, apart = rfprint.train(known), [], []
        for device in whole.devices:
            alone, own = rfprint.train(known[known.device == device]), later[later.device == device]
            together += whole.verify(own, claim=device)
            apart += alone.verify(own, claim=device)
            for how, capture in copies(own, rng):
                copied.setdefault(how, {}).setdefault(device, []).extend(
                    alone.verify(capture, claim=device)
                )
            for twin in sorted(set(whole.devices) - {device}) if name in OF_ONE_MODEL else ():
                verdicts = alone.verify(later[later.device == twin], claim=device)
                twins[f"{twin} as {device}"] = shares(verdicts)["match"]
        target = 60 if name == "doorbells" else None
        what = f"real {name}, right claims given match"
        yield Row(what, shares(together)["match"], "%", target, detail(together))
        yield Row(f"{what}, each enrolled alone", shares(apart)["match"], "%", None, detail(apart))
    for how, verdicts in copied.items():
        matched = {device: shares(own)["match"] for device, own in verdicts.items() if own}
        yield from summary(f"a resonator's copy {how}", matched, 5)
        every = [each for own in verdicts.values() for each in own]
        yield Row(
            f"a resonator's copy {how} given mismatch",
            shares(every)["mismatch"],
            "%",
            None,
            detail(every),
        )
    yield from summary("a twin of a device that is enrolled alone", twins, 2, 20)
