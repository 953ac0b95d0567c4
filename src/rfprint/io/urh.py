"""URH's ``.coco``: a compressed tar of one file of complex floats, with no rate or tuning."""

from pathlib import Path

from rfprint.io.archives import open_archive
from rfprint.io.capture import Capture
from rfprint.io.options import Options
from rfprint.io.storage import unbroken_capture

DESCRIPTION = "a compressed URH recording"


def open_file(path: Path, options: Options) -> Capture:
    with open_archive(path) as members:
        (member,) = members.values()
        return unbroken_capture(path, "coco", member.extent(), options.format or "cf32", options)
