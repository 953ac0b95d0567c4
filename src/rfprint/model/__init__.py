"""A method with its enrolled devices: verdicts, saving and loading."""

from rfprint.model.model import Model
from rfprint.model.pooling import identify_stream, verify_stream
from rfprint.model.schema import FORMAT_VERSION
from rfprint.model.storage import is_model
from rfprint.model.training import train
from rfprint.model.verdict import Verdict

__all__ = [
    "FORMAT_VERSION",
    "Model",
    "Verdict",
    "identify_stream",
    "is_model",
    "train",
    "verify_stream",
]
