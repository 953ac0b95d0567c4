"""Sorting unlabelled bursts into the radios that sent them. It needs no files and no model."""

from rfprint.emitters.listing import Emitter, find_emitters, list_emitters
from rfprint.emitters.measuring import Measured, measure

__all__ = ["Emitter", "Measured", "find_emitters", "list_emitters", "measure"]
