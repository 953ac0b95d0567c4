"""Watching a live stream, and raising alarms."""

from rfprint.live.learning.naming import enroll_emitters
from rfprint.live.monitor import Monitor
from rfprint.live.starting import watch
from rfprint.live.state.enrolling import enroll_from_state
from rfprint.model import identify_stream, verify_stream
from rfprint.support.events import Event

__all__ = [
    "Event",
    "Monitor",
    "enroll_emitters",
    "enroll_from_state",
    "identify_stream",
    "verify_stream",
    "watch",
]
