"""What is on the air, with no labels and no model."""

from rfprint.emitters import Emitter
from rfprint.surveying.results import Survey
from rfprint.surveying.running import survey

__all__ = ["Emitter", "Survey", "survey"]
