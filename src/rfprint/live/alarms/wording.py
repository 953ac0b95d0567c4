"""What an alarm says: what is happening, what was seen, and what the owner can do."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rfprint.live.alarms.evidence import Heard
from rfprint.model import Model

_STEADY = 0.9  # the mean length of a carrier's phase steps; a resonator's scatter round the circle
_NOTABLE_DB = 3.0
_OWN_KEYS = {"time", "mod", "freq", "freq1", "freq2", "rssi", "snr", "noise", "mic", "tag"}
_DISRUPTIVE = ("deauthentication", "disassociation")
_LONGEST_MESSAGE = 160


class Words(NamedTuple):
    """Each may name the ``{subject}``."""

    key: str  # of the subject, in events
    headline: str
    gone: str
    advice: str


_POSER_GONE = "The radio posing as {subject} has gone."
WORDS = {
    "mismatch": Words(
        "device",
        "Another radio is posing as {subject}",
        _POSER_GONE,
        "Do not trust {subject}'s messages for now; if you have replaced it, enrol the new one.",
    ),
    "replay": Words(
        "device",
        "A recording of {subject} is being replayed",
        _POSER_GONE,
        "Check what {subject} controls or reports: whoever has the recording can send it again.",
    ),
    "schedule": Words(
        "device",
        "A second radio is sending as {subject}",
        _POSER_GONE,
        "Do not trust {subject}'s messages for now, unless you were testing it.",
    ),
    "jamming": Words(
        "band",
        "Your sensors are being jammed",
        "The jamming has stopped.",
        "Check on what those sensors guard, and look for a new transmitter or appliance nearby.",
    ),
    "unknown": Words(
        "stranger",
        "An unknown sender, {subject}, is on air",
        "The unknown sender {subject} has gone.",
        "Enrol {subject} if it is yours, and ignore it if it is a neighbour's.",
    ),
    "ssid": Words(
        "ssid",
        "{sender} is not enrolled, and announces the network {subject}",
        "The radio announcing {subject} has gone.",
        "Enrol that access point if it is yours; if not, keep clients off it and find it.",
    ),
}


def what_was_seen(model: Model, device: str, heard: Heard, reason: str | None) -> str:
    """The scorer's ``reason``, unless the device's own protocol came from another oscillator."""
    scorer = heard.packet and not heard.kind and model.roster.kinds.get(heard.packet.protocol)
    if not (scorer and heard.packet and device in scorer.profiles.devices):
        return reason or ""
    steps = heard.packet.phases[1:] * heard.packet.phases[:-1].conj()
    gaps_s = np.diff(heard.packet.times_s)
    usual = np.abs(gaps_s / np.sort(gaps_s)[len(gaps_s) // 2] - 1) < 0.1
    kinds = ("a synthesiser", "a resonator")[:: 1 if abs(steps[usual].mean()) > _STEADY else -1]
    return f"it is {kinds[0]}, where {device} has {kinds[1]}"


def gravest_frame_type(culprits: Sequence[Heard]) -> str | None:
    """The commonest type of these frames, unless any throws clients off their network."""
    types = [each.verdict.frame_type for each in culprits if each.verdict.frame_type]
    return statistics.mode([each for each in types if each in _DISRUPTIVE] or types or [None])


def level_sentence(level_db: float | None, device: str) -> str:
    if level_db is None or not math.isfinite(level_db):
        return ""
    if abs(level_db) < _NOTABLE_DB:
        return f" It is as strong as {device} usually is."
    word = "stronger" if level_db > 0 else "weaker"
    return f" It is {abs(level_db):.0f} dB {word} than {device} usually is."


def decoded(heard: Heard) -> dict[str, Any] | None:
    """What rtl_433 read in it, without its own measurements."""
    message = json.loads(heard.message or "{}")
    return {key: value for key, value in message.items() if key not in _OWN_KEYS} or None


def message_sentence(message: dict[str, Any] | None) -> str:
    said = ", ".join(f"{key} {value}" for key, value in (message or {}).items())
    return f" It says: {said[:_LONGEST_MESSAGE]}." if said else ""
