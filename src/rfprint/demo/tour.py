"""The whole path on simulated radios: survey, train, identify, report."""

from __future__ import annotations

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rfprint.bursts import Bursts
from rfprint.dataset import load
from rfprint.evaluation import Evaluation, evaluate
from rfprint.model import Model, train
from rfprint.report.evaluation import write_report
from rfprint.report.survey_plot import plot_survey
from rfprint.simulation import simulate
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log
from rfprint.surveying import Survey, survey

_DEVICES = 6
_BURSTS = 40
_MARKER = ".rfprint-demo"  # in a folder whose contents an earlier demo wrote
_ENROLMENT, _LATER, _MODEL, _REPORT = "first-day", "later-days", "demo.model", "report"
_HOUSEHOLD, _PLOT = "household", "survey.png"


@dataclass(frozen=True)
class Demo:
    """What :func:`run_demo` wrote and found."""

    model: Path
    captures: Path  # of the later days, which the model has not seen
    report: Path
    named: dict[str, dict[str, int]]  # for each true sender, how often each name was given
    evaluation: Evaluation
    survey: Survey  # of one capture of several makes of sensor
    survey_plot: Path


def run_demo(directory: PathLike = "rfprint-demo", *, seed: int = 0) -> Demo:
    """Survey a house's sensors; enrol Wi-Fi radios, name them later, and compare two methods.

    Running it again replaces what an earlier demo wrote in ``directory``, and nothing else.
    """
    folder = Path(directory)
    _clear(folder)
    log.info("1/5 Surveying one capture of a house's sensors, with no labels.")
    simulate(folder / _HOUSEHOLD, signal="household", sessions=1, bursts=12, seed=seed)
    heard = survey(folder / _HOUSEHOLD)
    plot_survey(heard, folder / _PLOT)

    log.info("2/5 Simulating %d Wi-Fi radios of one model on three days.", _DEVICES)
    for name, sessions in ((_ENROLMENT, [0]), (_LATER, [1, 2])):
        simulate(folder / name, devices=_DEVICES, sessions=sessions, bursts=_BURSTS, seed=seed)

    log.info("3/5 Training on the first day.")
    first = load(folder / _ENROLMENT)
    train(first).save(folder / _MODEL)

    log.info("4/5 Naming the senders of the later days.")
    model = Model.load(folder / _MODEL)
    later = load(folder / _LATER, front_end=model.front_end)
    named: dict[str, Counter[str]] = {device: Counter() for device in model.devices}
    for device, verdict in zip(later.device, model.identify(later), strict=True):
        named[device][verdict.best] += 1

    log.info("5/5 Comparing two methods, in the same session and in new ones.")
    evaluation = evaluate(
        Bursts.concatenate([first, later]),
        methods=["physical", "dwtws"],
        snr_db=[30, 21, 15, 9],
        train_sessions=1,
        strangers=False,
        workers=1,
        seed=seed,
    )
    report = write_report(evaluation, folder / _REPORT)
    counts = {device: dict(names) for device, names in named.items()}
    return Demo(folder / _MODEL, folder / _LATER, report, counts, evaluation, heard, folder / _PLOT)


def _clear(folder: Path) -> None:
    taken = [folder / name for name in (_ENROLMENT, _LATER, _MODEL, _REPORT, _HOUSEHOLD, _PLOT)]
    taken = [path for path in taken if path.exists()]
    if taken and not (folder / _MARKER).exists():
        raise RfprintError(f"{taken[0]}: is not from a demo, and is kept; give another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).touch()
        for path in taken:
            if path.name in (_ENROLMENT, _LATER, _HOUSEHOLD):
                shutil.rmtree(path)
    except OSError as error:
        raise RfprintError(
            f"{folder}: cannot be written ({error.strerror or error}); choose another place"
        ) from error
