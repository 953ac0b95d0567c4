"""Keeping the bursts that raised an alarm, in folders that ``enroll`` reads."""

from __future__ import annotations

import math
import re
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from rfprint.bursts import Bursts
from rfprint.dataset.annotations import write_excerpts
from rfprint.io.pcap import Packet, write_pcap
from rfprint.signals import family
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event

_BYTES_A_BURST = 1000  # of metadata


def save_alarm(folder: Path, event: Event, bursts: Bursts, *, limit_bytes: float) -> Path:
    """Write ``folder/NAME/alarm.*``, unless that would take the folder past its limit.

    NAME is never an enrolled device's, so enrolling the folder cannot teach it a clone.
    """
    try:
        held = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    except OSError as error:
        raise RfprintError(f"{folder}: cannot be read ({error.strerror}); check it") from error
    if held + bursts.samples.nbytes + _BYTES_A_BURST * (len(bursts) + 1) > limit_bytes:
        raise RfprintError(f"{folder}: has reached its size limit; empty it or raise --save-limit")
    victim = event.details["device"] or event.details.get("ssid")
    who = "posing-as-" + re.sub(r"[^\w.-]", "_", victim)[:48] if victim else "unknown"
    name = f"{who}-{datetime.fromtimestamp(event.time_s, UTC):%Y%m%dT%H%M%SZ}"
    places = (folder / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    place = next(each for each in places if not each.exists())
    path = write_excerpts(place / "alarm.sigmf-meta", bursts, description=event.message)
    if link_type := (signal := family(bursts.signal)).link_type:
        packets = (
            Packet(event.time_s if math.isnan(time_s) else time_s, octets)
            for at, time_s in enumerate(bursts.time_s.tolist())
            for octets in signal.packets(bursts[at])
        )
        write_pcap(place / "alarm.pcap", packets, link_type=link_type)
    return path
