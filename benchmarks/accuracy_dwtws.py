"""The DWTWS paper's three devices at 30 dB, simulated and told apart through the command line."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Row

BURSTS = 1000
PAYLOAD_SYMBOLS = 100  # never used as features; the paper's 4,800 would take gigabytes of disk


def rfprint(*arguments):
    command = [sys.executable, "-m", "rfprint", *map(str, arguments), "--json"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def evaluated(*simulation, preset="tuned"):
    with tempfile.TemporaryDirectory() as scratch:
        fleet, report = Path(scratch, "fleet"), Path(scratch, "report")
        rfprint(
            "simulate", fleet, "--signal", "bpsk", "--preset", "paper", "--snr", 30,
            "--set", f"payload_symbols={PAYLOAD_SYMBOLS}", *simulation,
        )  # fmt: skip
        printed = rfprint(
            "evaluate",
            fleet,
            "-o",
            report,
            "--signal",
            "bpsk",
            "--method",
            "dwtws",
            "--set",
            f"preset={preset}",
        )
    (result,) = json.loads(printed)["results"]
    return result


def run():
    for preset in ("paper", "tuned"):
        result = evaluated("--sessions", 1, "--bursts", BURSTS, preset=preset)
        yield Row(
            f"dwtws, preset={preset}, on the paper's three devices at 30 dB (simulated)",
            100 * result["accuracy"],
            "%",
            99.5,
            f"the last {result['bursts']} of {3 * BURSTS} bursts of one session, each of random "
            f"phase; scales: {result['summary']['scales']}",
        )
    result = evaluated("--sessions", 3, "--bursts", 50, "--set", "flaw_drift=0.05")
    what = "the same devices with 5% drift, each of three sessions held out"
    yield Row(what, 100 * result["accuracy"], "%", detail=f"{result['bursts']} bursts")
