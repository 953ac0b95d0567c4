"""Time and peak memory of every command and method: on one burst, a usual input and ten times it.

The inputs are simulated, with rates, lengths, tile sizes and device counts that nothing was tuned
to. Where a fleet is needed, "one burst" is one of each device. A row's figure is the command's time
on the largest input, from its start to its exit. Python calls follow one another in a process that
has already made the first, so they leave out imports, and their peak is the highest so far.
`evaluate` and `demo` run once, imports included; their peaks do not add up worker processes.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import rfprint
from benchmarks.harness import Row, measure_python, own_peak_mb
from rfprint.live.state import database as state
from rfprint.live.state.overview import Overview
from rfprint.methods import METHODS

DEVICES = 5
SIZES = {"one": 1, "usual": 10, "tenfold": 100}  # bursts a device
FLEETS = {
    "wifi": {"signal": "wifi", "sample_rate": 25e6},
    "bpsk": {"signal": "bpsk", "payload_symbols": 45},
}
# Each method's fleet and parameters. The commands use the default method on Wi-Fi.
CASES = {
    "physical": ("bpsk", {}),
    "gabor": ("wifi", {"window": [100, 150], "tile_size": 54, "ensemble": 2, "epochs": 1}),
    "dwtws": ("bpsk", {"window": [0, 900]}),
    "dtcwt": ("wifi", {"window": [10, 250]}),
    "scattering": ("wifi", {"window": [10, 250]}),
    "cwt-cnn": ("wifi", {"window": [10, 250], "epochs": 1}),
    "iq-cnn": ("wifi", {"window": [10, 250], "epochs": 1}),
    "wisig-cnn": ("wifi", {"window": [10, 250], "epochs": 1}),
}
COMMANDS = (
    *("simulate", "inspect", "extract", "train", "identify"),
    *("verify", "enroll", "forget", "watch", "history", "survey"),
)
ONCE = ("evaluate", "demo")


def run(names=(*COMMANDS, *METHODS, *ONCE)):
    with tempfile.TemporaryDirectory() as folder:
        _prepare(Path(folder))
        for name in names:
            yield _row(Path(folder), name)


def _prepare(folder):
    """Write each size's fleets, and one capture in which a Wi-Fi radio sends as many in all."""
    for size, count in SIZES.items():
        for name, settings in FLEETS.items():
            fleet = folder / f"{name}-{size}"
            rfprint.simulate(fleet, devices=DEVICES, sessions=1, bursts=count, **settings)
        alone = 1 if count == 1 else DEVICES * count
        rfprint.simulate(folder / size, devices=1, sessions=1, bursts=alone, **FLEETS["wifi"])
        rfprint.train(rfprint.load(folder / f"wifi-{size}")).save(folder / f"{size}.model")
        capture = next((folder / size).rglob("*.sigmf-meta"))
        list(rfprint.watch(folder / f"{size}.model", capture, state=folder / f"{size}.state"))


def _row(folder, name):
    sizes = ["usual"] if name in ONCE else list(SIZES)
    # Python goes first, so that the commands find the compiled code cached.
    called = measure_python("-m", "benchmarks.system_commands", folder, name, *sizes)
    calls = [json.loads(line) for line in called.lines]
    commands = []
    for size in sizes:
        runs = [measure_python("-m", "rfprint", *line) for line in _lines(folder, name, size)]
        commands.append((sum(run.seconds for run in runs), max(run.peak_mb for run in runs)))
    what = f"`{name}`" if name not in METHODS else f"`train` and `identify` with `{name}`"
    usual = DEVICES * SIZES["usual"]
    counts = "" if name in ONCE else f" on 1 / {usual} / {10 * usual} bursts"
    detail = f"command {_listed(commands)}; Python {_listed(calls)}"
    return Row(f"{what}{counts} (simulated)", commands[-1][0], "s", detail=detail)


def _listed(measured):
    times = " / ".join(f"{seconds:.2f}" for seconds, _ in measured)
    peaks = " / ".join(f"{peak_mb:.0f}" for _, peak_mb in measured)
    return f"{times} s, {peaks} MB"


def _paths(folder, name, size):
    """The fleet, the lone capture, a model of the default method, and a place for output."""
    fleet = folder / f"{CASES[name][0] if name in CASES else 'wifi'}-{size}"
    capture = next((folder / size).rglob("*.sigmf-meta"))
    enrolled = size if name == "forget" else "usual"
    return fleet, capture, folder / f"{enrolled}.model", Path(tempfile.mkdtemp(dir=folder), "out")


def _lines(folder, name, size):
    """The command lines of one job."""
    fleet, capture, model, out = _paths(folder, name, size)
    if name in CASES:
        settings = [f"--set={key}={json.dumps(value)}" for key, value in CASES[name][1].items()]
        signal = f"--signal={CASES[name][0]}"
        train = "train", fleet, "-o", out, "--method", name, signal, *settings
        return train, ("identify", out, fleet, "--json")
    simulated = f"--devices={DEVICES}", "--sessions=1", f"--bursts={SIZES[size]}", "--rate=25M"
    arguments = {
        "simulate": (out, *simulated),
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


def _call(folder, name, size):
    """The same job through Python."""
    fleet, capture, path, out = _paths(folder, name, size)
    if name in CASES:
        signal, parameters = CASES[name]
        rfprint.train(rfprint.load(fleet, signal=signal), name, **parameters).save(out)
        model = rfprint.Model.load(out)
        model.identify(rfprint.load(fleet, front_end=model.front_end))
        return
    if name in ("identify", "verify", "enroll"):
        model = rfprint.Model.load(path)
        bursts = rfprint.load(capture, front_end=model.front_end, device="newcomer")
    match name:
        case "simulate":
            rfprint.simulate(out, devices=DEVICES, sessions=1, bursts=SIZES[size], rate=25e6)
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


def _time_calls(folder, name, *sizes):
    if name not in ONCE:
        _call(Path(folder), name, sizes[0])
    for size in sizes:
        began = time.perf_counter()
        _call(Path(folder), name, size)
        print(json.dumps([time.perf_counter() - began, own_peak_mb()]))


if __name__ == "__main__":
    _time_calls(*sys.argv[1:])
