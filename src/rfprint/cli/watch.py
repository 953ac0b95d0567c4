"""The watch command."""

import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
from rfprint.cli.output import print_json_lines
from rfprint.cli.running import check_output, discard_output

if TYPE_CHECKING:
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
    gain: Gain = None,
    verify: Annotated[
        bool,
        typer.Option("--verify", help="Give verdicts as verify does; --claim and labels imply it."),
    ] = False,
    claim: Claim = None,
    pool: Pool = 1,
    ppm: Ppm = None,
    false_alarms_per_day: Annotated[
        float, typer.Option(metavar="RATE", help="The budget, for all devices together.")
    ] = 0.1,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep each alarm's bursts here, as SigMF.")
    ] = None,
    save_limit: Annotated[
        float, typer.Option(min=0, metavar="MB", help="Stop saving once DIR holds this much.")
    ] = 100.0,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Judge a live stream, and raise alarms.

    It ends with status 0 at the end of a pipe or file, and on Ctrl-C or SIGTERM.
    """
    from rfprint import live
    from rfprint.cli.dashboard import show_watch
    from rfprint.model import Model

    model = Model.load(model_path, method=method)
    if save:
        check_output(save, folder=True)
    watching = live.watch(
        model,
        source,
        gain_db=gain,
        verify=verify,
        claim=claim,
        pool=pool,
        ppm=ppm,
        false_alarms_per_day=false_alarms_per_day,
        save=save,
        save_limit_bytes=save_limit * 1e6,
        **inputs,
    )
    watching.monitor.presence.model_name = str(model_path)
    say_signal(model)
    try:
        with _stopped_by_signals(watching):
            if as_json:
                for batch in watching.batches():
                    print_json_lines(each.to_dict() for each in batch)
                    _require_open_output()
            else:
                show_watch(watching, each_turn=_require_open_output)
    except BrokenPipeError:
        discard_output()


@contextmanager
def _stopped_by_signals(watching: "Watch") -> Iterator[None]:
    """Let Ctrl-C and SIGTERM end the stream in good order. A second one is not waited for."""

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def stop(number: int, frame: object) -> None:
        watching.stop()
        restore()

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()


def _require_open_output() -> None:
    """Notice a reader that has gone, even while there is nothing to write."""
    if hasattr(select, "poll") and sys.__stdout__ and sys.stdout is sys.__stdout__:
        poller = select.poll()
        poller.register(sys.__stdout__.fileno(), 0)
        if any(state & (select.POLLERR | select.POLLHUP) for _, state in poller.poll(0)):
            raise BrokenPipeError
