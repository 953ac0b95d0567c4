"""rfprint on simulated radios: a tour of the commands, and a house to watch."""

from rfprint.demo.house import watch_house
from rfprint.demo.tour import Demo, run_demo

__all__ = ["Demo", "run_demo", "watch_house"]
