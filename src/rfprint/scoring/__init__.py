"""Estimates to names, tests and likelihood ratios, for every method.

An estimate is the device's own value, plus a drift that lasts a session, plus noise that
changes with every burst. docs/physical.md has the equations.
"""

from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.noise import NoiseModel, Pooled
from rfprint.scoring.pools import form_pools
from rfprint.scoring.roster import Roster
from rfprint.scoring.scorer import Scorer

__all__ = ["Enrolment", "NoiseModel", "Pooled", "Roster", "Scorer", "form_pools"]
