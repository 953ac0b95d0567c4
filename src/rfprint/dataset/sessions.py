"""Which bursts were recorded in one sitting."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

import numpy as np

from rfprint.bursts import SESSION_GAP_S, Bursts
from rfprint.support.arrays import Array

UNDATED_SESSION = "default"


def assign_sessions(bursts: Bursts) -> Bursts:
    """Name a session for each burst that has none.

    A device's bursts are one session unless their recorded times lie an hour apart. A session is
    named for the time at which its sitting began, so devices recorded together share the name.
    """
    session = bursts.session.copy()
    unnamed = np.flatnonzero(session == "")
    times_s = bursts.time_s[unnamed]
    sittings_s = _beginnings(times_s)
    by_device = defaultdict(list)
    for index in unnamed:
        by_device[bursts.device[index]].append(index)
    for members in by_device.values():
        own_s = _beginnings(bursts.time_s[members])
        names: list[str] = []
        for began_s in own_s:
            shared = _name(sittings_s[np.searchsorted(sittings_s, began_s, "right") - 1])
            names.append(_name(began_s) if shared in names else shared)
        # An undated capture is no evidence of another sitting, so it joins the first.
        known_s = np.nan_to_num(bursts.time_s[members], nan=-np.inf)
        which = np.maximum(np.searchsorted(own_s, known_s, "right") - 1, 0)
        session[members] = np.array(names or [UNDATED_SESSION], object)[which]
    return bursts.replace(session=session)


def is_unnamed(session: str) -> bool:
    """Whether this is the name of an undated session that nobody named, or of a further one."""
    return bool(re.fullmatch(rf"{UNDATED_SESSION}( \(\d+\))?", session))


def grouping(bursts: Bursts) -> dict[str, dict[str, int]]:
    """How many bursts each device has in each session: ``{device: {session: count}}``."""
    groups: dict[str, dict[str, int]] = {}
    counts = Counter(zip(bursts.device, bursts.session, strict=True))
    for (device, session), count in sorted(counts.items()):
        groups.setdefault(str(device), {})[str(session)] = count
    return groups


def _beginnings(times_s: Array) -> Array:
    ordered = np.sort(times_s[np.isfinite(times_s)])
    first: Array = ordered[np.diff(ordered, prepend=-np.inf) >= SESSION_GAP_S]
    return first


def _name(time_s: float) -> str:
    return f"{np.datetime64(int(time_s // 60), 'm')}Z"
