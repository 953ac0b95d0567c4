"""Training the wavelet methods, and `physical` on BPSK, beside release 0.1.0 from git's history.

Each version has a process of its own, reads the same captures, and does one job when asked.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import rfprint
from benchmarks.harness import Row, race

RELEASE = "f81557f"
DEVICES, BURSTS = 5, 100
FLEETS = {
    "Wi-Fi": {"signal": "wifi"},
    "BPSK of 300 symbols": {"signal": "bpsk", "payload_symbols": 100},
    "BPSK of 5,000 symbols": {"signal": "bpsk"},
}
# The job, its method, its fleet and its target.
CASES = (
    ("train", "dwtws", "Wi-Fi", 3),
    ("train", "dwtws", "BPSK of 300 symbols", 3),
    ("train", "scattering", "Wi-Fi", 3),
    ("train", "scattering", "BPSK of 300 symbols", 3),
    ("identify", "physical", "BPSK of 5,000 symbols", 4),
    ("identify", "physical", "BPSK of 300 symbols", None),
)
_WORKER = """
import functools, sys
import rfprint

load = functools.cache(lambda folder, signal: rfprint.load(folder, signal=signal))
trained = functools.cache(lambda method, *fleet: rfprint.train(load(*fleet), method))
print(rfprint.__file__, flush=True)
for line in sys.stdin:
    job, method, *fleet = line.rstrip().split("\\t")
    if job == "train":
        rfprint.train(load(*fleet), method)
    else:
        trained(method, *fleet).identify(load(*fleet))
    print(len(load(*fleet)), flush=True)
"""


def unpack_release(folder):
    """Whether the release's ``src`` could be put in ``folder``."""
    command = "git", "-C", Path(__file__).parents[1], "archive", RELEASE, "src"
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        return False
    subprocess.run(("tar", "-x", "-C", folder), input=archive, check=True)
    return True


@contextmanager
def worker(source):
    """A function that has the package in ``source`` do a job, and waits for it."""
    with subprocess.Popen(
        (sys.executable, "-c", _WORKER),
        env=os.environ | {"PYTHONPATH": str(source)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert Path(process.stdout.readline()).is_relative_to(source)

        def do(*job):
            print(*job, sep="\t", file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{BURSTS}\n", f"{job} failed in {source}"

        yield do


def run():
    with tempfile.TemporaryDirectory() as scratch:
        if not unpack_release(scratch):
            print(f"speed_release is skipped: it needs git and commit {RELEASE}", file=sys.stderr)
            return
        for name, settings in FLEETS.items():
            count = BURSTS // DEVICES
            rfprint.simulate(
                Path(scratch, name), devices=DEVICES, sessions=1, bursts=count, **settings
            )
        with (
            worker(Path(rfprint.__file__).parents[1]) as ours,
            worker(Path(scratch, "src")) as peer,
        ):
            for job, method, fleet, target in CASES:
                asked = job, method, Path(scratch, fleet), FLEETS[fleet]["signal"]
                ours_s, peer_s = race(partial(ours, *asked), partial(peer, *asked), budget_s=15)
                what = f"`{job}` with `{method}` on {BURSTS} bursts of {fleet}, against 0.1.0"
                detail = f"{ours_s * 1e3:.0f} ms against {peer_s * 1e3:.0f} ms"
                yield Row(what, peer_s / ours_s, "x", target, detail)
