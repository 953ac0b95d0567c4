"""Time and peak memory of every command on every signal, and of every method.

The inputs are simulated, with rates, lengths, tile sizes and device counts that nothing was tuned
to. The small one is one burst, of each device where a fleet is needed, and the large one is 500. A
row's figure is the command's time on the large one, from its start to its exit. Python calls follow
one another in a process that has already made the first, so they leave out imports.
`evaluate` and `demo` run once, imports included; their peaks do not add up worker processes.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import rfprint
from benchmarks.harness import Row, measure_python
from rfprint.live.state import database as state
from rfprint.live.state.overview import Overview

DEVICES = 5
SIZES = {"small": 1, "large": 100}  # bursts a device
FLEETS = {
    "wifi": {"sample_rate": 25e6},
    "ble": {"sample_rate": 5e6},
    "modes": {"sample_rate": 3.2e6},
    "lora": {"sample_rate": 800e3},
    "ook": {"sample_rate": 300e3},
    "fsk": {"sample_rate": 900e3},
    "bpsk": {"payload_symbols": 45},
}
# Each method's signal and parameters. The commands use the default method.
CASES = {
    "gabor": ("wifi", {"window": [100, 150], "tile_size": 54, "ensemble": 2, "epochs": 1}),
    "dwtws": ("bpsk", {"window": [0, 900]}),
    "dtcwt": ("wifi", {"window": [10, 250]}),
    "scattering": ("wifi", {"window": [10, 250]}),
    "cwt-cnn": ("wifi", {"window": [10, 250], "epochs": 1}),
    "iq-cnn": ("wifi", {"window": [10, 250], "epochs": 1}),
    "wisig-cnn": ("wifi", {"window": [10, 250], "epochs": 1}),
    "resnet": ("wifi", {"window": [10, 250], "epochs": 1}),
}
COMMANDS = (
    *("simulate", "inspect", "extract", "train", "identify"),
    *("verify", "enroll", "forget", "watch", "history", "survey"),
)
ONCE = ("evaluate", "demo")


def run():
    for signal in FLEETS:
        methods = [name for name, case in CASES.items() if case[0] == signal]
        with tempfile.TemporaryDirectory() as folder:
            _prepare(Path(folder), signal)
            for names in (COMMANDS, *([name] for name in methods)):
                yield from _rows(Path(folder), signal, names, SIZES)
            for name in ONCE if signal == "wifi" else ():
                yield from _rows(Path(folder), signal, [name], ["large"])


def _prepare(folder, signal):
    """Write each size's fleet, and one capture in which a radio sends as many in all."""
    settings = {"signal": signal, "sessions": 1, **FLEETS[signal]}
    for size, count in SIZES.items():
        rfprint.simulate(folder / f"fleet-{size}", devices=DEVICES, bursts=count, **settings)
        alone = 1 if count == 1 else DEVICES * count
        rfprint.simulate(folder / size, devices=1, bursts=alone, **settings)
    rfprint.train(rfprint.load(folder / "fleet-large")).save(folder / "model")
    for size in SIZES:
        capture = next((folder / size).rglob("*.sigmf-meta"))
        list(rfprint.watch(folder / "model", capture, state=folder / f"{size}.state"))


def _rows(folder, signal, names, sizes):
    # Python goes first, so that the commands find the compiled code cached.
    job = json.dumps([str(folder), signal, names, [*sizes]])
    calls = map(json.loads, measure_python("-m", "benchmarks.system_commands", job).lines)
    for name, called_s in zip(names, calls, strict=True):
        runs = [[_command(*line) for line in _lines(folder, signal, name, size)] for size in sizes]
        run_s = [sum(each.seconds for each in own) for own in runs]
        what = f"`train` and `identify` with `{name}`" if name in CASES else f"`{name}`"
        peak_mb = max(each.peak_mb for each in runs[-1])
        detail = f"command {_listed(run_s)}, {peak_mb:.0f} MB; Python {_listed(called_s)}"
        yield Row(f"{what} on {signal} (simulated)", run_s[-1], "s", detail=detail)


