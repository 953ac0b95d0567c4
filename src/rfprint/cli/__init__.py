"""The command line: arguments in, tables out.

Commands import the library inside their functions, so that ``--help`` never waits for NumPy.
"""

import gc
import signal
import sys
from typing import Annotated

import typer

from rfprint import __version__
from rfprint.cli.captures import extract, simulate
from rfprint.cli.demo import demo
from rfprint.cli.evaluate import evaluate
from rfprint.cli.history import history
from rfprint.cli.inspect import inspect
from rfprint.cli.lists import ListsCommand
from rfprint.cli.models import enroll, export, forget, train
from rfprint.cli.running import guarded
from rfprint.cli.survey import survey
from rfprint.cli.verdicts import identify, verify
from rfprint.cli.watch import watch

app = typer.Typer(
    help="Tell radios apart by their hardware impairments, from raw IQ samples.",
    epilog="Start with 'rfprint demo'. The exit status is 0 on success, and 2 for bad input.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for _command in (
    *(demo, inspect, survey, simulate, extract, train, identify),
    *(verify, enroll, forget, export, evaluate, watch, history),
):
    app.command(cls=ListsCommand if _command is evaluate else None)(guarded(_command))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"rfprint {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports make many objects and no garbage; walking them is a quarter of a short command.
    gc.set_threshold(100_000)
    # An exit unwinds, and so removes partial files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="rfprint")
    finally:
        gc.freeze()
