"""`watch` on a sensor band, idle or crowded, against rtl_433's processor time on that file."""

import resource
import shutil
import subprocess
import tempfile
import time

import numpy as np

from benchmarks.accuracy_band import enrolled
from benchmarks.crowded_band import Mixture, mixture
from benchmarks.harness import DATA, Row
from rfprint import live
from rfprint.model import Verdict

# The longest pause between a device's transmissions, and the target. A real sensor's pause is a
# minute or so.
LOADS = {
    "idle": (None, 2.5),
    "each every 5 s": (10.0, 1),
    "all on the air at once": (0.3, 0.4),
}
IDLE_NOISE = 0.015  # of full scale, in I and in Q: two codes, as a dongle's at its usual gain


def air(pause_s, least_s):
    """The household with such pauses, or without them only noise."""
    if pause_s is None:
        noise = np.random.default_rng(0).standard_normal(2 * least_s * 10**6, np.float32)
        return Mixture(IDLE_NOISE * noise.view(np.complex64), 1e6, [])
    # No steady carrier: it would deafen rtl_433, which then skips its decoders.
    crowd = mixture("test", spread_s=pause_s, carrier_db=None)
    passes = int(np.ceil(least_s * crowd.sample_rate / len(crowd.samples)))
    return crowd._replace(samples=np.tile(crowd.samples, passes))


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
    for what, (pause_s, target) in LOADS.items():
        crowd = air(pause_s, least_s)
        air_s = len(crowd.samples) / crowd.sample_rate
        with tempfile.TemporaryDirectory() as folder:
            path = crowd.write(folder)
            theirs_s = min(rtl_433_seconds(path) for _ in range(3))
            ours_s, verdicts = min(watch_seconds(model, path) for _ in range(3))
        detail = (
            f"{ours_s:.2f} s against {theirs_s:.2f} s for {air_s:.0f} s of air, warm; "
            f"{verdicts / air_s:.0f} bursts a second"
        )
        name = f"watch on the real household over 1 MS/s, {what}, against rtl_433's processor time"
        yield Row(name, theirs_s / ours_s, "x", target, detail)
