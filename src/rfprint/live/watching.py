"""A source, the model's detector and a monitor, run until the stream ends or is stopped."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import InputOptions, settle_front_end
from rfprint.dataset.reader import check_options, file_options, stated_front_end
from rfprint.io import Capture
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source, open_source
from rfprint.live.monitor import Monitor, Report
from rfprint.live.outputs.relay import Relay
from rfprint.live.outputs.saving import save_alarm
from rfprint.live.stream.finding import Finder, Turn
from rfprint.live.stream.labelling import Labeller
from rfprint.live.stream.receiver_health import ReceiverHealth
from rfprint.live.stream.reloading import ModelFile
from rfprint.model import Model
from rfprint.receiver import stream_bursts
from rfprint.signals import family
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health, notice
from rfprint.support.files import PathLike
from rfprint.support.threads import one_blas_thread

if TYPE_CHECKING:
    from rfprint.live.outputs.outlets import Outlets

_STATUS_INTERVAL_S = 60.0
_DETECTOR_LAG_S = 0.5  # beyond the last burst's own length
_OUTAGES = ("disconnected", "stalled")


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
    if pass_on and not (options.get("labels") or options.get("rtl433")):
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
        labeller = stack.enter_context(closing(Labeller(opened, options)))
        monitor = Monitor(
            model,
            verify=verify or bool(labeller.labels),
            claim=claim,
            pool=pool,
            ppm=ppm,
            false_alarms_per_day=false_alarms_per_day,
            keep_samples=bool(save),
            model_name=os.fspath(file.path) if file else "MODEL",
        )
        if not opened.capture:
            _warm_up(model, front_end, opened)
        watching = Watch(opened, front_end, monitor, labeller)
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


class Watch:
    """One run over a stream; see :func:`watch`."""

    def __init__(
        self, source: Source, front_end: FrontEnd, monitor: Monitor, labeller: Labeller
    ) -> None:
        self.source, self.monitor = source, monitor
        self.position = 0  # samples so far, dropped ones included
        self.outlets: Outlets | None = None
        self.saving: tuple[Path, float] | None = None  # a folder, and its limit in bytes
        self.reloading: tuple[ModelFile, Callable[[Model], FrontEnd]] | None = None
        self.pass_on: Callable[[dict[str, Any]], None] | None = None
        self._finder, self._labeller = Finder(source, front_end, self._tap), labeller
        self._relay = Relay(monitor.alarms)
        monitor.on_bursts = self._relay.add if labeller.labels else None
        self._hearing = ReceiverHealth(source.sample_rate, monitor.model.noise_density)
        self._outage: dict[str, str] = {}
        self._longest_s = 0.0

    def stop(self) -> None:
        """End after what has already arrived. Safe in a signal handler or another thread."""
        self._finder.stopped = True

    def __iter__(self) -> Iterator[Report]:
        with closing(self.batches()) as batches:
            for batch in batches:
                yield from batch

    def batches(self) -> Generator[list[Report], None, None]:
        """The reports of each turn. A turn ends at least ten times a second, if only with none."""
        feed, reported_s = self.source.feed, time.monotonic()
        with ExitStack() as stack:
            stack.enter_context(closing(self._labeller))
            reports: list[Report] = []
            if outlets := self.outlets:
                stack.callback(lambda: outlets.close(self._facts()))
                self._hearing.resume(outlets.memory.earlier.get("usual_floor_db"))
                reports += outlets.start(self._facts())
            feed.start()
            with closing(feed), one_blas_thread(), closing(self._finder.turns()) as turns:
                while not (turn := next(turns)).final:
                    reports += self._judged(turn)
                    if time.monotonic() - reported_s > _STATUS_INTERVAL_S:
                        reported_s = time.monotonic()
                        reports += self._labeller.missed(final=False)
                        reports.append(self._status("status", "So far"))
                    yield self._recorded(reports)
                    reports = []
            reports += [*self._judged(turn), *self._labeller.missed(final=True)]
            yield self._recorded([*reports, self._status("ended", "Ended")])

    def status(self) -> dict[str, Any]:
        """The stream's health, as JSON values."""
        monitor = self.monitor
        return {
            "samples": self.position,
            "stream_s": self.position / self.source.sample_rate,
            "bursts": monitor.bursts,
            "poor_share": monitor.poor_bursts / max(monitor.bursts, 1),
            "receiver_ppm": monitor.crystal.ppm,
            "floor_db": self._hearing.floor_db,
            "faults": self._outage | self._hearing.faults,
            "skipped_bursts": self._finder.skipped_bursts,
            "dropped_samples": self.source.feed.dropped_samples,
            "dropped_blocks": self.source.feed.dropped_blocks,
            "alarms": len(monitor.alarms.standing),
            "neighbours": list(monitor.neighbours),
        }

    def _status(self, kind: str, words: str) -> Event:
        status = self.status()
        message = (
            f"{words}: {status['stream_s']:,.3f} s of stream, {status['bursts']:,} bursts, "
            f"{status['dropped_samples']:,} samples dropped."
        )
        return health(kind, message, **status)

    def _facts(self) -> dict[str, Any]:
        """What the state file keeps of the watch itself."""
        return {name: each for name, each in self.status().items() if name != "neighbours"} | {
            "source": self.source.name,
            "sample_rate": self.source.sample_rate,
            "model": self.monitor.model_name,
            "labelled": bool(self._labeller.labels),
            "usual_floor_db": self._hearing.usual_db,
        }

    def _tap(self, item: Block | Break) -> None:
        self._labeller.hear(item)
        if isinstance(item, Block):
            self._hearing.look(item)

    def _judged(self, turn: Turn) -> list[Report]:
        monitor = self.monitor
        if turn.position > self.position:
            self._outage = {}
        self._outage |= {e.kind: e.message for e in turn.events if e.kind in _OUTAGES}
        self.position = turn.position
        if len(turn.bursts):
            longest_s = turn.bursts.length.max() / self.source.sample_rate
            self._longest_s = max(self._longest_s, longest_s)
        reports: list[Report] = [*turn.events, *self._reloaded()]
        for bursts in self._labeller.push(turn.bursts, final=turn.final):
            reports += monitor.push(bursts)
        self._labeller.forget_before(settled_s := self._settled_s())
        heard_s = monitor.presence.recognised_s - monitor.began_s
        reports += self._hearing.judge(self.position, heard_s, final=turn.final)
        if self._hearing.faults:
            monitor.census.listening_since_s = monitor.began_s + settled_s
        if broken := turn.broken and self._labeller.first_held is None:
            reports += monitor.close()
        reports += monitor.advance(settled_s)
        if turn.final:
            reports += monitor.flush()
        for message in self._relay.close_before(math.inf if broken else monitor.now_s):
            if self.pass_on:
                self.pass_on(message)
            if self.outlets:
                self.outlets.pass_on(message)
        return list(self._saved(reports))

    def _settled_s(self) -> float:
        """The time before which every burst has been passed to the monitor."""
        held = self._labeller.first_held
        position = self.position if held is None else held
        return float(position / self.source.sample_rate - self._longest_s - _DETECTOR_LAG_S)

    def _reloaded(self) -> list[Report]:
        if not (self.reloading and self.reloading[0].changed):
            return []
        (file, front_end_of), old = self.reloading, self.monitor.model
        try:
            model = file.load()
            if model.front_end.signal != old.front_end.signal:
                raise RfprintError(f"{file.path}: is now a model of {model.front_end.signal}")
            front_end, reports = front_end_of(model), self.monitor.take(model)
        except (RfprintError, OSError) as error:
            return [health("model_refused", f"{error}. The model that was loaded is kept.")]
        self._finder.front_end = front_end
        if self._labeller.labels:
            self._labeller.labels.senders.prefer([*model.devices, *model.senders])
        added = sorted({*model.devices} - {*old.devices})
        removed = sorted({*old.devices} - {*model.devices})
        changes = [f"; {name} is new" for name in added] + [f"; {name} is gone" for name in removed]
        message = f"{file.path} has changed, and is taken up{''.join(changes[:8])}."
        return [notice("model", message, added=added, removed=removed), *reports]

    def _saved(self, reports: Iterable[Report]) -> Iterator[Report]:
        for report in reports:
            if self.saving and isinstance(report, Event) and report.event == "alarm":
                bursts = self.monitor.alarms.bursts.pop(report.details["alarm"])
                try:
                    path = save_alarm(self.saving[0], report, bursts, limit_bytes=self.saving[1])
                except RfprintError as error:  # a full disk must not end the watch
                    yield health("not_saved", str(error))
                else:
                    report = report.with_details(saved=str(path))
                    if seen := self.monitor.census.strangers.get(
                        report.details.get("stranger", "")
                    ):
                        seen.saved = str(path.parent)
            yield report

    def _recorded(self, reports: list[Report]) -> list[Report]:
        """An event is in the state file before anyone is told of it."""
        if not self.outlets:
            return reports
        reports = [*self.outlets.news(), *reports]
        events = [each for each in reports if isinstance(each, Event)]
        return [*reports, *self.outlets.record(events, self._facts())]


def _warm_up(model: Model, front_end: FrontEnd, source: Source) -> None:
    """Run the detector and the model once, so that no live sample waits for compiled code."""
    burst = family(front_end.signal).example(source.sample_rate, front_end)
    samples = np.pad(burst, 2 * len(burst) + 2**14).astype(np.complex64)
    samples += np.random.default_rng(0).normal(0, 0.01, 2 * len(samples)).view(complex)
    capture = Capture.from_samples(samples, sample_rate=source.sample_rate, path=source.name)
    model.identify(Bursts.concatenate(list(stream_bursts(capture, front_end))))
