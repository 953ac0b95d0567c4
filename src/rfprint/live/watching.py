"""A source, the model's detector and a monitor, run until the stream ends or is stopped."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfprint.bursts import Bursts, FrontEnd
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source
from rfprint.live.alarms.evidence import Heard
from rfprint.live.condition import STOPPED, Condition
from rfprint.live.monitor import Monitor, Report
from rfprint.live.outputs.relay import Relay
from rfprint.live.outputs.saving import save_alarm
from rfprint.live.state.database import Request
from rfprint.live.stream.finding import Finder, Turn
from rfprint.live.stream.labelling import Labeller
from rfprint.live.stream.receiver_health import ReceiverHealth, check_band
from rfprint.live.stream.reloading import ModelFile
from rfprint.model import Model
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health, notice
from rfprint.support.threads import one_blas_thread

if TYPE_CHECKING:
    from rfprint.live.learning.learner import Learner
    from rfprint.live.outputs.outlets import Outlets

_STATUS_INTERVAL_S = 60.0


class Watch:
    """One run over a stream; see :func:`rfprint.watch`."""

    def __init__(
        self,
        source: Source,
        front_end: FrontEnd,
        monitor: Monitor,
        labeller: Labeller,
        relay: Relay | None,
        saving: tuple[Path, float] | None,
    ) -> None:
        self.source, self.monitor, self.health = source, monitor, monitor.health
        self.position = 0  # samples so far, dropped ones included
        self.outlets: Outlets | None = None
        self.learner: Learner | None = None
        self.saving = saving  # a folder, and its limit in bytes
        self.reloading: tuple[ModelFile, Callable[[Model], FrontEnd]] | None = None
        self.pass_on: Callable[[dict[str, Any]], None] | None = None
        self._finder = Finder(source, front_end, self._tap, whole_frames=bool(saving))
        self._labeller = labeller
        self._relay, monitor.on_repeats = relay, self._note
        self._receiver = ReceiverHealth(
            self.health, monitor.model, source.sample_rate, source.gain_db
        )
        self._center_hz, self._carriers_hz = math.nan, dict[str, float]()
        self._band_checked: object = None
        self._ended = False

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
            stack.callback(self._close)
            reports: list[Report] = []
            if outlets := self.outlets:
                self._receiver.resume(outlets.journal.memory.earlier)
                outlets.start(self._facts())
                reports += outlets.journal.memory.news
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
        condition = STOPPED if self._ended else Condition.of(monitor, receiving=self.position > 0)
        return {
            **condition._asdict(),
            "samples": self.position,
            "stream_s": self.position / self.source.sample_rate,
            "bursts": monitor.bursts,
            "poor_share": monitor.poor_bursts / max(monitor.bursts, 1),
            "receiver_ppm": monitor.crystal.ppm,
            "floor_db": self._receiver.floor_db,
            "faults": self.health.faults,
            "skipped_bursts": self._finder.skipped_bursts,
            "dropped_samples": self.source.feed.dropped_samples,
            "dropped_blocks": self.source.feed.dropped_blocks,
            "alarms": len(monitor.alarms.standing),
            "neighbours": list(monitor.neighbours),
        }

    def _close(self) -> None:
        self._ended = True
        if self.learner:
            self.learner.close()
        if self.outlets:
            self.outlets.close(self._facts(), hurry=self._finder.stopped)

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
            "learning": self.monitor.census.learning,
            "labelled": bool(self._labeller.labels),
            **self._receiver.stored(),
        }

    def _tap(self, item: Block | Break) -> None:
        self._labeller.hear(item)
        if isinstance(item, Block):
            self._receiver.look(item)
            self._center_hz = item.center_frequency
            if self._relay:
                self._relay.origin_s = item.origin_s

    def _note(self, repeats: Sequence[Heard]) -> None:
        if self._relay:
            self._relay.add(repeats)
        if self.learner:
            self.learner.note(repeats)

    def _pushed(self, bursts: Bursts) -> list[Report]:
        reports = self.monitor.push(bursts) if self.monitor.model.devices else []
        self.monitor.bursts += 0 if self.monitor.model.devices else len(bursts)
        if self.learner:
            self.learner.hear(bursts)
        return reports

    def _judged(self, turn: Turn) -> list[Report]:
        monitor, self.position = self.monitor, turn.position
        reports: list[Report] = [*self.health.news(), *self._reloaded()]
        for request in self.outlets.requests() if self.outlets else ():
            reports += self._granted(request)
        for bursts in self._labeller.push(turn.bursts, final=turn.final):
            reports += self._pushed(bursts)
        reports += self.learner.advance(final=turn.final) if self.learner else ()
        held = self._labeller.first_held
        settled_s = (turn.settled if held is None else held) / self.source.sample_rate
        self._labeller.forget_before(settled_s)
        self._check_receiver_health(settled_s, final=turn.final)
        if turn.broken and held is None:
            reports += monitor.close()
        reports += [*monitor.advance(settled_s), *self._jammed()]
        if turn.final:
            reports += monitor.flush()
        if self._relay:
            live = self.source.capture is None
            for message in self._relay.due(math.inf if turn.final else settled_s, live=live):
                if self.pass_on:
                    self.pass_on(message)
                if self.outlets:
                    self.outlets.pass_on(message)
        return list(self._saved(reports))

    def _granted(self, request: Request) -> Iterable[Report]:
        action, name = request
        if request == ("acknowledge", "raised_floor"):
            self._receiver.accept_floor()
            return ()
        if action == "acknowledge":
            return self.monitor.alarms.acknowledge(int(name))
        return [*self._reloaded(), *self.learner.granted(request)] if self.learner else ()

    def _check_receiver_health(self, settled_s: float, *, final: bool) -> None:
        monitor = self.monitor
        while self._receiver.due(self.position, final=final):
            heard = {
                name: (each.at_s - monitor.began_s, each.verdict.snr_db)
                for name, each in monitor.presence.recognised.items()
            }
            self._receiver.judge(heard, monitor.presence.expected)
        if self._receiver.fault:
            monitor.census.listening_since_s = monitor.began_s + settled_s
        # Where a stream states no frequency, it is taken to be as enrolled.
        center_hz = self._center_hz if self._center_hz > 0 else monitor.model.center_frequency
        if self.position and (band := (center_hz, monitor.model)) != self._band_checked:
            self._band_checked, rate = band, self.source.sample_rate
            self._carriers_hz = check_band(self.health, monitor.model, center_hz, rate)
            placed = {
                name for name, own in monitor.model.frequencies_hz.items() if own and center_hz
            }
            monitor.presence.out_of_band = placed - self._carriers_hz.keys()

    def _jammed(self) -> list[Event]:
        monitor, noise = (
            self.monitor,
            (self._receiver.channel_db, self._carriers_hz, self._receiver.usual_db),
        )
        return monitor.jamming.check(*noise, began_s=monitor.began_s, now_s=monitor.now_s)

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
            message = f"{error}. The model that was loaded is kept."
            self.health.fail(file, health("model_refused", message))
            return []
        self.health.recover(file)
        self._finder.front_end = front_end
        if self._labeller.labels:
            self._labeller.labels.senders.prefer([*model.devices, *model.senders])
        added = sorted({*model.devices} - {*old.devices})
        removed = sorted({*old.devices} - {*model.devices})
        changes = [f"; {name} is new" for name in added] + [f"; {name} is gone" for name in removed]
        message = f"{file.path} has changed, and has been reloaded{''.join(changes[:8])}."
        return [notice("model", message, added=added, removed=removed), *reports]

    def _saved(self, reports: Iterable[Report]) -> Iterator[Report]:
        for report in reports:
            alarm = (
                isinstance(report, Event) and report.event == "alarm" and report.details["alarm"]
            )
            if (
                self.saving
                and isinstance(report, Event)
                and (bursts := self.monitor.alarms.bursts.pop(alarm, None))
            ):
                try:
                    path = save_alarm(self.saving[0], report, bursts, limit_bytes=self.saving[1])
                except RfprintError as error:  # a full disk must not end the watch
                    self.health.stumble(health("not_saved", str(error)))
                    yield from self.health.news()
                else:
                    report = report.with_details(saved=str(path))
                    if seen := self.monitor.census.strangers.get(
                        report.details.get("stranger", "")
                    ):
                        seen.saved = str(path.parent)
            yield report

    def _recorded(self, reports: list[Report]) -> list[Report]:
        """An event is in the state file before anyone is told of it."""
        if self.outlets:
            self.outlets.record([e for e in reports if isinstance(e, Event)], self._facts())
        return reports
