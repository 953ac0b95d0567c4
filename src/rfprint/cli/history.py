"""The history command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from rfprint.cli.options import Json
from rfprint.cli.output import print_table, say, verdict_cell


def history(
    state_path: Annotated[
        Path, typer.Argument(metavar="STATE", help="The file from 'watch --state'.")
    ],
    last: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Show only the last N events.")
    ] = None,
    acknowledge: Annotated[
        str | None,
        typer.Option(
            metavar="ALARM",
            help="Acknowledge this alarm number. raised_floor accepts a higher noise floor.",
        ),
    ] = None,
    ignore: Annotated[
        str | None,
        typer.Option(metavar="SENDER", help="Stop reporting this emitter, stranger or address."),
    ] = None,
    heed: Annotated[str | None, typer.Option(metavar="SENDER", help="Undo --ignore.")] = None,
    as_json: Json = False,
) -> None:
    """Show a watch's events and devices, and answer its alarms."""
    from rfprint.cli.dashboard import event_line
    from rfprint.live.state import database as state
    from rfprint.live.state.overview import Overview
    from rfprint.support.events import Event
    from rfprint.support.units import format_duration

    wishes = {"acknowledge": acknowledge, "ignore": ignore, "heed": heed}
    if requests := [state.Request(act, name) for act, name in wishes.items() if name is not None]:
        for request in requests:
            with state.opened(state_path) as database:
                state.check_request(state.read_records(database), request)
            state.leave_request(state_path, request)
        say(
            "Noted. It takes effect now if the watch is running, or else when it next starts.",
            stderr=True,
        )
        return
    with state.opened(state_path) as database:
        for line in state.event_lines(database, last=-1 if last is None else last):
            print(line) if as_json else say(event_line(Event.from_dict(json.loads(line))))
        if as_json:
            return
        overview = Overview.read(database)
    say("")
    say(f"{overview.condition.state.upper()} {overview.condition.summary}")
    say("")
    rows = [
        (each["name"], verdict_cell(word), each.get("bursts", 0), ago, _outline(each))
        for each in (*overview.devices, *overview.emitters)
        for word in [each.get("status") or _standing(each)]
        for ago in [f"{format_duration(each['quiet_s'])} ago" if "quiet_s" in each else None]
    ]
    print_table(["sender", "status", ">bursts", ">last heard", ""], rows)
    if alarms := [
        (each["number"], "yes" if each["acknowledged"] else "no", each["headline"])
        for each in overview.alarms
    ]:
        print_table([">alarm", "acknowledged", ""], alarms, title="Active alarms")


def _standing(other: dict[str, Any]) -> str:
    if other["posing_as"] or other["ignored"]:
        return f"posing as {other['posing_as']}" if other["posing_as"] else "ignored"
    return "neighbour" if other["addresses"] or other.get("stranger") is False else "stranger"


def _outline(sender: dict[str, Any]) -> str:
    """What an emitter is known by."""
    from rfprint.support.units import format_duration, format_si

    hertz, period_s = sender.get("frequency_hz"), sender.get("period_s")
    parts = [
        *sender.get("aliases", ()),
        sender.get("kind"),
        hertz and format_si(hertz, "Hz"),
        period_s and f"every {format_duration(period_s)}",
    ]
    return ", ".join(filter(None, parts))
