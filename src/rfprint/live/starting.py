"""Checking a watch's options, and putting its parts together."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import InputOptions, settle_front_end
from rfprint.dataset.reader import check_options, file_options, stated_front_end
from rfprint.emitters import find_emitters
from rfprint.io import Capture
from rfprint.io.sources import Source, open_source
from rfprint.live.learning.learner import Learner
from rfprint.live.learning.naming import ModelEditor, blank_model
from rfprint.live.monitor import Monitor
from rfprint.live.outputs.relay import Relay
from rfprint.live.stream.labelling import Labeller
from rfprint.live.stream.looking import arriving, first_look
from rfprint.live.stream.reloading import ModelFile
from rfprint.live.watching import Watch
from rfprint.model import Model
from rfprint.receiver import stream_bursts
from rfprint.signals import family
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log, quietly

Tuning = tuple[float | None, float | None, float | None]  # a dongle's rate, frequency and gain


def watch(
    model: Model | PathLike,
    source: PathLike | Capture | Source,
    *,
    method: Any = None,
    learn: bool = False,
    gain_db: float | None = None,
    realtime: bool = False,
    verify: bool = False,
    claim: str | None = None,
    pool: int = 1,
    ppm: float | None = None,
    false_alarms_per_day: float = 0.1,
    save: PathLike | None = None,
    save_limit_bytes: float = 100e6,
    state: PathLike | None = None,
    keep_days: float = 90.0,
    serve: str | int | None = None,
    mqtt: str | None = None,
    webhook: str | None = None,
    notify: bool = False,
    pass_on: Callable[[dict[str, Any]], None] | None = None,
    **options: Unpack[InputOptions],
) -> Watch:
    """Judge a stream as it comes. Iterate over the result for each ``Verdict`` and ``Event``.

    A ``model`` that is given by its path is loaded again whenever that file changes. ``source`` is
    ``-`` (standard input), a file, a ``Capture``, ``rtl_tcp://HOST:PORT`` or ``zmq://HOST:PORT``.
    ``labels`` may still be growing; it or ``rtl433`` implies ``verify``, and ``pass_on`` is then
    given each of rtl_433's messages with its verdict. Each alarm's bursts are kept in the folder
    ``save``. With ``learn`` the model's file need not exist yet, and a stranger is a notice and
    no alarm. The rest is as for the command.
    """
    check_options(options)
    if options.get("annotations"):
        raise RfprintError("a watch detects its bursts; leave out --annotations")
    labelled = bool(options.get("labels") or options.get("rtl433"))
    if pass_on and not labelled:
        raise RfprintError("there are no messages to pass on; give --rtl433 or --labels")

    def opening(tuning: Tuning = (None, None, None)) -> Source:
        if isinstance(source, Source):
            return source
        return open_source(
            source, gain_db=gain_db, realtime=realtime, tuning=tuning, **file_options(options)
        )

    file = None
    if not isinstance(model, Model):
        file = ModelFile(model, method)
    if file and learn and not os.path.lexists(file.path):
        opened, model = _unenrolled(opening, stated_front_end(options))
    else:
        model = file.load() if file else cast(Model, model)
        opened = opening(
            tuning=(model.capture_rate, model.center_frequency, model.front_end.gain_db)
        )
    if file and learn:
        file.blank = blank_model(model.front_end, opened.sample_rate)
    stated, options = options, model.input_options(options)

    def front_end_of(model: Model) -> FrontEnd:
        model.check_rate(opened.sample_rate, source=opened.name)
        front_end = stated_front_end(model.input_options(stated))
        return settle_front_end([opened.capture] if opened.capture else [], front_end)

    front_end = front_end_of(model)
    with ExitStack() as stack:
        monitor = Monitor(
            model,
            verify=verify or labelled,
            claim=claim,
            pool=pool,
            ppm=ppm,
            false_alarms_per_day=false_alarms_per_day,
            keep_samples=bool(save),
            model_name=os.fspath(file.path) if file else "MODEL",
            health=opened.feed.health,
        )
        monitor.census.learning = learn
        relay = Relay(monitor) if labelled and (pass_on or mqtt) else None
        labeller = stack.enter_context(
            closing(Labeller(opened, options, relay.take if relay else None))
        )
        if not opened.capture:
            _warm_up(model, front_end, opened)
        saving = (Path(save), save_limit_bytes) if save else None
        watching = Watch(opened, front_end, monitor, labeller, relay, saving)
        if state or mqtt or webhook or notify or learn or serve is not None:
            from rfprint.live.outputs.outlets import Outlets

            watching.outlets = Outlets(
                monitor,
                state=state,
                keep_days=keep_days,
                serve=serve,
                mqtt=mqtt,
                webhook=webhook,
                notify=notify,
                editor=ModelEditor(file, may_be_absent=learn) if file else None,
            )
            catalogue, live = watching.outlets.journal.catalogue, opened.capture is None
            watching.learner = Learner(monitor, catalogue, lossy=opened.feed.lossy, live=live)
        stack.pop_all()
    watching.reloading = (file, front_end_of) if file else None
    watching.pass_on = pass_on
    return watching


def _unenrolled(opening: Callable[[], Source], stated: FrontEnd) -> tuple[Source, Model]:
    """A source, and a model of no devices for the signal that a first look at it shows."""
    source, enough = opening(), threading.Event()
    # A server is left after the look, or its samples would pile up while loops are compiled.
    again = source.capture is not None or "://" in source.name
    log.info("There is no model yet. Listening to %s, to see which signal it holds.", source.name)
    with closing(source.feed) if again else nullcontext():
        front_end, taken = first_look(source, items := arriving(source, enough), stated)
        enough.set()
        source.feed.put_back([*taken, *items])
    if front_end is None:
        raise RfprintError(f"{source.name}: holds no samples; give another source")
    return opening() if again else source, blank_model(front_end, source.sample_rate)


@quietly()
def _warm_up(model: Model, front_end: FrontEnd, source: Source) -> None:
    """Run the detector and the model once, so that no live sample waits for compiled code."""
    burst = family(front_end.signal).example(source.sample_rate, front_end)
    samples = np.pad(burst, 2 * len(burst) + 2**14).astype(np.complex64)
    samples += np.random.default_rng(0).normal(0, 0.01, 2 * len(samples)).view(complex)
    capture = Capture.from_samples(samples, sample_rate=source.sample_rate, path=source.name)
    bursts = Bursts.concatenate(list(stream_bursts(capture, front_end)))
    model.identify(bursts) if model.devices else find_emitters(bursts)
