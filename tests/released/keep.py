"""Keep small simulated files as this version writes them: ``python tests/released/keep.py``."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np

import rfprint
from rfprint.io import Capture, write_bursts
from rfprint.simulation import Fleet

FLEETS = {
    "wifi": Fleet("wifi", devices=2, sample_rate=20e6),
    "ook": Fleet("ook", devices=2, unit_s=100e-6, payload_bits=8),
    "fsk": Fleet("fsk", devices=2),
    "bpsk": Fleet("bpsk", devices=2, fixed_symbols=40, payload_symbols=60),
    "ble": Fleet("ble", devices=2),
    "modes": Fleet("modes", devices=2),
    "lora": Fleet("lora", devices=2, sample_rate=250e3, payload_symbols=0),
}
NETWORK = {"epochs": 3, "window": (160, 16)}
MODELS = [
    *((signal, "physical", {}) for signal in FLEETS),
    ("fsk", "physical", {"window": (0, 400)}),
    ("bpsk", "dwtws", {}),
    ("wifi", "dtcwt", {}),
    ("wifi", "scattering", {"window": (160, 64)}),
    ("wifi", "gabor", {"epochs": 3, "ensemble": 2, "tile_size": 32, "filter_size": 5}),
    *(("wifi", method, NETWORK) for method in ("cwt-cnn", "iq-cnn", "wisig-cnn", "resnet")),
]


ON_AIR = {
    "wifi": {"sample_rate": 20e6},
    "ook": {"unit_s": 100e-6, "payload_bits": 8, "gap_s": 4e-3},
    "fsk": {"gap_s": 3e-3},
    "bpsk": {"fixed_symbols": 40, "payload_symbols": 260, "gap_s": 5e-4},
    "ble": {},
    "modes": {},
    "lora": {"sample_rate": 250e3, "payload_symbols": 0},
}


def keep_captures(folder):
    """For each signal a model of three radios, and a later capture with a stranger and a clone."""
    folder.mkdir()
    expected = {}
    for signal, settings in ON_AIR.items():
        fleet = Fleet(signal, devices=4, seed=3, **settings).with_clone(0)
        model = rfprint.train(fleet.bursts(sessions=3, count=12, devices=range(3)))
        model.save(folder / f"{signal}.model")
        recording = fleet.record_shared(fleet.turns(count=2), session=5)
        capture = recording.write(folder / f"{signal}.sigmf-meta", format="cs16")
        bursts = rfprint.load(capture, front_end=model.front_end, labelled=False)
        heard = model.identify(bursts), model.verify(bursts, claim="radio00")
        expected[signal] = [
            {
                "sender": sent.device,
                "start": named.start,
                "best": named.best,
                "identify": named.verdict,
                "verify": checked.verdict,
            }
            for sent, named, checked in zip(recording.truth, *heard, strict=True)
        ]
    (folder / "verdicts.json").write_text(json.dumps(expected, indent=1) + "\n")


def keep_models(folder):
    bursts = {signal: fleet.bursts(count=9) for signal, fleet in FLEETS.items()}
    for signal, own in bursts.items():
        write_bursts(own[::9], folder / f"{signal}.h5")
    expected = {}
    for signal, method, parameters in MODELS:
        windowed = "-window" if method == "physical" and parameters else ""
        name = f"{signal}-{method}{windowed}.model"
        model = rfprint.train(bursts[signal], method, **parameters)
        model.save(folder / name)
        verdicts = model.identify(rfprint.load(folder / f"{signal}.h5"))
        expected[name] = [[each.best, each.verdict, round(each.score, 3)] for each in verdicts]
    (folder / "verdicts.json").write_text(json.dumps(expected, indent=1) + "\n")


def keep_state(folder):
    """A watch that has heard a neighbour and a clone, and the events that it printed."""
    with chdir(Path(__file__).with_name("0.1.0") / "captures"):  # so that no path is stored
        state, once = folder.absolute() / "wifi.state", rfprint.read("wifi.sigmf-meta")
        tuning = {"sample_rate": once.sample_rate, "center_frequency": once.center_frequency}
        # Its two frames of the clone are too few for an alarm.
        twice = Capture.from_samples(np.tile(once.samples, 2), **tuning)
        reports = rfprint.watch("wifi.model", twice, state=state)
        events = [each.to_dict() for each in reports if isinstance(each, rfprint.live.Event)]
    state.with_suffix(".jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))


def keep_house(folder):
    """A learning watch that holds the samples of radio03, which captures/ook.model lacks."""
    folder.mkdir()
    fleet = Fleet("ook", devices=4, seed=3, **ON_AIR["ook"])
    turns = [(3.0 * turn + 0.5 * radio + 0.2, radio) for turn in range(8) for radio in range(4)]
    capture = fleet.record_shared(turns, session=4).capture
    with chdir(folder):
        shutil.copy("../captures/ook.model", "house.model")
        list(rfprint.watch("house.model", capture, learn=True, state="house.state"))


if __name__ == "__main__":
    (release := Path(__file__).with_name(rfprint.__version__)).mkdir()
    keep_models(release)
    keep_captures(release / "captures")
    keep_state(release)
    keep_house(release / "house")
