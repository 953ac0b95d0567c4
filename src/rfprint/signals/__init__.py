"""Signal families. Each folder holds all that is known of one, behind a :class:`Family`."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import lazy_loader

from rfprint.detect import Detector as Detector
from rfprint.detect import Dropped as Dropped
from rfprint.support.errors import require_choice
from rfprint.support.registry import Registry

if TYPE_CHECKING:
    from rfprint.signals.base import Family as Family

FAMILIES = Registry(
    "signal",
    "rfprint.signals",
    {
        "wifi": "rfprint.signals.wifi.family:Wifi",
        "ble": "rfprint.signals.ble.family:Ble",
        "modes": "rfprint.signals.modes.family:ModeS",
        "lora": "rfprint.signals.lora.family:Lora",
        "bpsk": "rfprint.signals.bpsk.family:Bpsk",
        "any": "rfprint.signals.ook_fsk.family:Sensors",
    },
)
FALLBACK = "any"  # takes what no family recognises
FIRST = "wifi"  # is simulated where none is named

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"base": ["Family"]})


def family(name: str | None) -> Family:
    """The family that has this name, or that simulates a signal of this name."""
    if name is None or name in FAMILIES:
        return _instance(name or FALLBACK)
    senders = {signal: each for each in families() for signal in each.waveforms}
    require_choice("signal", name, dict.fromkeys([*FAMILIES, *senders]))
    return senders[name]


def families() -> list[Family]:
    return [_instance(name) for name in FAMILIES]


@cache
def _instance(name: str) -> Family:
    made: Family = FAMILIES.load(name)(name)
    return made
