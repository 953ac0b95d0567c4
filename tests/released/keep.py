"""Keep small simulated files as this version writes them: ``python tests/released/keep.py``."""

import json
from contextlib import chdir
from pathlib import Path

import rfprint
from rfprint.io import write_bursts
from rfprint.simulation import Fleet

FLEETS = {
    "wifi": Fleet("wifi", devices=2, sample_rate=20e6),
    "ook": Fleet("ook", devices=2, unit_s=100e-6, payload_bits=8),
    "fsk": Fleet("fsk", devices=2),
    "bpsk": Fleet("bpsk", devices=2, fixed_symbols=40, payload_symbols=60),
    "ble": Fleet("ble", devices=2),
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
        state = folder.absolute() / "wifi.state"
        reports = rfprint.watch("wifi.model", "wifi.sigmf-meta", state=state)
        events = [each.to_dict() for each in reports if isinstance(each, rfprint.live.Event)]
    state.with_suffix(".jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))


if __name__ == "__main__":
    Path(__file__).with_name(rfprint.__version__).mkdir()
    keep_models(Path(__file__).with_name(rfprint.__version__))
    keep_captures(Path(__file__).with_name(rfprint.__version__) / "captures")
    keep_state(Path(__file__).with_name(rfprint.__version__))
