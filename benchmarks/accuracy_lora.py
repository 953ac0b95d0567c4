"""LoRa, all simulated: whole captures, and their up-chirps alone in LoRa_RFFI's layout."""

import numpy as np

from benchmarks.accuracy_ble import _share
from benchmarks.accuracy_modes import named_in_new_sessions
from rfprint import Bursts
from rfprint.model import train
from rfprint.simulation import Fleet

TARGETS = {30: 99, 10: 90}


def _rows(fleet, session, count, snr_db):
    """Cut where each preamble was sent, so that the detector has no part in it."""
    rows = []
    for device in fleet.names:
        recording = fleet.record(device, session=session, count=count, snr_db=snr_db)
        samples = recording.samples
        rows += [samples[round(sent.start) :][:8192] for sent in recording.truth]
    return Bursts.from_rows(np.array(rows), sample_rate=1e6, device=np.repeat(fleet.names, count))


def run(seeds=range(11, 15)):
    fleets = [Fleet("lora", devices=10, seed=seed, payload_symbols=2) for seed in seeds]
    yield from named_in_new_sessions("LoRa", fleets, TARGETS)
    models = [train(_rows(fleet, 0, 20, 30)) for fleet in fleets]
    for snr_db, target in TARGETS.items():
        right = []
        for fleet, model in zip(fleets, models, strict=True):
            for later in (_rows(fleet, session, 4, snr_db) for session in (1, 2, 3)):
                right += ([each.best for each in model.identify(later)] == later.device).tolist()
        yield _share(f"the same from up-chirps alone, at {snr_db} dB", right, target)
