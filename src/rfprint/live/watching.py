"""A source, the model's detector and a monitor, run until the stream ends or is stopped."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import InputOptions, settle_front_end
from rfprint.dataset.reader import check_options, file_options, stated_front_end
from rfprint.io import Capture
from rfprint.io.sources import Source, open_source
from rfprint.live.finding import Finder, Turn
from rfprint.live.labelling import Labeller
from rfprint.live.monitor import Monitor, Report
from rfprint.live.saving import save_alarm
from rfprint.model import Model
from rfprint.receiver import stream_bursts
from rfprint.signals import family
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health
from rfprint.support.files import PathLike
from rfprint.support.threads import one_blas_thread

_STATUS_INTERVAL_S = 60.0
_DETECTOR_LAG_S = 0.5  # beyond the last burst's own length


def watch(
    model: Model,
    source: PathLike | Capture,
    *,
    gain_db: float | None = None,
    verify: bool = False,
    claim: str | None = None,
    pool: int = 1,
    ppm: float | None = None,
    false_alarms_per_day: float = 0.1,
    save: PathLike | None = None,
    save_limit_bytes: float = 100e6,
    **options: Unpack[InputOptions],
) -> Watch:
    """Judge a stream as it comes. Iterate over the result for each ``Verdict`` and ``Event``.

    ``source`` is ``-`` (standard input), a file, a ``Capture``, ``rtl_tcp://HOST:PORT`` or
    ``zmq://HOST:PORT``. ``labels`` may still be growing; it or ``rtl433`` implies ``verify``.
    Each alarm's bursts are kept in the folder ``save``. The rest is as for :class:`Monitor`.
    """
    check_options(options)
    options = model.input_options(options)
    front_end = stated_front_end(options)
    if options.get("annotations"):
        raise RfprintError("a watch detects its bursts; leave out --annotations")
    tuning = model.capture_rate, model.center_frequency
    opened = open_source(source, gain_db=gain_db, tuning=tuning, **file_options(options))
    model.check_rate(opened.sample_rate, source=opened.name)
    front_end = settle_front_end([opened.capture] if opened.capture else [], front_end)
    labeller = Labeller(opened, options)
    monitor = Monitor(
        model,
        verify=verify or bool(labeller.labels),
        claim=claim,
        pool=pool,
        ppm=ppm,
        false_alarms_per_day=false_alarms_per_day,
        keep_samples=bool(save),
    )
    if not opened.capture:
        _warm_up(model, front_end, opened)
    folder = Path(save) if save else None
    return Watch(opened, front_end, monitor, labeller, folder, save_limit_bytes)


class Watch:
    """One run over a stream; see :func:`watch`."""

    def __init__(
        self,
        source: Source,
        front_end: FrontEnd,
        monitor: Monitor,
        labeller: Labeller,
        save: Path | None,
        save_limit_bytes: float,
    ) -> None:
        self.source, self.monitor = source, monitor
        self.position = 0  # samples so far, dropped ones included
        self._finder, self._labeller = Finder(source, front_end, labeller.hear), labeller
        self._save, self._save_limit_bytes = save, save_limit_bytes
        self._longest_s = 0.0

    def stop(self) -> None:
        """End after what has already arrived. Safe in a signal handler or another thread."""
        self._finder.stopped = True

    def __iter__(self) -> Iterator[Report]:
        for batch in self.batches():
            yield from batch

    def batches(self) -> Iterator[list[Report]]:
        """The reports of each turn. A turn ends at least ten times a second, if only with none."""
        feed, reported_s = self.source.feed, time.monotonic()
        feed.start()
        # The next samples are searched on another core while these bursts are judged.
        with (
            closing(self._labeller),
            closing(feed),
            one_blas_thread(),
            ThreadPoolExecutor(1) as searcher,
        ):
            coming = searcher.submit(self._finder.turn)
            while not (turn := coming.result()).final:
                coming = searcher.submit(self._finder.turn)
                reports = self._judged(turn)
                if time.monotonic() - reported_s > _STATUS_INTERVAL_S:
                    reported_s = time.monotonic()
                    reports += [
                        *self._labeller.missed(final=False),
                        self._status("status", "So far"),
                    ]
                yield reports
        yield [
            *self._judged(turn),
            *self._saved(self.monitor.flush()),
            *self._labeller.missed(final=True),
            self._status("ended", "Ended"),
        ]

    def status(self) -> dict[str, Any]:
        """The stream's health, as JSON values."""
        return {
            "samples": self.position,
            "stream_s": self.position / self.source.sample_rate,
            "bursts": self.monitor.bursts,
            "poor_share": self.monitor.poor_bursts / max(self.monitor.bursts, 1),
            "receiver_ppm": self.monitor.crystal.ppm,
            "dropped_samples": self.source.feed.dropped_samples,
            "dropped_blocks": self.source.feed.dropped_blocks,
            "alarms": len(self.monitor.alarms.standing),
            "neighbours": list(self.monitor.neighbours),
        }

    def _status(self, kind: str, words: str) -> Event:
        status = self.status()
        message = (
            f"{words}: {status['stream_s']:,.3f} s of stream, {status['bursts']:,} bursts, "
            f"{status['dropped_samples']:,} samples dropped."
        )
        return health(kind, message, **status)

    def _judged(self, turn: Turn) -> list[Report]:
        self.position = turn.position
        if len(turn.bursts):
            longest_s = turn.bursts.length.max() / self.source.sample_rate
            self._longest_s = max(self._longest_s, longest_s)
        reports: list[Report] = [*turn.events]
        for bursts in self._labeller.push(turn.bursts, final=turn.final):
            reports += self._saved(self.monitor.push(bursts))
        self._labeller.forget_before(self._settled_s())
        if turn.broken and self._labeller.first_held is None:
            reports += self._saved(self.monitor.close())
        reports += self._saved(self.monitor.advance(self._settled_s()))
        return reports

    def _settled_s(self) -> float:
        """The time before which every burst has been passed to the monitor."""
        held = self._labeller.first_held
        position = self.position if held is None else held
        return float(position / self.source.sample_rate - self._longest_s - _DETECTOR_LAG_S)

    def _saved(self, reports: list[Report]) -> Iterator[Report]:
        for report in reports:
            if self._save and isinstance(report, Event) and report.event == "alarm":
                bursts = self.monitor.alarms.bursts.pop(report.details["alarm"])
                try:
                    path = save_alarm(
                        self._save, report, bursts, limit_bytes=self._save_limit_bytes
                    )
                    report = report.with_details(saved=str(path))
                except RfprintError as error:  # a full disk must not end the watch
                    yield health("not_saved", str(error))
            yield report


def _warm_up(model: Model, front_end: FrontEnd, source: Source) -> None:
    """Run the detector and the model once, so that no live sample waits for compiled code."""
    burst = family(front_end.signal).example(source.sample_rate, front_end)
    samples = np.pad(burst, 2 * len(burst) + 2**14).astype(np.complex64)
    samples += np.random.default_rng(0).normal(0, 0.01, 2 * len(samples)).view(complex)
    capture = Capture.from_samples(samples, sample_rate=source.sample_rate, path=source.name)
    model.identify(Bursts.concatenate(list(stream_bursts(capture, front_end))))
