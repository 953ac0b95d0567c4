"""A survey's steps: hear the bursts, set them aside, and sort them into emitters."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Unpack

from rfprint.bursts import Bursts
from rfprint.dataset import InputOptions, scan
from rfprint.dataset.reader import check_options, file_options
from rfprint.emitters import list_emitters, measure
from rfprint.io import Capture
from rfprint.io.sources import is_stream, open_source
from rfprint.receiver import synchronized
from rfprint.support.checks import require_between
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.interrupts import stopped_by_signals
from rfprint.surveying.listening import listen
from rfprint.surveying.results import Survey
from rfprint.surveying.spool import Spool


def survey(
    inputs: PathLike | Capture | Bursts | Sequence[PathLike],
    *,
    seconds: float | None = None,
    gain_db: float | None = None,
    **options: Unpack[InputOptions],
) -> Survey:
    """List the emitters in captures, folders, tables or burst files, or on one live source.

    No device's name in the inputs is read. ``seconds`` is how long to listen to a source, as
    ``watch`` takes them, or how much of one capture to read. Ctrl-C or SIGTERM ends the listening
    to a live source, and the survey is of what was heard until then.
    """
    check_options(options)
    if isinstance(inputs, Bursts):
        return _surveyed(Spool([synchronized(inputs).replace(device="", session="")]))
    given = [inputs] if isinstance(inputs, str | os.PathLike | Capture) else list(inputs)
    paths = [each for each in given if not (isinstance(each, Capture) or is_stream(each))]
    if len(paths) == len(given) and seconds is None and gain_db is None:
        return _surveyed(Spool(scan(paths, **options)))
    if len(given) != 1 or options.get("annotations"):
        raise RfprintError("listening takes one source, and no --annotations")
    if seconds is not None:
        require_between("--seconds", seconds, 1e-6, 1e9)
    elif "://" in str(given[0]):
        raise RfprintError(f"{given[0]}: never ends; say how long to listen, as in --seconds 300")
    source, stop = (
        open_source(given[0], gain_db=gain_db, **file_options(options)),
        threading.Event(),
    )
    with nullcontext() if source.capture else stopped_by_signals(stop.set):
        return _surveyed(Spool(listen(source, seconds, options, stop)))


def _surveyed(spool: Spool) -> Survey:
    if not len(spool.columns):
        return Survey((), spool)
    return Survey(list_emitters(measure(spool.columns, spool.sizes, spool.read)), spool)
