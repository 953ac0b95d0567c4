"""Opening inputs of every kind, and reading each as a stream of bursts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from rfprint import io
from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset.annotations import annotated_bursts, read_excerpts
from rfprint.dataset.folders import Entry, list_entries
from rfprint.dataset.labels import Labels
from rfprint.dataset.rtl433 import decode_capture
from rfprint.receiver import Drops, settle_front_end, stream_bursts, synchronized
from rfprint.signals import family
from rfprint.support.errors import RfprintError, naming, require_choice
from rfprint.support.files import PathLike
from rfprint.support.progress import Advance, log, track

_SURVEYED_FILES = 32
_SURVEYED_TABLE_SAMPLES = 2**24
_TABLE_BATCH = 4096


class InputOptions(TypedDict, total=False):
    """How inputs are read. Each overrides what a file says, and ``None`` is as good as absent."""

    rate: float | str | None
    frequency: float | str | None
    format: str | None
    channel: int | None
    variable: str | None
    signal: str | None  # a family; by default the one that is recognised
    front_end: FrontEnd | None  # such as a model's; what it leaves open is measured
    detector: str | None  # these six are the fields of FrontEnd, and outrank it
    threshold_db: float | None
    window_s: float | None
    gap_s: float | None
    min_length_s: float | None
    segment_s: float | None
    annotations: bool  # take SigMF annotations as the bursts, in place of detection
    labels: PathLike | None  # rtl_433's JSON output, which names the senders
    rtl433: bool  # run rtl_433 on the same samples, for such labels
    enrolled: Collection[str]  # a model's senders, preferred where two decoders name one


def check_options(options: InputOptions) -> None:
    for name in options:
        require_choice("input option", name, InputOptions.__annotations__)
    if options.get("labels") and options.get("rtl433"):
        raise RfprintError("--labels and --rtl433 both name senders; give one of them")


def stated_labels(options: InputOptions, **how: Any) -> Labels | None:
    """The labels that input options ask for. Those of ``rtl433`` are still to be added."""
    if not (options.get("labels") or options.get("rtl433")):
        return None
    return Labels(options.get("labels"), enrolled=options.get("enrolled") or (), **how)


def stated_front_end(options: Mapping[str, Any]) -> FrontEnd:
    """The settings that input options state."""
    given: dict[str, Any] = {name: options.get(name) for name in vars(FrontEnd())}
    given["signal"] = given["signal"] and family(given["signal"]).name
    return (options.get("front_end") or FrontEnd()).overridden_by(FrontEnd(**given))


def file_options(options: InputOptions) -> dict[str, Any]:
    """The options that say how a file's samples are stored."""
    return {
        name: options.get(name) for name in ("rate", "frequency", "format", "channel", "variable")
    }


class Reader:
    """The inputs, and the one front end that serves them all."""

    def __init__(self, paths: PathLike | Sequence[PathLike], options: InputOptions) -> None:
        check_options(options)
        self.options, front_end = options, stated_front_end(options)
        self.entries = list_entries(paths)
        self.labels = stated_labels(options)
        if self.labels and options.get("rtl433"):
            self._decode(self.labels)
        elif self.labels:
            self.labels.require_unambiguous([entry.path for entry in self.entries])
        self._opened: dict[Entry, io.Capture | Bursts] = {}
        self._survey()
        self.front_end = settle_front_end(list(self._opened.values()), front_end)

    def _decode(self, labels: Labels) -> None:
        """Run rtl_433 on all inputs first, since only the whole tally shows its false names."""
        with track("Running rtl_433", len(self.entries)) as advance:
            for entry in self.entries:
                source = io.open_input(entry.path, **file_options(self.options))
                if isinstance(source, Bursts):
                    raise RfprintError(f"{entry.path}: --rtl433 needs a capture, not cut bursts")
                labels.add(decode_capture(source), entry.path)
                advance()
        if not labels.senders.messages:
            log.warning("rtl_433 decoded nothing. 'rfprint survey' needs no labels.")

    def report_missed(self) -> None:
        """Once all inputs are read, say which senders in the labels had no burst."""
        if self.labels and (missed := self.labels.missed(str(e.path) for e in self.entries)):
            log.warning("No burst was found for %s, which rtl_433 decoded.", ", ".join(missed))

    def _survey(self) -> None:
        """Open a spread of the inputs, from which to settle the front end."""
        spread = np.linspace(0, len(self.entries) - 1, _SURVEYED_FILES).round().astype(int)
        held = 0
        for entry in (self.entries[index] for index in np.unique(spread)):
            source = self._opened[entry] = self.open(entry)
            held += len(source.samples) if isinstance(source, Bursts) else 0
            if held > _SURVEYED_TABLE_SAMPLES:
                return

    def open(self, entry: Entry) -> io.Capture | Bursts:
        if entry in self._opened:
            return self._opened.pop(entry)
        source = io.open_input(entry.path, **file_options(self.options))
        io.require_rate(source)
        saved = read_excerpts(source) if isinstance(source, io.Capture) else None
        return source if saved is None else saved

    def stream(
        self,
        entry: Entry,
        source: io.Capture | Bursts,
        advance: Advance,
        drops: Drops | None = None,
    ) -> Iterator[Bursts]:
        if isinstance(source, Bursts):
            parts = self._table(entry, source, advance)
        elif self.options.get("annotations"):
            parts = annotated_bursts(source, self.front_end)
            advance()
        else:
            parts = stream_bursts(source, self.front_end, advance, drops)
        return map(self.labels.apply, parts) if self.labels else parts

    def joined(self, parts: Iterable[Bursts]) -> Bursts:
        """Bursts end to end, which keep the front end even if there are none."""
        return Bursts.concatenate(list(parts)).replace(front_end=self.front_end)

    def _table(self, entry: Entry, table: Bursts, advance: Advance) -> Iterator[Bursts]:
        for first in range(0, len(table), _TABLE_BATCH):
            with naming(entry.path):
                part = synchronized(table[first : first + _TABLE_BATCH], self.front_end)
            advance(len(part) / len(table))
            yield part
