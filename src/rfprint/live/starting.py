"""Checking a watch's options, and putting its parts together."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import InputOptions, settle_front_end
from rfprint.dataset.reader import check_options, file_options, stated_front_end
from rfprint.io import Capture
from rfprint.io.sources import Source, open_source
from rfprint.live.monitor import Monitor
from rfprint.live.outputs.relay import Relay
from rfprint.live.stream.labelling import Labeller
from rfprint.live.stream.reloading import ModelFile
from rfprint.live.watching import Watch
from rfprint.model import Model
from rfprint.receiver import stream_bursts
from rfprint.signals import family
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike


def watch(
    model: Model | PathLike,
    source: PathLike | Capture,
    *,
    method: Any = None,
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
    pass_on: Callable[[dict[str, Any]], None] | None = None,
    **options: Unpack[InputOptions],
) -> Watch:
    """Judge a stream as it comes. Iterate over the result for each ``Verdict`` and ``Event``.

    A ``model`` that is given by its path is loaded again whenever that file changes. ``source`` is
    ``-`` (standard input), a file, a ``Capture``, ``rtl_tcp://HOST:PORT`` or ``zmq://HOST:PORT``.
    ``labels`` may still be growing; it or ``rtl433`` implies ``verify``, and ``pass_on`` is then
    given each of rtl_433's messages with its verdict. Each alarm's bursts are kept in the folder
    ``save``. The rest is as for the command.
    """
    check_options(options)
    file = None
    if not isinstance(model, Model):
        model = (file := ModelFile(model, method)).load()
    stated, options = options, model.input_options(options)
    if options.get("annotations"):
        raise RfprintError("a watch detects its bursts; leave out --annotations")
    labelled = bool(options.get("labels") or options.get("rtl433"))
    if pass_on and not labelled:
        raise RfprintError("there are no messages to pass on; give --rtl433 or --labels")
    tuning = model.capture_rate, model.center_frequency, model.front_end.gain_db
    opened = open_source(
        source, gain_db=gain_db, realtime=realtime, tuning=tuning, **file_options(options)
    )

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
        relay = Relay(monitor) if labelled and (pass_on or mqtt) else None
        labeller = stack.enter_context(
            closing(Labeller(opened, options, relay.take if relay else None))
        )
        if not opened.capture:
            _warm_up(model, front_end, opened)
        watching = Watch(opened, front_end, monitor, labeller, relay)
        if state or mqtt or webhook or serve is not None:
            from rfprint.live.outputs.outlets import Outlets

            watching.outlets = Outlets(
                monitor, state=state, keep_days=keep_days, serve=serve, mqtt=mqtt, webhook=webhook
            )
        stack.pop_all()
    watching.saving = (Path(save), save_limit_bytes) if save else None
    watching.reloading = (file, front_end_of) if file else None
    watching.pass_on = pass_on
    return watching


def _warm_up(model: Model, front_end: FrontEnd, source: Source) -> None:
    """Run the detector and the model once, so that no live sample waits for compiled code."""
    burst = family(front_end.signal).example(source.sample_rate, front_end)
    samples = np.pad(burst, 2 * len(burst) + 2**14).astype(np.complex64)
    samples += np.random.default_rng(0).normal(0, 0.01, 2 * len(samples)).view(complex)
    capture = Capture.from_samples(samples, sample_rate=source.sample_rate, path=source.name)
    model.identify(Bursts.concatenate(list(stream_bursts(capture, front_end))))
