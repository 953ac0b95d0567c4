"""The SMoRFFI data set: a CSV whose ``preamble`` cells are NumPy's print of complex arrays."""

import csv
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io.tables import make_table
from rfprint.io.text_layout import DELIMITERS, cells
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

_SAMPLE_RATE = 20e6
_CENTER_FREQUENCY = 2.412e9  # channel 1
_NOT_NUMBERS = str.maketrans("", "", " \t\r\n[](),")


def find_header(head: str) -> tuple[int, str, list[str]] | None:
    """The headings' line number, their separator, and their names."""
    for number, line in enumerate(head.lower().replace("_", " ").split("\n", 16)[:16], 1):
        for delimiter in filter(None, DELIMITERS):
            if {"mac address", "preamble"} <= set(names := cells(line, delimiter)):
                return number, delimiter, names
    return None


def read_table(path: Path, file: TextIO, skipped: int, delimiter: str, names: list[str]) -> Bursts:
    table = csv.reader(islice(file, skipped, None), delimiter=delimiter, skipinitialspace=True)
    records = [dict(zip_longest(names, row, fillvalue="")) for row in table if any(row)]
    senders = [record["mac address"].strip().lower() for record in records]
    # The published files are numbered, but those from its capture tool are not.
    devices = [each["device number"] for each in records] if "device number" in names else senders
    return make_table(
        path,
        [_samples(path, row, record["preamble"].strip()) for row, record in enumerate(records, 1)],
        signal="wifi",
        sample_rate=_SAMPLE_RATE,
        center_frequency=_CENTER_FREQUENCY,
        device=[each.removesuffix(".0") for each in devices],  # as pandas may save a number
        sender=senders,
    )


def _samples(path: Path, row: int, cell: str) -> Array:
    *numbers, rest = cell.translate(_NOT_NUMBERS).split("j")
    try:
        if rest or not cell.endswith("]"):
            raise ValueError(rest)
        return np.array([complex(number + "j") for number in numbers])
    except ValueError as error:
        raise RfprintError(
            f"{path}: the preamble in row {row} is not a whole list of complex numbers; "
            f"drop the row, or copy the file again"
        ) from error
