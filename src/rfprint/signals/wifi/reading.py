"""Whole frames of either format, to the columns that their bursts carry."""

from collections.abc import Iterator
from types import ModuleType

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import as_records
from rfprint.hardware.receiver_image import ReceiverImage
from rfprint.hardware.reference import Fit
from rfprint.signals.wifi import despreading, frames, mac
from rfprint.signals.wifi.chains import count_chains
from rfprint.signals.wifi.dsss import is_dsss
from rfprint.signals.wifi.headers import read_headers
from rfprint.signals.wifi.mac import Borne
from rfprint.support.arrays import Array
from rfprint.support.threads import map_batches


def read_columns(
    rows: Bursts, headers: Array, image: ReceiverImage | None = None
) -> dict[str, Array]:
    """What the frames bear and show, from synchronised rows at the full clock.

    ``image`` is the receiver's, where the rows are of one stream.
    """
    borne, fit = np.full((len(rows), len(Borne._fields)), "", object), Fit.empty(len(rows))
    chain_counts = np.ones(len(rows))

    def work(part: slice) -> None:
        for reader, own in _by_format(headers[part]):
            at = part.start + own
            if reader is frames:
                chains = count_chains(some := rows[at])
                chain_counts[at], read = (
                    chains.number,
                    frames.read_frames(some, headers[at], chains),
                )
            else:
                read = despreading.read_frames(rows[at], headers[at])
            borne[at], (fit.values[at], fit.coupling[at]) = read

    map_batches(work, len(rows), batch=64)
    if image:
        image.refine(fit)
    columns = dict(zip(Borne._fields, borne.T, strict=True))
    sure = np.ones(len(rows))
    sent = {"chains": (chain_counts, sure), "parted": (fit.parted, sure)}
    measured = as_records({**fit.measurements, **sent})
    return columns | {"mode": headers["name"], "measured": measured}


def claimed_senders(rows: Bursts, headers: Array) -> list[str]:
    """The address at the head of each frame, before any checksum; the rows may end after it."""
    claimed = np.full(len(rows), "", object)
    for reader, own in _by_format(headers):
        claimed[own] = reader.claimed_senders(rows[own], headers[own])
    return list(claimed)


def checked_frames(row: Bursts) -> list[bytes]:
    """The MAC frames of one synchronised row at the full clock, as far as it holds them."""
    if is_dsss(row)[0]:
        return mac.checked(despreading.read_octets(row), aggregate=False)
    headers = read_headers(row)
    if not (counts := frames.held_symbols(row, headers))[0]:
        return []
    octets = frames.decode(row, headers, counts).octets[0]
    return mac.checked(octets, aggregate=headers["aggregate"][0])


def _by_format(headers: Array) -> Iterator[tuple[ModuleType, Array]]:
    for reader, own in (frames, ~headers["dsss"]), (despreading, headers["dsss"]):
        if own.any():
            yield reader, np.flatnonzero(own)
