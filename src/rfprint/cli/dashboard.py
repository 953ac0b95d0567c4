"""A watch as people see it: a live table in a terminal, and a line for each event elsewhere."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import islice

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from rfprint.cli.output import console, make_table, number, plain, quantity, say, verdict_cell
from rfprint.live.monitor import Sighting
from rfprint.live.watching import Watch
from rfprint.support.events import Event

_REFRESH_S = 0.25
_EVENTS_SHOWN = 5
_FRAME_LINES = 12  # headings, health and blank lines
_STYLES = {"alarm": "bold red", "cleared": "green", "health": "yellow"}


def show_watch(watch: Watch, *, each_turn: Callable[[], None]) -> None:
    """Run a watch to its end, showing what it finds."""
    screen = console()
    if not screen.is_terminal or screen.is_dumb_terminal:
        for batch in watch.batches():
            for event in (report for report in batch if isinstance(report, Event)):
                say(_line(event))
            each_turn()
        screen.print(_view(watch, (), rows=None))
        return
    events: deque[Event] = deque(maxlen=_EVENTS_SHOWN)
    drawn_s = 0.0
    with Live(console=screen, auto_refresh=False) as live:
        for batch in watch.batches():
            for event in (report for report in batch if isinstance(report, Event)):
                if event.event != "health":  # these also scroll off above, so none is lost
                    screen.print(Text(_line(event), _STYLES[event.event]))
                elif event.kind != "status":
                    events.append(event)
            if time.monotonic() - drawn_s > _REFRESH_S:
                drawn_s = time.monotonic()
                rows = screen.height - _FRAME_LINES - len(events)
                live.update(_view(watch, events, rows=max(rows, 4)), refresh=True)
        live.update(_view(watch, events, rows=None))


def _line(event: Event) -> str:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time_s))
    saved = f" Saved {event.details['saved']}" if "saved" in event.details else ""
    return plain(f"{moment} {event.event.upper()} {event.message}{saved}")


def _view(watch: Watch, events: Sequence[Event], *, rows: int | None) -> RenderableType:
    status, monitor = watch.status(), watch.monitor
    alarms = monitor.alarms.standing

    def row(name: str, seen: Sighting) -> list[object]:
        ago = _duration(status["stream_s"] - seen.stream_s)
        return [name, f"{ago} ago", f"{seen.bursts:,}", number(seen.snr_db)]

    # Alarms come first, so that a short terminal never hides one.
    names = sorted(monitor.devices, key=lambda name: (name not in alarms, name is None, name or ""))
    listed = [
        [
            *row(name or "(no address)", monitor.devices[name]),
            verdict_cell(monitor.devices[name].verdict),
            Text(f"ALARM, {alarms[name].transmissions:,} transmissions", _STYLES["alarm"])
            if name in alarms
            else "",
        ]
        for name in names[:rows]
    ]
    room = None if rows is None else rows - len(listed)
    listed += [
        [*row(address, seen), Text("neighbour", "dim"), ""]
        for address, seen in sorted(islice(reversed(monitor.neighbours.items()), room))
    ]
    hidden = len(names) + len(monitor.neighbours) - len(listed)
    health = (
        f"{watch.source.name} at {quantity(watch.source.sample_rate, 'S/s')}: "
        f"{_duration(status['stream_s'])}, {status['bursts']:,} bursts, "
        f"{status['poor_share']:.0%} poor, {status['dropped_samples']:,} samples dropped"
    )
    headers = ["device", ">last heard", ">bursts", ">SNR dB", "verdict", "alarm"]
    return Group(
        make_table(headers, listed),
        Text(f"and {hidden} more" if hidden else "", "dim"),
        *(Text(_line(event), _STYLES[event.event]) for event in events),
        Text(plain(health), "bold"),
    )


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
