"""One radio's several types of message, which its oscillator and its level tie together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rfprint.emitters.comparing import Comparer
from rfprint.emitters.transmissions import Transmissions
from rfprint.scoring.student import log_density
from rfprint.support.arrays import Array

_JOINING_ODDS, _DOUBTING_ODDS = math.log(100), math.log(10)
_ADDRESS_ODDS = math.log(100)
_SAME_LENGTH = 0.1  # packets of one type differ by less, as their bits change
# How far the levels of one radio's transmissions differ, and those of two radios.
_LEVELS_DB = np.array([2.0, 12.0])
_HOSTS = 16  # nearest in carrier


class Radio(NamedTuple):
    rows: Array  # of transmissions
    kind: str
    doubt: str


def with_message_types(
    radios: list[Radio], heard: Transmissions, comparers: Mapping[str, Comparer]
) -> list[Radio]:
    """Join each group to the larger one whose radio sent it, or else doubt it where one may have.

    A packet as long as its host's is no other type, but may be a twin's or a copy: it stays apart.
    """
    hosts: list[Radio] = []
    carriers_hz: list[float] = []
    for radio in sorted(radios, key=lambda radio: (bool(radio.doubt), -len(radio.rows))):
        comparer = comparers[radio.kind]
        carrier_hz = float(comparer.carriers_hz(comparer.cloud(radio.rows)))
        doubt = radio.doubt
        near = np.argsort(np.abs(np.subtract(carriers_hz, carrier_hz)))[:_HOSTS].tolist()
        odds = {
            at: _log_odds(radio.rows, hosts[at].rows, heard, comparers[hosts[at].kind])
            for at in near
        }
        for at in sorted(
            (at for at in near if odds[at] > _DOUBTING_ODDS), key=lambda at: -odds[at]
        ):
            host = hosts[at]
            own_s, hosts_s = (np.median(heard.packet_s[each.rows]) for each in (radio, host))
            other_type = (
                abs(own_s / hosts_s - 1) > _SAME_LENGTH or not heard.sound[radio.rows].any()
            )
            if other_type and odds[at] > _JOINING_ODDS:
                hosts[at] = host._replace(rows=np.union1d(host.rows, radio.rows))
                break
            if other_type or host.kind != radio.kind:
                doubt = doubt or "shares another's carrier"
        else:
            hosts.append(radio._replace(doubt=doubt))
            carriers_hz.append(carrier_hz)
    return hosts


def _log_odds(rows: Array, host: Array, heard: Transmissions, comparer: Comparer) -> float:
    """That these transmissions are from the host's radio, whatever their timing."""
    after = np.searchsorted(host, rows).clip(max=len(host) - 1)
    earlier, later = host[(after - 1).clip(min=0)], host[after]
    nearest = np.where(abs(rows - earlier) <= abs(later - rows), earlier, later)
    level_db = np.median(np.abs(heard.snr_db[rows] - heard.snr_db[nearest]))
    same, other = log_density(level_db, _LEVELS_DB**2, 4.0)
    flaws = comparer.compare(comparer.cloud(rows), comparer.cloud(host)).flaw_ratio
    odds = float(comparer.tracking_ratio(rows, nearest) + same - other + flaws)
    own, hosts = (set(heard.address[each]) - {""} for each in (rows, host))
    if own and hosts:
        odds += _ADDRESS_ODDS if own & hosts else -_ADDRESS_ODDS
    return odds
