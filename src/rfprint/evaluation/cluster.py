"""Running cells on Dask distributed. Workers need the package, and no shared file system."""

from __future__ import annotations

import dataclasses
import os
import threading
import uuid
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from rfprint.bursts import Bursts
from rfprint.evaluation.task_pickling import PickledCell
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

# Nothing here may import Numba before a worker has been given its own cache.
if TYPE_CHECKING:
    from rfprint.evaluation.cells import Cell, Outcome

_CONNECT_TIMEOUT_S = 15
_PIECE_SAMPLES = 2**25  # 256 MiB; Dask's messages hold no value over 4 GiB
_joining = threading.Lock()


class _Data(WorkerPlugin):
    """The scheduler hands a plugin once to each worker, also to one that joins later.

    Scattered data would be lost with the workers that held it.
    """

    def __init__(self, bursts: Bursts, pieces: list[str]) -> None:
        self.bursts = dataclasses.replace(bursts, samples=bursts.samples[:0])
        self.pieces = pieces  # the names of the plugins that hold the samples

    def setup(self, worker: Any) -> None:
        # Workers on other processors must not share compiled code through a network file system.
        os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(worker.local_directory, "numba")))
        worker.log_event("rfprint", f"{len(self.bursts)} bursts reached {worker.address}")

    def joined(self, plugins: dict[str, Any]) -> Bursts:
        with _joining:
            if self.pieces:
                samples = np.concatenate(
                    [vars(plugins[name]).pop("samples") for name in self.pieces]
                )
                self.bursts, self.pieces = dataclasses.replace(self.bursts, samples=samples), []
        return self.bursts


class _Piece(WorkerPlugin):
    def __init__(self, samples: Array) -> None:
        self.samples = samples


def on_cluster(
    bursts: Bursts, cells: Sequence[Cell], *, address: str
) -> Generator[tuple[int, list[Outcome]], None, None]:
    """Yield each cell's number and outcomes as it ends. A lost worker's cells run elsewhere."""
    from rfprint.evaluation.store import code_digest

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RfprintError(
            f"{address}: no Dask scheduler answers; start `dask scheduler` or check --scheduler"
        ) from error
    name = f"rfprint-{uuid.uuid4().hex}"
    bursts = bursts.compact()
    pieces = {
        f"{name}-samples-{first}": _Piece(bursts.samples[first : first + _PIECE_SAMPLES])
        for first in range(0, len(bursts.samples), _PIECE_SAMPLES)
    }
    plugins = {**pieces, name: _Data(bursts, list(pieces))}
    with client:
        try:
            for each, plugin in plugins.items():
                client.register_plugin(plugin, name=each)
            if not client.nthreads():
                log.info("Waiting for a worker; start one with `dask worker %s`", address)
            numbers = {
                client.submit(
                    _run, PickledCell(cell), name, code_digest(), key=f"{name}-{number}"
                ): number
                for number, cell in enumerate(cells)
            }
            for future in as_completed(numbers, loop=client.loop):
                yield numbers.pop(future), future.result()
                future.release()
        except (KilledWorker, CancelledError, OSError) as error:
            raise RfprintError(
                f"{address}: the cluster lost a cell ({type(error).__name__}); check the "
                "scheduler and the workers' memory, then run again to resume"
            ) from error
        finally:
            if client.status == "running":
                for each in plugins:
                    with suppress(OSError, ValueError):
                        client.unregister_worker_plugin(each)


def _run(cell: PickledCell, name: str, code: str) -> list[Outcome]:
    from rfprint.evaluation.cells import run_cell
    from rfprint.evaluation.store import code_digest

    worker = get_worker()
    if code != code_digest():
        raise RfprintError(f"{worker.address}: runs other rfprint code; install the same on all")
    data: Any = worker.plugins[name]
    return run_cell(data.joined(worker.plugins), cell.open())
