"""Houses to drill in: transmissions laid on a schedule, and the events that a watch makes of them.

The samples go through the whole watch. Only the idle time between transmissions is left out, as a
network source leaves out what it drops.
"""

from typing import NamedTuple

import numpy as np

import rfprint
from benchmarks.harness import DATA
from rfprint import io, live
from rfprint.io.blocks import Block
from rfprint.io.feed import Feed
from rfprint.io.sources import Source
from rfprint.simulation.recording import DAY_S, FIRST_SESSION_S

RATE, TUNED_HZ = 250e3, 433.92e6
SETS = ("household", "doorbells", "thermometers", "hard", "tyres")
_PIECE_S, _REPEATS = 0.6, 3


def watching(model, pieces, *, day=7, rate=RATE, **options):
    """A watch on (time in seconds, samples), in order of time."""

    def receive(feed):
        for at_s, samples in pieces:
            position = max(round(at_s * rate), feed.position)
            origin_s = FIRST_SESSION_S + day * DAY_S
            feed.put_block(Block(samples.astype(np.complex64), position, origin_s, TUNED_HZ))

    source = Source("drill", rate, Feed(receive, sample_rate=rate), format="cu8")
    return live.watch(model, source, **options)


def events(model, pieces, **options):
    return [each for each in watching(model, pieces, **options) if isinstance(each, live.Event)]


def alarms(found):
    return [each for each in found if each.event == "alarm"]


def sent(fleet, radio, count, **conditions):
    return list(transmissions(fleet, radio, count, **conditions))


def transmissions(fleet, radio, count, *, session, snr_db=30.0):
    """So many simulated transmissions of one radio, each with some idle time on both sides."""
    step_s = fleet.link(radio).waveform.longest_s + 0.02
    piece_s = max(_PIECE_S, 0.45 + _REPEATS * step_s)
    size = round(piece_s * fleet.waveform.sample_rate)
    piece_s = size / fleet.waveform.sample_rate
    turns = [
        (piece_s * number + 0.15 + step_s * repeat, radio)
        for number in range(count)
        for repeat in range(_REPEATS)
    ]
    capture = fleet.record_shared(
        turns, session=session, snr_db=snr_db, duration_s=piece_s * count + 0.01, reuse_noise=True
    ).capture
    return (capture.read(size * number, size) for number in range(count))


class House(NamedTuple):
    """A real set: its model, and each device's later recordings."""

    model: rfprint.Model
    later: dict[str, list[np.ndarray]]

    @classmethod
    def of(cls, name, *, rtl433, part="test"):
        """With ``part="train"``, the later recordings are the second half of the training ones."""
        folder, enrolled, later = DATA / "sensors" / name, [], {}
        for device in sorted(path for path in (folder / "train").iterdir() if path.is_dir()):
            known, unseen = (
                sorted(device.iterdir()),
                sorted((folder / "test" / device.name).iterdir()),
            )
            if part == "train":
                known, unseen = known[: (len(known) + 1) // 2], known[(len(known) + 1) // 2 :]
            enrolled += known
            captures = [each for each in map(rfprint.read, unseen) if each.sample_rate == RATE]
            later |= {device.name: [each.samples for each in captures]} if captures else {}
        bursts = rfprint.load(folder / "train", rtl433=rtl433, label_by="folder")
        bursts = bursts[np.isin(bursts.file, [str(each) for each in enrolled])]
        # The recordings do not all say how they were tuned, and one house has one receiver.
        return cls(rfprint.train(bursts.replace(center_frequency=TUNED_HZ)), later)

    def transmission(self, device, index):
        """The bursts of the device's fullest transmission in one of its recordings."""
        samples = self.later[device][index % len(self.later[device])]
        capture = io.Capture.from_samples(samples, sample_rate=RATE, center_frequency=TUNED_HZ)
        bursts = rfprint.dataset.find_bursts(capture, self.model.front_end)
        bursts = bursts[
            [each.best == device and each.verdict != "poor" for each in self.model.identify(bursts)]
        ]
        numbers, counts = np.unique(bursts.transmission, return_counts=True)
        return bursts[bursts.transmission == numbers[counts.argmax()]] if len(bursts) else None

    def day(self, victim, rng):
        """Each of the victim's recordings once, among one of every other device's."""
        others = [own[0] for name, own in self.later.items() if name != victim]
        return [*(others[at] for at in rng.permutation(len(others))[:3]), *self.later[victim]]


def spaced(recordings, rng):
    """A minute apart or so."""
    return zip(np.cumsum(rng.uniform(30, 90, len(recordings))), recordings, strict=True)
