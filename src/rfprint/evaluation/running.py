"""Running the cells that are not yet finished, here or on a cluster."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing

from rfprint.bursts import Bursts
from rfprint.evaluation.cells import Cell, Outcome, make_variant, run_cell
from rfprint.evaluation.store import CellStore
from rfprint.evaluation.task_pickling import PickledCell
from rfprint.support.errors import RfprintError, require_extra
from rfprint.support.progress import log, track
from rfprint.support.threads import thread_count

Finished = Generator[tuple[int, list[Outcome]], None, None]


def run_cells(
    bursts: Bursts,
    cells: Sequence[Cell],
    *,
    store: CellStore,
    workers: int | None,
    scheduler: str | None,
) -> tuple[dict[Cell, list[Outcome]], int]:
    """Every cell's outcomes, and how many cells were found finished. Each is stored as it ends."""
    outcomes = {cell: kept for cell in cells if (kept := store.load(cell)) is not None}
    reused = len(outcomes)
    waiting = [cell for cell in cells if cell not in outcomes]
    log.info(
        "%d trainings to run%s", len(waiting), f"; {reused} were finished before" * bool(reused)
    )
    if not waiting:
        return outcomes, reused
    if scheduler is None:
        finishing = _on_processes(bursts, waiting, min(workers or _usual(waiting), len(waiting)))
    else:
        require_extra("distributed", extra="cluster", purpose="--scheduler")
        from rfprint.evaluation.cluster import on_cluster

        finishing = on_cluster(bursts, waiting, address=scheduler)
    with closing(finishing), track("Evaluating", len(waiting)) as advance:
        for number, finished in finishing:
            store.save(waiting[number], finished)
            outcomes[waiting[number]] = finished
            advance()
    return outcomes, reused


def _usual(cells: Sequence[Cell]) -> int:
    """A worker a core; but one alone for a GPU, where each would take its own share of memory."""
    variants = {each.label: each for cell in cells for each in cell.variants}.values()
    methods = (make_variant(each, seed=0) for each in variants)
    try:
        return 1 if any(method.uses_gpu for method in methods) else thread_count()
    except RfprintError:  # the cell itself will report a missing GPU
        return thread_count()


def _on_processes(bursts: Bursts, cells: Sequence[Cell], workers: int) -> Finished:
    """One worker is this process. More share the samples through a memory map."""
    from joblib import Parallel, delayed, parallel_config

    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1, mmap_mode="c")
    try:
        sent = cells if workers == 1 else map(PickledCell, cells)
        yield from pool(delayed(_numbered)(*each, bursts) for each in enumerate(sent))
    except BrokenExecutor as error:
        raise RfprintError(
            "a worker process was ended, perhaps for want of memory; "
            "run again with fewer --workers, and finished cells are not repeated"
        ) from error


def _numbered(number: int, cell: Cell | PickledCell, bursts: Bursts) -> tuple[int, list[Outcome]]:
    return number, run_cell(bursts, cell.open() if isinstance(cell, PickledCell) else cell)
