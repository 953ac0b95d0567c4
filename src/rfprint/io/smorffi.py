"""The SMoRFFI data set: a CSV whose ``preamble`` cells are NumPy's print of complex arrays."""

import csv
from pathlib import Path

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io.tables import make_table
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

_SAMPLE_RATE = 20e6
_CENTER_FREQUENCY = 2.412e9  # channel 1
_COLUMNS = ("mac_address", "preamble")
_NOT_NUMBERS = str.maketrans("", "", " \t\r\n[](),")


def has_header(head: str) -> bool:
    return all(column in head.partition("\n")[0].lower() for column in _COLUMNS)


def read_table(path: Path) -> Bursts:
    devices, senders = [], []
    rows: list[Array] = []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for record in csv.DictReader(file, skipinitialspace=True, strict=True, restval=""):
            cells = {name.strip().lower(): cell.strip() for name, cell in record.items() if name}
            address, preamble = (cells[column] for column in _COLUMNS)
            # The published files are numbered, but those from its capture tool are not.
            device = cells.get("device number", address.lower())
            if device or preamble:
                rows.append(_samples(path, len(rows), preamble))
                devices.append(device)
                senders.append(address.lower())
    return make_table(
        path,
        rows,
        signal="wifi",
        sample_rate=_SAMPLE_RATE,
        center_frequency=_CENTER_FREQUENCY,
        device=devices,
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
