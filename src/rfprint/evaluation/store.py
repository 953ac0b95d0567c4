"""Finished cells on disk, under keys that change with the data, the settings and the code."""

from __future__ import annotations

import hashlib
import json
import platform
import zipfile
import zlib
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.cells import Cell, Outcome
from rfprint.support.files import PathLike, replacing
from rfprint.support.progress import log

_LIBRARIES = ("rfprint", "numpy", "scipy", "scikit-learn", "numba", "torch")
_ONLY_PRESENTING = ("cli", "report")


@cache
def code_digest() -> str:
    """Tells apart installations that could compute different results under one version."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        if path.relative_to(package).parts[0] not in _ONLY_PRESENTING:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def versions() -> dict[str, str]:
    """The software that a result depends on."""
    installed = {
        name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)
    }
    return installed | {"python": platform.python_version(), "rfprint source": code_digest()}


def data_digest(bursts: Bursts) -> str:
    """Covers every sample and column. Where the files lie does not matter."""
    digest = hashlib.sha256(repr(bursts.front_end).encode())
    digest.update(bursts.size.tobytes())
    for row in bursts.rows():
        digest.update(row.data)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(bursts.file))}
    for column in (bursts.columns | {"file": np.array([numbers[f] for f in bursts.file])}).values():
        digest.update(
            json.dumps(column.tolist()).encode() if column.dtype == object else column.tobytes()
        )
    return digest.hexdigest()[:32]


class CellStore:
    """A folder of outcomes. Without a folder nothing is kept."""

    def __init__(self, folder: PathLike | None, *, data: str) -> None:
        self.folder = None if folder is None else Path(folder)
        self.context = json.dumps([data, versions()])

    def load(self, cell: Cell) -> list[Outcome] | None:
        if (
            not self._keeps(cell)
            or self.folder is None
            or not (path := self.folder / self._name(cell)).is_file()
        ):
            return None
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return [
                    Outcome(facts, {name: stored[f"{number} {name}"] for name in names})
                    for number, (facts, names) in enumerate(json.loads(stored["index"].item()))
                ]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            log.warning("%s is damaged, so its cell runs again", path)
            return None

    def save(self, cell: Cell, outcomes: list[Outcome]) -> None:
        # A refusal may be the machine's, such as a missing GPU, so it is tried again next time.
        refused = all("error" in outcome.facts for outcome in outcomes)
        if self.folder is None or refused or not self._keeps(cell):
            return
        arrays: dict[str, Any] = {
            f"{number} {name}": array
            for number, outcome in enumerate(outcomes)
            for name, array in outcome.arrays.items()
        }
        index = json.dumps([(outcome.facts, list(outcome.arrays)) for outcome in outcomes])
        with replacing(self.folder / self._name(cell)) as scratch:
            np.savez_compressed(scratch, index=np.array(index), **arrays)

    def _keeps(self, cell: Cell) -> bool:
        """Nothing shows whether outside code, or a file that it reads, has changed."""
        return all(each.outside is None or each.version is not None for each in cell.variants)

    def _name(self, cell: Cell) -> str:
        settings = vars(cell) | {
            "variants": [
                (
                    each.method,
                    sorted(each.parameters.items()),
                    each.outside and (each.label, each.version),
                )
                for each in cell.variants
            ],
            "fold": len(cell.fold.train),
            "enrolments": {shots: rows.tolist() for shots, rows in cell.enrolments.items()},
        }
        digest = hashlib.sha256(f"{self.context} {settings!r}".encode())
        digest.update(np.r_[cell.fold.train, cell.fold.test].astype(np.int64).tobytes())
        return f"{digest.hexdigest()[:32]}.npz"
