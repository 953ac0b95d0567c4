"""Rohde & Schwarz's ``.iq.tar``: a file of interleaved samples, and XML that describes it."""

from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

from rfprint.io.archives import open_archive
from rfprint.io.capture import Capture
from rfprint.io.guards import MAX_METADATA_BYTES, require_within
from rfprint.io.options import Options
from rfprint.io.storage import unbroken_capture
from rfprint.support.errors import RfprintError

DESCRIPTION = "a Rohde & Schwarz iq-tar file"

_TYPES = {"int8": "cs8", "int16": "cs16", "int32": "cs32", "float32": "cf32", "float64": "cf64"}


def open_file(path: Path, options: Options) -> Capture:
    with open_archive(path) as members:
        (name,) = (name for name in members if name.suffix == ".xml")
        size = members[name].size
        require_within(path, "bytes of XML", size, MAX_METADATA_BYTES, "save it with no preview")
        with members[name].open() as file:
            root = ElementTree.parse(file).getroot()
        # Instruments differ in where they put the tuning.
        stated = {element.tag: (element.text or "").strip() for element in root.iter()}
        extent = members[name.with_name(stated["DataFilename"])].extent()
    if stated["Format"] != "complex":
        raise RfprintError(f"{path}: holds real or polar samples, not IQ; save it as complex")
    capture = unbroken_capture(
        path,
        "iq.tar",
        extent,
        _TYPES[stated["DataType"]],
        options,
        channels=int(stated.get("NumberOfChannels", 1)),
        rate=float(stated["Clock"]),
        frequency=float(stated.get("CenterFrequency", 0)),
        time_s=datetime.fromisoformat(stated["DateTime"]).timestamp(),
    )
    if capture.sample_count != int(stated["Samples"]):
        raise ValueError("its size does not match its count of samples")
    return capture
