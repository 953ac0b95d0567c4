"""A device's recordings that hold several addresses: one radio's, or also its neighbours'."""

from collections import Counter

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset.senders import fixed_addresses
from rfprint.signals import family
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

_LISTED_SENDERS = 12
PASSING_SHARE = 0.2  # of a session: with more of other radios, which is the device is a guess
_AGREEMENT = 6.0  # median deviations of the carrier, about four standard ones
_LEAST_SCATTER = 5e-6  # of the band: what a few bursts may hide
_WARMING = 1e-7  # of the carrier: what a crystal moves from one address to the next


def own_bursts(bursts: Bursts) -> Array:
    """A mask that leaves out passing neighbours. Where they are many, the data is refused.

    One radio has one crystal, so its addresses share a carrier within a session.
    """
    kept = np.ones(len(bursts), bool)
    addressed = np.flatnonzero((fixed_addresses(bursts) != "") & (bursts.device != ""))
    sessions: dict[tuple[str, str], list[int]] = {}
    for index in addressed.tolist():
        sessions.setdefault((bursts.device[index], bursts.session[index]), []).append(index)
    for (device, _), members in sessions.items():
        own = bursts[members]
        counts = Counter(own.sender)
        if len(counts) == 1:
            continue
        if (tuned_hz := own.center_frequency[0]) > 0:  # one radio may send on several channels
            offsets = family(own.signal).carrier_offsets
            own = own.replace(carrier_hz=offsets(own.carrier_hz, own.center_frequency, tuned_hz))
        main = own.carrier_hz[own.sender == counts.most_common(1)[0][0]]
        middle_hz = np.median(main)
        least_hz = np.fmax(_LEAST_SCATTER * own.bandwidth_hz[0], _WARMING * tuned_hz)
        scatter_hz = np.fmax(np.median(np.abs(main - middle_hz)), least_hz)
        others = [
            sender
            for sender in counts
            if abs(np.median(own.carrier_hz[own.sender == sender]) - middle_hz)
            > _AGREEMENT * scatter_hz
        ]
        foreign = np.isin(own.sender, others)
        if foreign.mean() > PASSING_SHARE:
            listed = [f"{name} ({count})" for name, count in counts.most_common(_LISTED_SENDERS)]
            raise RfprintError(
                f"{own.file[0]}: device {device!r} has bursts from {len(counts)} senders on other "
                f"carriers: {', '.join(listed)}; use --label-by sender, or record the device alone"
            )
        if others:
            log.warning(
                "%s: left out %d bursts from %s, on another carrier than %r.",
                *(own.file[0], foreign.sum(), ", ".join(others[:_LISTED_SENDERS]), device),
            )
            kept[np.array(members)[foreign]] = False
    return kept
