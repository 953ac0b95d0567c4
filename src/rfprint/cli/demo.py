"""The demo command."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rfprint.cli.evaluate import show_evaluation
from rfprint.cli.options import Json, Seed
from rfprint.cli.output import print_json, print_table, say
from rfprint.cli.running import check_output
from rfprint.cli.survey import show_survey
from rfprint.cli.watch import run_watch
from rfprint.support.errors import require_extra


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ] = Path("rfprint-demo"),
    serve: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT",
            help="Instead, monitor a simulated house on a web page, until Ctrl-C.",
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Try rfprint on simulated radios, with no hardware."""
    from rfprint.demo import house, run_demo

    if serve is not None:
        require_extra("starlette", extra="live", purpose="--serve")
        with tempfile.TemporaryDirectory(prefix="rfprint-demo-") as folder:
            watching = house.watch_house(folder, serve=serve, seed=seed)
            say(
                f"A neighbour arrives after {house.NEIGHBOUR_S} s, a clone after {house.CLONE_S} s "
                f"and a replay after {house.REPLAY_S} s. Ctrl-C ends it.",
                stderr=True,
            )
            run_watch(watching, as_json=as_json)
        return
    check_output(output, folder=True)
    done = run_demo(output, seed=seed)
    if as_json:
        paths = {"model": done.model, "captures": done.captures, "report": done.report}
        found = {"named": done.named, "survey": done.survey.to_dict()}
        print_json({**paths, **found, **done.evaluation.to_dict()})
        return
    show_survey(done.survey, title="Simulated sensors in one capture, grouped with no labels")
    rows = [
        (device, sum(names.values()), names.get(device, 0)) for device, names in done.named.items()
    ]
    title = "Simulated radios, enrolled on one day and heard on later ones"
    print_table(["sender", ">bursts", ">named rightly"], rows, title=title)
    show_evaluation(done.evaluation, costs=False)
    say("")
    say(f"Survey: {done.survey_plot}")
    say(f"Report: {done.report}")
    say(f"Try: rfprint identify {done.model} {done.captures}")
    say("See the monitor's page: rfprint demo --serve 8080")
    say("For your own radios, docs/tutorial.md begins with 'rfprint watch --learn'.")
