"""Inputs of awkward shape, simulated: thousands of small files, and a carrier that never stops."""

import tempfile
from pathlib import Path

import numpy as np

import rfprint
from benchmarks.harness import Row, measure_python

RATE = 1e6
SAMPLES_A_SYMBOL = 8


def run():
    for signal in ("wifi", "ble", "ook"):
        yield _small_files(signal)
    yield _endless_carrier()


def _small_files(signal, devices=4):
    """The slope between two sizes leaves start-up out."""
    seconds = {}
    for sessions in (1, 25, 250):
        with tempfile.TemporaryDirectory() as folder:
            fleet, model = Path(folder, "fleet"), Path(folder, "model")
            rfprint.simulate(fleet, signal=signal, devices=devices, sessions=sessions, bursts=1)
            training = measure_python("-m", "rfprint", "train", fleet, "-o", model)
            seconds[devices * sessions] = training.seconds
    _, few, many = seconds
    detail = f"{seconds[few]:.1f} s on {few} files and {seconds[many]:.1f} s on {many:,}"
    each_ms = 1e3 * (seconds[many] - seconds[few]) / (many - few)
    return Row(f"`train` on {signal} files of one burst, a file", each_ms, "ms", detail=detail)


def _endless_carrier(devices=2):
    measured, rng = {}, np.random.default_rng(0)
    for count in (250_000, 2_500_000, 25_000_000):
        with tempfile.TemporaryDirectory() as folder:
            for device in range(devices):
                symbols = rng.choice([-0.1, 0.1], count // SAMPLES_A_SYMBOL)
                sent = np.convolve(symbols.repeat(SAMPLES_A_SYMBOL), np.hanning(7), "same")
                sent = sent * np.exp(2j * np.pi * (0.03 + 0.001 * device) * np.arange(count))
                sent += rng.normal(0, 0.01, 2 * count).view(complex)
                path = Path(folder, "fleet", f"radio{device}", "endless.cf32")
                path.parent.mkdir(parents=True)
                sent.astype(np.complex64).tofile(path)
            train = "train", Path(folder, "fleet"), "-o", Path(folder, "model"), f"--rate={RATE}"
            measured[devices * count * 8 / 1e6] = measure_python("-m", "rfprint", *train)
    _, (small_mb, small), (large_mb, large) = measured.items()
    detail = "; ".join(
        f"{size_mb:.0f} MB in {each.seconds:.1f} s and {each.peak_mb:.0f} MB"
        for size_mb, each in ((small_mb, small), (large_mb, large))
    )
    growth = (large.peak_mb - small.peak_mb) / (large_mb - small_mb)
    return Row(
        "`train` on endless BPSK: memory for each byte of capture", growth, "x", None, detail
    )
