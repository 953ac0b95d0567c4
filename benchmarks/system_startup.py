"""How soon the command line answers, beside the imports that it cannot avoid."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import rfprint
from benchmarks.harness import Row, race

RFPRINT = Path(sys.executable).with_name("rfprint")


def against_import(what, module, *arguments):
    start = partial(subprocess.run, check=True, capture_output=True)
    ours_s, import_s = race(
        partial(start, [RFPRINT, *arguments]),
        partial(start, [sys.executable, "-c", f"import {module}"]),
        budget_s=15,
    )
    detail = f"{ours_s * 1e3:.0f} ms against {import_s * 1e3:.0f} ms"
    return Row(f"{what}, over `import {module}`", ours_s / import_s, "x", 2, detail, at_most=True)


def first_run(signal, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        began, empty = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([RFPRINT, *arguments], check=True, capture_output=True, env=empty)
        return Row(
            f"first `identify` on {signal}, which compiles", time.perf_counter() - began, "s"
        )


def run():
    yield against_import("time of `--help`", "typer", "--help")
    for signal in ("wifi", "ook", "ble"):
        with tempfile.TemporaryDirectory() as folder:
            fleet, model = Path(folder, "fleet"), Path(folder, "model")
            rfprint.simulate(fleet, signal=signal, devices=3, sessions=1, bursts=20)
            rfprint.train(rfprint.load(fleet)).save(model)
            what = f"time of `identify` on 20 {signal} bursts"
            yield against_import(what, "scipy.signal", "identify", model, fleet / "radio00")
            yield first_run(signal, "identify", model, fleet / "radio00")
