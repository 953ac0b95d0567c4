"""How soon the command line answers, beside the imports that it cannot avoid."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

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
        began, empty = os.times(), os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([RFPRINT, *arguments], check=True, capture_output=True, env=empty)
        *_, user_s, system_s, wall_s = np.subtract(os.times(), began).tolist()
    what = f"first `identify` on {signal}, which compiles"
    detail = f"{user_s + system_s:.1f} s of processor time"
    return Row(what, wall_s, "s", detail=detail)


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
