"""Files to samples, in blocks; burst files; public data sets."""

from rfprint.io.burst_files import write_bursts
from rfprint.io.capture import Annotation, Capture, Segment, require_rate
from rfprint.io.formats import Kind, classify, open_input, read
from rfprint.io.plausibility import likelier_type
from rfprint.io.sample_types import FORMATS, decode, encode, sample_size
from rfprint.io.sigmf_writer import write_annotations, write_sigmf

__all__ = [
    "FORMATS",
    "Annotation",
    "Capture",
    "Kind",
    "Segment",
    "classify",
    "decode",
    "encode",
    "likelier_type",
    "open_input",
    "read",
    "require_rate",
    "sample_size",
    "write_annotations",
    "write_bursts",
    "write_sigmf",
]
