"""A watch as people see it: a table of senders, and a line for each event."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from rfprint.cli.output import (
    console,
    counted,
    make_table,
    number,
    plain,
    quantity,
    verdict_cell,
)
from rfprint.live.alarms.presence import Sighting
from rfprint.live.monitor import Report
from rfprint.live.watching import Watch
from rfprint.support.events import Event
from rfprint.support.units import format_duration

_REFRESH_S = 0.25
_EVENTS_SHOWN = 5
_FRAME_LINES = 14  # headings, health and blank lines
_STATES = {"alarm": "bold red", "fault": "bold red", "well": "bold green", "stopped": "bold"}
_STYLES = {"alarm": "bold red", "cleared": "green", "acknowledged": "green"}


def show_table(watch: Watch) -> None:
    console().print(_view(watch, (), rows=None))


def show_watch(watch: Watch, batches: Iterable[list[Report]]) -> None:
    """Run a watch to its end in a terminal, showing what it finds."""
    screen = console()
    events: deque[Event] = deque(maxlen=_EVENTS_SHOWN)
    drawn_s = 0.0
    with Live(console=screen, auto_refresh=False) as live:
        for batch in batches:
            for event in (report for report in batch if isinstance(report, Event)):
                if event.event != "health":  # these also scroll off above, so none is lost
                    screen.print(_styled(event))
                elif event.kind != "status":
                    events.append(event)
            if time.monotonic() - drawn_s > _REFRESH_S:
                drawn_s = time.monotonic()
                rows = screen.height - _FRAME_LINES - len(events)
                live.update(_view(watch, events, rows=max(rows, 4)), refresh=True)
        live.update(_view(watch, events, rows=None))


def _styled(event: Event) -> Text:
    return Text(event_line(event), _STYLES.get(event.event, "yellow"))


def event_line(event: Event) -> str:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time_s))
    saved = f" Saved {event.details['saved']}" if "saved" in event.details else ""
    return plain(f"{moment} {event.event.upper()} {event.message}{saved}")


def _view(watch: Watch, events: Sequence[Event], *, rows: int | None) -> RenderableType:
    status, monitor = watch.status(), watch.monitor
    alarms = {alarm.subject: alarm for alarm in monitor.alarms.standing.values()}
    census, now_s = monitor.census, monitor.began_s + status["stream_s"]

    def row(name: str, seen: Sighting, verdict: Text) -> list[object]:
        note = Text(", ".join(seen.notices).replace("_", " "), "yellow")
        if alarm := alarms.get(name) or alarms.get(seen.ssid):
            note = Text(f"ALARM, {counted(alarm.transmissions, 'transmission')}", _STYLES["alarm"])
        quiet_s = now_s - seen.at_s if watch.source.capture else time.time() - seen.time_s
        ago = f"{format_duration(max(quiet_s, 0))} ago" if seen.bursts else "never"
        return [name, ago, f"{seen.bursts:,}", number(seen.snr_db), verdict, note]

    own = {name or "(not enrolled)": seen for name, seen in census.devices.items()}
    if not census.learning:  # else the notices name them, as the page does
        own |= {name: seen for name, seen in census.strangers.items() if name not in census.ignored}
    # Alarms come first, so that a short terminal never hides one.
    names = sorted(own, key=lambda name: (name not in alarms, name not in census.devices, name))
    listed = [row(name, own[name], verdict_cell(own[name].verdict)) for name in names[:rows]]
    room = None if rows is None else rows - len(listed)
    neighbours = [each for each in census.neighbours if each not in census.ignored]
    listed += [
        row(address, census.neighbours[address], Text("neighbour", "dim"))
        for address in sorted(islice(reversed(neighbours), room))
    ]
    hidden = len(names) + len(neighbours) - len(listed)
    health = (
        f"{watch.source.name} at {quantity(watch.source.sample_rate, 'S/s')}: "
        f"{format_duration(status['stream_s'])}, {status['bursts']:,} bursts, "
        f"{status['poor_share']:.0%} poor, {status['dropped_samples']:,} samples dropped"
    )
    if status["skipped_bursts"]:
        health += f", {status['skipped_bursts']:,} more bursts only counted"
    if status["receiver_ppm"] is not None:
        health += f", receiver {status['receiver_ppm']:+.1f} ppm"
    summary = f"{status['state'].upper()} {status['summary']}"
    headers = ["device", ">last heard", ">bursts", ">SNR dB", "verdict", "alarm"]
    return Group(
        make_table(headers, listed),
        Text(f"and {hidden} more" if hidden else "", "dim"),
        *map(_styled, events),
        Text(plain(health), "bold"),
        Text(plain(summary), _STATES.get(status["state"], "bold yellow")),
        *(
            Text(plain(each), "bold yellow")
            for each in status["faults"].values()
            if each not in summary
        ),
    )
