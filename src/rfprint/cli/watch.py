"""The watch command."""

import select
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfprint.cli.config import Config
from rfprint.cli.models import say_signal
from rfprint.cli.options import (
    NAMING,
    Claim,
    Gain,
    Inputs,
    Json,
    ModelPath,
    OwnMethod,
    Pool,
    Ppm,
    reads_samples,
)
from rfprint.cli.output import console, print_json_lines, say
from rfprint.cli.running import check_output, discard_output
from rfprint.support.errors import RfprintError
from rfprint.support.interrupts import stopped_by_signals
from rfprint.support.json_values import json_value

if TYPE_CHECKING:
    from rfprint.live.monitor import Report
    from rfprint.live.watching import Watch


@reads_samples(omit=(*NAMING, "annotations"))
def watch(
    model_path: ModelPath,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="- for a pipe, a file, rtl_tcp://HOST:PORT or zmq://HOST:PORT."
        ),
    ],
    inputs: Inputs,
    config: Config = None,
    learn: Annotated[
        bool,
        typer.Option(
            "--learn",
            help="List new emitters for you to name, with no alarm. MODEL need not exist yet.",
        ),
    ] = False,
    gain: Gain = None,
    realtime: Annotated[
        bool,
        typer.Option(
            "--realtime",
            help="The pipe comes from a live radio: skip frames rather than fall behind.",
        ),
    ] = False,
    verify: Annotated[
        bool,
        typer.Option(
            "--verify",
            help="Give match and mismatch verdicts, as verify does. --claim, --labels and --rtl433 "
            "imply it.",
        ),
    ] = False,
    claim: Claim = None,
    pool: Pool = 1,
    ppm: Ppm = None,
    false_alarms_per_day: Annotated[
        float,
        typer.Option(metavar="RATE", help="The false alarms to allow, over all devices together."),
    ] = 0.1,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each alarm's samples here, as SigMF.")
    ] = None,
    save_limit: Annotated[
        float, typer.Option(min=0, metavar="MB", help="Stop saving once DIR holds this much.")
    ] = 100.0,
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Keep events, alarms and emitters in this file across restarts."
        ),
    ] = None,
    keep_days: Annotated[
        float, typer.Option(metavar="DAYS", help="How long the state keeps its history.")
    ] = 90.0,
    serve: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT", help="Serve a web page, by default to this computer only."
        ),
    ] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Publish to mqtt://[USER@]HOST[/TOPIC].")
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Post each event here, as JSON.")
    ] = None,
    notify: Annotated[
        bool,
        typer.Option(
            "--notify", help="Send alarms and faults to the Apprise URLs in RFPRINT_NOTIFY."
        ),
    ] = False,
    pass_on: Annotated[
        bool,
        typer.Option("--pass-on", help="Print only rtl_433's messages, each with its verdict."),
    ] = False,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Monitor a live source, and raise alarms for impostors.

    It ends with status 0 at the end of a pipe or file, and on Ctrl-C or SIGTERM.
    """
    from rfprint import live
    from rfprint.live.state.database import STATE
    from rfprint.model.storage import MODEL

    if state and state.resolve() == model_path.resolve():
        raise RfprintError(f"{state}: is the model; give --state a file of its own")
    if state:
        check_output(state, STATE, inputs=[model_path, inputs["labels"]])
    if learn:
        check_output(model_path, MODEL, inputs=[state])
    if save:
        check_output(save, folder=True)
    passed: list[object] = []
    watching = live.watch(
        model_path,
        source,
        method=method,
        learn=learn,
        gain_db=gain,
        realtime=realtime,
        verify=verify,
        claim=claim,
        pool=pool,
        ppm=ppm,
        false_alarms_per_day=false_alarms_per_day,
        save=save,
        save_limit_bytes=save_limit * 1e6,
        state=state,
        keep_days=keep_days,
        serve=serve,
        mqtt=mqtt,
        webhook=webhook,
        notify=notify,
        pass_on=passed.append if pass_on else None,
        **inputs,
    )
    if watching.monitor.model.devices:
        say_signal(watching.monitor.model)
    run_watch(watching, as_json=as_json, passed=passed if pass_on else None)


def run_watch(watching: "Watch", *, as_json: bool, passed: list[object] | None = None) -> None:
    """Show a watch until it ends. ``passed`` gathers rtl_433's messages, to print in its place."""
    from rfprint import live
    from rfprint.cli.dashboard import event_line, show_table, show_watch

    pass_on = passed is not None
    if watching.outlets and watching.outlets.url:
        say(f"The page is at {watching.outlets.url}", stderr=True)

    def show(batch: "list[Report]") -> None:
        if passed is not None:
            print_json_lines(json_value([passed.pop(0) for _ in range(len(passed))]))
        if as_json and not pass_on:
            print_json_lines(each.to_dict() for each in batch)
        else:
            for event in (each for each in batch if isinstance(each, live.Event)):
                say(event_line(event), stderr=pass_on)

    screen, for_people = console(), not (as_json or pass_on)
    try:
        with stopped_by_signals(watching.stop), closing(watching.batches()) as batches:
            if for_people and screen.is_terminal and not screen.is_dumb_terminal:
                show_watch(watching, batches)
                return
            for batch in batches:
                with _outlasting_a_full_disk(watching):
                    show(batch)
                _require_open_output()
        if for_people:
            show_table(watching)
    except BrokenPipeError:
        discard_output()
        if watching.outlets:
            say("rfprint: the output was closed, so the watch has ended.", stderr=True)


@contextmanager
def _outlasting_a_full_disk(watching: "Watch") -> Iterator[None]:
    """The output may be a file, and the other outlets still work without it."""
    from rfprint.support.events import health

    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"The output cannot be written ({error.strerror}), and is losing lines."
        watching.health.stumble(health("not_saved", message))


def _require_open_output() -> None:
    """Notice a reader that has gone, even while there is nothing to write."""
    if hasattr(select, "poll") and sys.__stdout__ and sys.stdout is sys.__stdout__:
        poller = select.poll()
        poller.register(sys.__stdout__.fileno(), 0)
        if any(state & (select.POLLERR | select.POLLHUP) for _, state in poller.poll(0)):
            raise BrokenPipeError