def _command(name, *arguments):
    statuses = (0, 3) if name == "verify" else (0,)  # a genuine claim may stay unproven
    return measure_python("-m", "rfprint", name, *arguments, statuses=statuses)


def _listed(times_s):
    return " / ".join(f"{each:.2f}" for each in times_s) + " s"


def _paths(folder, size):
    """The fleet, the lone capture, a model of the default method, and a place for output."""
    capture = next((folder / size).rglob("*.sigmf-meta"))
    out = Path(tempfile.mkdtemp(dir=folder), "out")
    return folder / f"fleet-{size}", capture, folder / "model", out


def _lines(folder, signal, name, size):
    """The command lines of one job."""
    fleet, capture, model, out = _paths(folder, size)
    if name in CASES:
        settings = [f"--set={key}={json.dumps(value)}" for key, value in CASES[name][1].items()]
        train = "train", fleet, "-o", out, "--method", name, f"--signal={signal}", *settings
        return train, ("identify", out, fleet, "--json")
    simulated = f"--devices={DEVICES}", "--sessions=1", f"--bursts={SIZES[size]}"
    arguments = {
        "simulate": (out, f"--signal={signal}", *simulated),
        "inspect": (capture,),
        "extract": (fleet, "-o", out.with_suffix(".h5")),
        "train": (fleet, "-o", out),
        "identify": (model, capture, "--json"),
        "verify": (model, capture, "--claim=radio00", "--pool=10"),
        "enroll": (model, capture, "--device=newcomer", "--force", "-o", out),
        "forget": (model, "radio00", "-o", out),
        "watch": (model, capture, "--json"),
        "history": (folder / f"{size}.state",),
        "survey": (fleet,),
        "evaluate": (fleet, "-o", out),
        "demo": ("-o", out),
    }
    return [(name, *arguments[name])]


def _call(folder, signal, name, size):
    """The same job through Python."""
    fleet, capture, path, out = _paths(folder, size)
    if name in CASES:
        rfprint.train(rfprint.load(fleet, signal=signal), name, **CASES[name][1]).save(out)
        model = rfprint.Model.load(out)
        model.identify(rfprint.load(fleet, front_end=model.front_end))
        return
    if name in ("identify", "verify", "enroll"):
        model = rfprint.Model.load(path)
        bursts = rfprint.load(capture, front_end=model.front_end, device="newcomer")
    match name:
        case "simulate":
            rfprint.simulate(out, signal=signal, devices=DEVICES, sessions=1, bursts=SIZES[size])
        case "inspect":
            rfprint.inspect(capture)
        case "extract":
            rfprint.extract(fleet, out.with_suffix(".h5"))
        case "train":
            rfprint.train(rfprint.load(fleet)).save(out)
        case "identify":
            model.identify(bursts)
        case "verify":
            model.verify(bursts, claim="radio00", pool=10)
        case "enroll":
            model.enroll(bursts, force=True)
            model.save(out)
        case "forget":
            model = rfprint.Model.load(path)
            model.forget("radio00")
            model.save(out)
        case "watch":
            list(rfprint.watch(rfprint.Model.load(path), capture))
        case "history":
            with state.opened(folder / f"{size}.state") as database:
                Overview.read(database)
        case "survey":
            rfprint.survey(fleet)
        case "evaluate":
            from rfprint.report.evaluation import write_report

            write_report(rfprint.evaluate(fleet), out)
        case "demo":
            rfprint.demo.run_demo(out)


def _time_calls(folder, signal, names, sizes):
    for name in names:
        if name not in ONCE:
            _call(Path(folder), signal, name, sizes[0])
        times_s = []
        for size in sizes:
            began = time.perf_counter()
            _call(Path(folder), signal, name, size)
            times_s.append(time.perf_counter() - began)
        print(json.dumps(times_s))


if __name__ == "__main__":
    _time_calls(*json.loads(sys.argv[1]))
