"""The Wi-Fi detector and decoder against an independent receiver's list of real frames."""

import csv
from collections import Counter

import numpy as np

from benchmarks.harness import DATA, Row
from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import load
from rfprint.signals import wifi
from rfprint.signals.wifi.estimator import measure_wifi, wifi_features
from rfprint.signals.wifi.preamble_flaws import measure_preambles

# These lost part of their preamble when idle time was cut out, and count neither way.
CUT_FRAMES = {
    "air/dot11n_19.5mbps.sc16": [7760],
    "air/dot11n_26mbps.sc16": [30007],
    "air/dot11n_65mbps.sc16": [13693],
    "air/dot11n_6.5mbps.sc16": [58864, 71095],
}


def tally(folder, detector):
    """Counts of frames listed, found and extra, and of senders listed, read and wrong."""
    with (folder / "frames.csv").open() as table:
        listed = list(csv.DictReader(table))
    counts = Counter()
    for name in sorted({frame["file"] for frame in listed}):
        finder = wifi.detector(20e6, FrontEnd(detector=detector))
        samples = np.fromfile(folder / name, "<i2").astype(np.float32).view(np.complex64)
        bursts = Bursts.concatenate([finder.push(samples), finder.flush()])
        cut = CUT_FRAMES.get(name, [])
        explained = (np.abs(bursts.position[:, None] - np.array(cut)) < 160).any(1)
        for frame in listed:
            if frame["file"] != name or int(frame["start"]) in cut:
                continue
            same = np.abs(bursts.position - int(frame["start"])) <= 4
            same &= np.abs(bursts.carrier_hz - float(frame["carrier_hz"])) <= 5e3
            explained |= same
            sender = "".join(bursts.sender[same])
            counts.update(
                listed=1,
                found=int(same.any()),
                senders=int(bool(frame["sender"])),
                read=int(bool(sender) and sender == frame["sender"]),
                wrong=int(bool(sender) and sender != frame["sender"]),
            )
        counts.update(extra=int((~explained).sum()))
    return counts


def whole_frames(folder):
    """The fit on the access point's cabled 802.11a data frames, against the preamble's."""
    names = [feature.name for feature in wifi_features(5.18e9)]
    ratios, mismatch_ppm = [], []
    for path in sorted(folder.glob("cabled/dot11a_*.sc16")):
        bursts = load(path, labelled=False, rate=20e6, frequency=5.18e9)
        bursts = bursts[bursts.sender != ""]
        found = dict(zip(names, measure_wifi(bursts).values.T, strict=True))
        rough = measure_preambles(bursts)[0][:, 4:6] @ [1, 1j]
        # The cable was on its second chain.
        fine = 100 * (bursts.measured["second_cubic_i"] + 1j * bursts.measured["second_cubic_q"])
        ratios.append(fine.std() / rough.std())
        if path.stem == "dot11a_6mbps":
            mismatch_ppm = np.abs(found["clock_less_carrier_ppm"])
    what = "real access point: the amplifier's scatter in a file, whole frame over preamble"
    detail = f"the worst of {len(ratios)} files; the best is {min(ratios):.2f}"
    yield Row(what, max(ratios), "x", 0.33, detail, at_most=True)
    what = "the same: sample clock against the carrier, on the longest frames"
    detail = f"the worst of {len(mismatch_ppm)}, taking the channel for 5.18 GHz"
    yield Row(what, max(mismatch_ppm), "ppm", 1, detail, at_most=True)


def run():
    yield from whole_frames(DATA / "wifi")
    for detector, judged in (("correlation", True), ("magnitude", False)):
        counts = tally(DATA / "wifi", detector)
        for what, part, whole, target in (
            ("frames found within 4 samples and 5 kHz", "found", "listed", 99),
            ("extra bursts", "extra", "listed", 1),
            ("senders read", "read", "senders", 99),
            ("senders read wrongly", "wrong", "senders", 0),
        ):
            yield Row(
                f"real Wi-Fi, {detector} detector: {what}",
                100 * counts[part] / counts[whole],
                "%",
                target if judged else None,
                f"{counts[part]} of {counts[whole]}",
                at_most=target < 50,
            )
