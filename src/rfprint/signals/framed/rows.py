"""The frame in each row of a table, or of bursts whose samples have changed."""

from collections.abc import Callable, Sequence

import numpy as np

from rfprint.bursts import Bursts
from rfprint.signals.framed import reading
from rfprint.signals.framed.detection import ROUND
from rfprint.signals.framed.format import AnyFormat
from rfprint.signals.framed.search import CANDIDATE, Search
from rfprint.support.arrays import Array, group_members


def in_batches(work: Callable[[Bursts], Bursts], bursts: Bursts, groups: Array) -> Bursts:
    """What ``work`` makes of a few bursts of one rate and one group at a time, in their order."""
    if not len(bursts):
        return bursts
    alike = np.unique(np.stack([bursts.sample_rate, groups], 1), axis=0, return_inverse=True)[1]
    batches = [
        batch
        for rows in group_members(alike)
        for batch in np.array_split(rows, min(len(rows), 1 + bursts.size[rows].sum() // ROUND))
    ]
    parts = Bursts.concatenate([work(bursts[batch]) for batch in batches])
    return parts[np.argsort(np.concatenate(batches))]


def synchronized(formats: Sequence[AnyFormat], search: Search, rows: Bursts) -> Bursts:
    """Each row's frame: the first whose checksum holds, or else the clearest. All have one rate."""
    candidates, owners = _candidates(formats, search, rows)
    read, keys = [], []
    for index in np.unique(candidates["format"]).tolist():
        form, own = formats[index], candidates["format"] == index
        rough = rows[owners[own]].replace(
            start=candidates["start"][own], carrier_hz=candidates["carrier_hz"][own]
        )
        locked, share = reading.locked(form, rough)
        # A burst of a wide capture may hold other channels' frames too.
        strayed = np.abs(locked.carrier_hz - rows.carrier_hz[owners[own]]) > form.bandwidth_hz
        share, best = np.where(strayed, 0, np.nan_to_num(share)), np.zeros(len(rows))
        np.maximum.at(best, owners[own], share)
        likely = share >= np.minimum(best[owners[own]], search.least_share)
        frames = reading.demodulated(form, bursts := locked[likely])
        sync_words = bursts.start * form.symbol_rate / bursts.sample_rate / len(form.sync_word)
        rank = np.where(frames.checked, np.rint(sync_words), 0)
        keys.append([-share[likely], rank, ~frames.checked, ~frames.found, owners[own][likely]])
        read.append((form, bursts, frames))

    key = np.concatenate(keys, axis=1)
    order = np.lexsort(key)
    chosen = np.isin(np.arange(len(order)), order[np.unique(key[-1, order], return_index=True)[1]])
    parts, ends = [], np.cumsum([len(bursts) for _, bursts, _ in read])
    for (form, bursts, frames), own in zip(read, np.split(chosen, ends[:-1]), strict=True):
        if own.any():
            some = frames[own]
            parts.append(reading.measured(form, reading.described(form, bursts[own], some), some))
    found = Bursts.concatenate(parts)[np.argsort(key[-1, chosen])]
    return found.replace(sender=np.where(rows.sender == "", found.sender, rows.sender))


def format_indices(formats: Sequence[AnyFormat], bursts: Bursts) -> Array:
    """The format that each burst's ``mode`` names, or else the first."""
    indices = {form.name: index for index, form in enumerate(formats)}
    return np.array([indices.get(mode, 0) for mode in bursts.mode], int)


def _candidates(formats: Sequence[AnyFormat], search: Search, rows: Bursts) -> tuple[Array, Array]:
    """Candidates that count from their own row's first sample, and the row of each."""
    gap = np.zeros(search.size - search.hop, np.complex64)
    spaced = [part for row in rows.rows() for part in (gap, row)]
    found = search.candidates(np.concatenate([*spaced, np.zeros(search.size, "c8")]), eager=True)
    ends = np.cumsum(rows.size + len(gap))
    owners = np.searchsorted(ends, found["start"]).clip(max=len(rows) - 1)
    found["start"] -= (ends - rows.size)[owners]
    # Each row's own start is a last candidate, so that no row is lost.
    stated = np.empty(len(rows), CANDIDATE)
    stated["start"], stated["carrier_hz"] = np.nan_to_num([rows.start, rows.carrier_hz])
    stated["format"] = format_indices(formats, rows)
    return np.append(found, stated), np.append(owners, np.arange(len(rows)))
