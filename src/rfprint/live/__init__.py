"""Watching a live stream, and raising alarms."""

from rfprint.live.monitor import Monitor
from rfprint.live.watching import watch
from rfprint.model import identify_stream, verify_stream
from rfprint.support.events import Event

__all__ = ["Event", "Monitor", "identify_stream", "verify_stream", "watch"]
