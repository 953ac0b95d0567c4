"""`watch` on a crowded sensor band, against the processor time that rtl_433 takes on that file."""

import resource
import shutil
import subprocess
import tempfile
import time

import numpy as np

from benchmarks.accuracy_band import enrolled
from benchmarks.crowded_band import mixture
from benchmarks.harness import DATA, Row
from rfprint import live
from rfprint.model import Verdict

# The longest pause between a device's transmissions. A real sensor's is a minute or so.
PAUSES_S = {"all on the air at once": 0.3, "each every 5 s": 10.0}


def rtl_433_seconds(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        ["rtl_433", "-c", "0", "-r", path, "-F", "json"], capture_output=True, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def watch_seconds(model, path):
    """The processor time of all threads, and the verdicts given."""
    began = time.process_time()
    verdicts = sum(isinstance(report, Verdict) for report in live.watch(model, path))
    return time.process_time() - began, verdicts


def run(least_s=20):
    if not DATA.is_dir() or not shutil.which("rtl_433"):
        raise SystemExit("this needs rtl_433, and the real recordings at RFPRINT_DATA")
    model = enrolled()
    for what, pause_s in PAUSES_S.items():
        # No steady carrier: it would deafen rtl_433, which then skips its decoders.
        crowd = mixture("test", spread_s=pause_s, carrier_db=None)
        passes = int(np.ceil(least_s * crowd.sample_rate / len(crowd.samples)))
        air_s = passes * len(crowd.samples) / crowd.sample_rate
        with tempfile.TemporaryDirectory() as folder:
            path = crowd._replace(samples=np.tile(crowd.samples, passes)).write(folder)
            theirs_s = min(rtl_433_seconds(path) for _ in range(3))
            ours_s, verdicts = min(watch_seconds(model, path) for _ in range(3))
        detail = (
            f"{ours_s:.2f} s against {theirs_s:.2f} s for {air_s:.0f} s of air, warm; "
            f"{verdicts / air_s:.0f} bursts a second"
        )
        name = f"watch on the real household over 1 MS/s, {what}, against rtl_433's processor time"
        yield Row(name, theirs_s / ours_s, "x", 1, detail)
