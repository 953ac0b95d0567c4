"""What is on the air, with no labels and no model."""

from rfprint.surveying.emitters import Emitter, Survey
from rfprint.surveying.running import survey

__all__ = ["Emitter", "Survey", "survey"]
