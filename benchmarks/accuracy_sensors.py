"""Sensors: a real household in one model, an attacker's copies, and other ways of recording."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy.signal import lfilter, resample_poly

import rfprint
from benchmarks.harness import DATA, Row
from rfprint import Bursts, Capture, io
from rfprint.dataset import find_bursts
from rfprint.simulation import Fleet, replay, software_copy

SENSORS = DATA / "sensors"
RESONATORS = ("car-fob", "mains-remote", "remote", "thermometer", "weather")
ATTACKS = {
    "software copy": software_copy,
    "software copy 55 kHz off": lambda own: software_copy(
        own, offset_hz=-55e3 * np.sign(np.median(own.carrier_hz))
    ),
    "replay": replay,
}


def shares(verdicts):
    counts = Counter(verdict.verdict for verdict in verdicts)
    return Counter({word: 100 * count / len(verdicts) for word, count in counts.items()})


def detail(verdicts):
    words = ", ".join(f"{word} {share:.1f}" for word, share in shares(verdicts).most_common())
    return f"{len(verdicts)} bursts: {words}"


def household_rows(model, later):
    verdicts = model.identify(later)
    named = np.mean([verdict.best for verdict in verdicts] == later.device)
    yield Row("real household, named rightly", 100 * named, "%", 97, detail(verdicts))
    yield Row("real household, own bursts poor", shares(verdicts)["poor"], "%", 3, at_most=True)
    others = model.identify(rfprint.load(SENSORS / "household" / "strangers"))
    yield Row("real household, strangers known", shares(others)["known"], "%", 1, at_most=True)
    what = "real household, strangers unknown"
    yield Row(what, shares(others)["unknown"], "%", 90, detail(others))


def attack_rows(name, model, later, *, never=False):
    for attack, make in ATTACKS.items():
        verdicts = [
            verdict
            for device in np.unique(later.device)
            for verdict in model.verify(make(later[later.device == device]), claim=device)
        ]
        target = 0 if never and attack != "replay" else None
        what = f"{name}, {attack} given match"
        yield Row(what, shares(verdicts)["match"], "%", target, detail(verdicts), at_most=True)


def clipped(samples, over_db):
    rail = np.quantile(np.abs(samples), 0.99) / 10 ** (over_db / 20)
    return (samples.view(np.float32) / np.float32(rail)).clip(-1, 1).view(np.complex64)


def stepped(samples, rate, step_db):
    """The gain changes every 37 ms, and so within most packets."""
    return samples * 10 ** (step_db / 20 * (np.arange(len(samples)) // (0.037 * rate) % 2))


def controlled(samples, rate, constant_s):
    """Automatic gain that takes up to 12 dB off a burst."""
    memory = np.exp(-1 / (constant_s * rate))
    level = lfilter([1 - memory], [1, -memory], np.abs(samples))
    return samples / (1 + 3 * level / np.quantile(np.abs(samples), 0.99))


def quantised(samples, rms_codes):
    noise = np.quantile(np.abs(samples), 0.1) / 0.46  # of I or Q, if a tenth of the time is idle
    return np.round(samples * rms_codes / noise)


# Each takes samples and their rate, and gives the same.
RECORDINGS = {
    "as it was": lambda x, rate: (x, rate),
    "at 4 times the rate": lambda x, rate: (resample_poly(x, 4, 1), 4 * rate),
    "at 1.28 times the rate": lambda x, rate: (resample_poly(x, 32, 25), 1.28 * rate),
    "40 dB lower": lambda x, rate: (x / 100, rate),
    "clipped by 10 dB": lambda x, rate: (clipped(x, 10), rate),
    "with gain steps of 4 dB": lambda x, rate: (stepped(x, rate, 4), rate),
    "with gain steps of 10 dB": lambda x, rate: (stepped(x, rate, 10), rate),
    "with automatic gain of 0.1 ms": lambda x, rate: (controlled(x, rate, 1e-4), rate),
    "with automatic gain of 2 ms": lambda x, rate: (controlled(x, rate, 2e-3), rate),
    "with I and Q exchanged": lambda x, rate: (1j * x.conj(), rate),
    "with noise of one code": lambda x, rate: (quantised(x, 1), rate),
}


def recording_rows(name, model, captures):
    """``captures`` holds (device, capture). No device should be blamed for its receiver."""
    for how, change in RECORDINGS.items():
        verdicts = []
        for device, capture in captures:
            samples, rate = change(capture.read(0, capture.sample_count), capture.sample_rate)
            changed = Capture.from_samples(
                samples.astype(np.complex64), sample_rate=rate, center_frequency=433.92e6
            )
            verdicts += model.verify(find_bursts(changed, model.front_end), claim=device)
        what = f"{name}, recorded {how}, given mismatch"
        yield Row(what, shares(verdicts)["mismatch"], "%", detail=detail(verdicts))


def claim_rows(name, over_db):
    """Each test file's bursts claim their own device, as recorded or louder and clipped."""
    model, verdicts, worst = rfprint.train(rfprint.load(SENSORS / name / "train")), [], 0
    for folder in sorted((SENSORS / name / "test").iterdir()):
        own = []
        for capture in map(io.read, sorted(folder.iterdir())):
            louder = (capture.samples.view(np.float32) * np.float32(10 ** (over_db / 20))).clip(
                -1, 1
            )
            heard = Capture.from_samples(
                louder.view(np.complex64),
                sample_rate=capture.sample_rate,
                center_frequency=capture.center_frequency,
            )
            own += model.verify(heard, claim=folder.name)
        verdicts, worst = verdicts + own, max(worst, shares(own)["mismatch"])
    what = f"real {name}{f', {over_db} dB louder' if over_db else ''}, right claims given"
    if not over_db:
        yield Row(f"{what} poor", shares(verdicts)["poor"], "%", 5, at_most=True)
    more = f"{detail(verdicts)}; the worst device {worst:.1f}"
    yield Row(f"{what} mismatch", shares(verdicts)["mismatch"], "%", 3, more, at_most=True)


def simulated_rows(signal, count=6):
    fleet = Fleet(signal, devices=6)
    model = rfprint.train(fleet.bursts(count=12))
    later = fleet.bursts(sessions=[1], count=count, front_end=model.front_end)
    yield from attack_rows(f"simulated {signal}", model, later)
    captures = [(name, fleet.record(name, session=1, count=count).capture) for name in fleet.names]
    yield from recording_rows(f"simulated {signal}", model, captures)


def real_rows(model, later: Bursts):
    resonator = np.isin(later.device, RESONATORS)
    yield from attack_rows("real household resonators", model, later[resonator], never=True)
    yield from attack_rows("real household synthesisers", model, later[~resonator])
    captures = [(Path(file).parent.name, io.read(file)) for file in np.unique(later.file)]
    yield from recording_rows("real household", model, captures)


def run():
    for signal in ("ook", "fsk"):
        yield from simulated_rows(signal)
    if not DATA.is_dir():
        raise SystemExit("the real recordings are absent; point RFPRINT_DATA at them")
    for name in ("household", "hard", "thermometers", "doorbells", "tyres"):
        for over_db in (0, 17):
            yield from claim_rows(name, over_db)
    model = rfprint.train(rfprint.load(SENSORS / "household" / "train"))
    later = rfprint.load(SENSORS / "household" / "test", front_end=model.front_end)
    yield from household_rows(model, later)
    yield from real_rows(model, later)
    model = rfprint.train(rfprint.load(SENSORS / "doorbells" / "train"))
    later = rfprint.load(SENSORS / "doorbells" / "test", front_end=model.front_end)
    yield from attack_rows("real doorbells", model, later[::4])
