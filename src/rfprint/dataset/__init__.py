"""Paths to labelled bursts."""

from rfprint.dataset.labels import Labels
from rfprint.dataset.loading import extract, load, scan
from rfprint.dataset.reader import InputOptions
from rfprint.dataset.sessions import assign_sessions, grouping
from rfprint.receiver import find_bursts, settle_front_end

__all__ = [
    "InputOptions",
    "Labels",
    "assign_sessions",
    "extract",
    "find_bursts",
    "grouping",
    "load",
    "scan",
    "settle_front_end",
]
