"""Writing a fleet's recordings as a folder of labelled SigMF captures."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rfprint.bursts import Bursts
from rfprint.dataset import load
from rfprint.signals import FIRST
from rfprint.simulation.fleet import Device, Fleet, session_name, session_numbers
from rfprint.simulation.household import HOUSEHOLD, Household
from rfprint.simulation.recording import Recording
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log, track
from rfprint.support.units import format_si, parse_hz

_SAMPLE_BYTES = 8
_ANNOTATION_BYTES = 400


def simulate(
    directory: PathLike,
    *,
    signal: str = FIRST,
    devices: int | None = None,
    sessions: int | Iterable[int] = 2,
    bursts: int | None = None,
    snr_db: float = 30.0,
    seed: int = 0,
    preset: str = "reference",
    clone: Device | None = None,
    receiver: int | None = None,
    shared: bool = False,
    source: PathLike | Bursts | None = None,
    rate: float | str | None = None,
    frequency: float | str | None = None,
    format: str | None = None,
    **settings: Any,
) -> Fleet:
    """Write ``directory/DEVICE/SESSION/capture.sigmf-*`` for a fleet, and return the fleet.

    ``sessions`` is how many, or their numbers. ``bursts`` is per device and session: by default
    100 for Wi-Fi, else 30. ``clone`` adds a radio that imitates that device. ``receiver`` is
    the number of a flawed one, in place of the perfect one. With ``source``,
    every device sends the bursts found in that input, and ``rate``, ``frequency`` and ``format``
    say how to read it. Without, ``rate`` and ``frequency`` are the captures'. The rest is as for
    :class:`Fleet` and :func:`write_fleet`. The signal ``household`` mixes several makes.
    """
    _require_empty(Path(directory))
    if isinstance(source, str | os.PathLike):
        path = source
        source = load(
            path, labelled=False, signal=signal, rate=rate, frequency=frequency, format=format
        )
        if not len(source):
            raise RfprintError(f"{path}: holds no {signal} bursts; check --signal and --rate")
    elif format is not None:
        raise RfprintError("--format describes the capture given to --from; leave it out")
    else:
        stated = {"sample_rate": rate, "center_frequency": frequency}
        settings |= {name: parse_hz(value) for name, value in stated.items() if value is not None}
    if signal != HOUSEHOLD:
        fleet = Fleet(signal, devices=devices, seed=seed, preset=preset, source=source, **settings)
    elif devices is None:
        fleet, shared = Household(seed=seed, preset=preset, **settings), True
    else:
        raise RfprintError("a household has its own sensors; leave out --devices")
    if clone is not None:
        fleet = fleet.with_clone(clone)
    if receiver is not None:
        fleet = fleet.heard_by(receiver)
    write_fleet(fleet, directory, sessions=sessions, count=bursts, snr_db=snr_db, shared=shared)
    return fleet


def write_fleet(
    fleet: Fleet,
    directory: PathLike,
    *,
    sessions: int | Iterable[int] = 2,
    count: int | None = None,
    snr_db: float = 30.0,
    shared: bool = False,
) -> None:
    """Record each device in each session into a new or empty folder. A failure leaves it empty.

    With ``shared``, each session is one capture, ``directory/SESSION/capture.sigmf-*``, in which
    the devices take turns and clones join halfway.
    """
    folder, numbers, count = Path(directory), session_numbers(sessions), fleet.burst_count(count)
    waveform, files = fleet.waveform, len(fleet) * len(numbers)
    burst_bytes = _SAMPLE_BYTES * waveform.sample_rate * (waveform.longest_s + waveform.gap_s)
    needed = files * count * (burst_bytes + _ANNOTATION_BYTES)
    record = _taking_turns if shared else _each_alone
    _require_empty(folder)
    try:
        existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        if needed > (free := shutil.disk_usage(existing).free):
            raise RfprintError(
                f"{folder}: has {format_si(free, 'B')} free but needs {format_si(needed, 'B')}; "
                "ask for fewer devices, sessions or bursts"
            )
        log.info("Writing about %.3g MB of simulated captures.", needed / 1e6)
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            with track("Simulating", len(numbers) * (1 if shared else len(fleet))) as advance:
                for session in numbers:
                    for place, recording in record(fleet, session, count, snr_db):
                        recording.write(Path(scratch, place, "capture.sigmf-meta"))
                        advance()
            for written in list(Path(scratch).iterdir()):
                written.rename(folder / written.name)
    except OSError as error:
        raise RfprintError(
            f"{folder}: cannot be written ({error.strerror or error}); choose another place"
        ) from error


def _each_alone(
    fleet: Fleet, session: int, count: int, snr_db: float
) -> Iterator[tuple[str, Recording]]:
    for name in fleet.names:
        recording = fleet.record(name, session=session, count=count, snr_db=snr_db)
        yield recording.name, recording


def _taking_turns(
    fleet: Fleet, session: int, count: int, snr_db: float
) -> Iterator[tuple[str, Recording]]:
    turns = fleet.turns(count=count)
    halfway = len(fleet) * (count // 2)
    early = [(time_s, device) for time_s, device in turns[:halfway] if not fleet[device].victim]
    schedule = early + turns[halfway:]
    yield session_name(session), fleet.record_shared(schedule, session=session, snr_db=snr_db)


def _require_empty(folder: Path) -> None:
    try:
        taken = folder.exists() and any(folder.iterdir())
    except OSError as error:
        raise RfprintError(f"{folder}: {error.strerror}; give a new or empty folder") from error
    if taken:
        raise RfprintError(
            f"{folder}: already holds files, which are kept; give a new or empty folder"
        )
