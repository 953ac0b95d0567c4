"""The evaluate command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfprint.cli.options import (
    Accelerator,
    Equalize,
    Inputs,
    Json,
    RandomChannels,
    Settings,
    Window,
    parse_settings,
    parse_window,
    reads_samples,
)
from rfprint.cli.output import print_grouping, print_json, print_table, say
from rfprint.cli.running import check_output
from rfprint.methods import METHODS
from rfprint.support.errors import RfprintError

if TYPE_CHECKING:
    from rfprint.evaluation import Evaluation
    from rfprint.report.tables import Table

_MOST_DEVICES_LISTED = 40
_SETTINGS = ("split", "test SNR", "training SNR", "chance")
_SHORTER = {"95% interval": "95%", "worst device": "worst", "idle noise alone": "idle"}


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def _list_recipes(wanted: bool) -> None:
    if wanted:
        from rfprint.evaluation.recipe import SIZES, duration_text, load_recipe, recipe_names

        rows = []
        for name in recipe_names():
            quick, full = (load_recipe(name, size=size) for size in SIZES)
            times = [duration_text(each.expected_cpu_minutes or 0) for each in (quick, full)]
            rows.append([name, full.title.removesuffix(" (full size)"), *times])
        print_table(["recipe", "study", ">quick", ">full"], rows, title="Time on one core")
        raise typer.Exit


@reads_samples(omit=["device"])
def evaluate(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...|RECIPE", help="Labelled data, or a recipe's file or name."),
    ],
    output: Annotated[Path, _option("DIR", "Folder for the report.", "--output", "-o")],
    inputs: Inputs,
    method: Annotated[
        list[str] | None,
        _option("NAME...", f"{', '.join(METHODS.own)}, or MODULE:NAME.  [default: physical]"),
    ] = None,
    snr: Annotated[
        list[str] | None,
        _option("DB...", "Add noise to the test bursts, down to these SNRs.  [default: original]"),
    ] = None,
    train_snr: Annotated[
        list[str] | None,
        _option(
            "SNR",
            "SNR of the training bursts: original, matched (to each test) or a level in dB.  "
            "[default: original]",
        ),
    ] = None,
    test: Annotated[
        list[Path] | None, _option("DATA", "Test on this data, after training on all of DATA.")
    ] = None,
    split: Annotated[
        list[str] | None,
        _option(
            "NAME",
            "What to hold out: session, receiver, time or random.  [default: session, else time]",
        ),
    ] = None,
    folds: Annotated[int | None, _option("N", "At most this many folds.  [default: 5]")] = None,
    train_sessions: Annotated[
        int | None, _option("N", "Train on the first N sessions, and test on the rest.")
    ] = None,
    noise_draws: Annotated[
        int | None, _option("N", "Noise realisations at each SNR.  [default: 1]")
    ] = None,
    noise: Annotated[
        str | None, _option("NAME", "Added noise: in-band or white.  [default: in-band]")
    ] = None,
    timing: Annotated[
        str | None,
        _option("NAME", "Synchronisation after adding noise: redo or keep.  [default: redo]"),
    ] = None,
    repeats: Annotated[int | None, _option("N", "Repeat with N seeds.  [default: 1]")] = None,
    shots: Annotated[
        list[int] | None, _option("N...", "Few-shot test: enrol unseen devices from N bursts each.")
    ] = None,
    strangers: Annotated[
        bool | None,
        typer.Option(
            help="Open-set test: leave each device out of training in turn.  "
            "[default: for physical only]"
        ),
    ] = None,
    false_rejection_rate: Annotated[
        float | None, _option("SHARE", "Operating point of the open-set test.  [default: 0.01]")
    ] = None,
    shuffle_labels: Annotated[
        bool, typer.Option("--shuffle-labels", help="Sanity check: accuracy should fall to chance.")
    ] = False,
    window: Window = None,
    equalize: Equalize = False,
    random_channels: RandomChannels = False,
    accelerator: Accelerator = None,
    settings: Settings = None,
    data: Annotated[
        list[Path] | None,
        _option("DATA", "Run the recipe on this data, not on its simulation.", "--data"),
    ] = None,
    size: Annotated[
        str, _option("NAME", "The recipe's size: quick or full.  [default: quick]", "--size")
    ] = "quick",
    workers: Annotated[
        int | None, _option("N", "Local processes.  [default: one per core]")
    ] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask scheduler.")] = None,
    cache: Annotated[
        Path | None,
        _option("DIR", "Keep finished trainings here.  [default: cells/ in the report folder]"),
    ] = None,
    seed: Annotated[int | None, _option("N", "Random seed.  [default: 0]")] = None,
    as_json: Json = False,
    list_recipes: Annotated[
        bool,
        typer.Option("--recipes", callback=_list_recipes, is_eager=True, help="List the recipes."),
    ] = False,
) -> None:
    """Compare methods on held-out sessions, and write a report."""
    from rfprint import evaluation
    from rfprint.report.evaluation import require_report_folder, write_report

    cache = cache or output / "cells"
    for folder in (output, cache):
        check_output(folder, folder=True)
        for given in (*sources, *(data or ()), *(test or ())):
            if given.is_dir() and folder.resolve().is_relative_to(given.resolve()):
                raise RfprintError(f"{folder}: would be read as part of {given}; write elsewhere")
    require_report_folder(output)
    parameters = {
        "window": window and parse_window(window),
        "equalize": equalize,
        "random_channels": random_channels,
        "accelerator": accelerator,
    }
    found = evaluation.evaluate(
        sources[0] if len(sources) == 1 else sources,
        data=data or None,
        test=test or None,
        size=size,
        workers=workers,
        scheduler=scheduler,
        cache=cache,
        methods=method or None,
        parameters={name: each for name, each in parameters.items() if each}
        | parse_settings(settings),
        snr_db=snr or None,
        train_snr=train_snr or None,
        splits=split or None,
        folds=folds,
        train_sessions=train_sessions,
        noise_draws=noise_draws,
        noise=noise,
        timing=timing,
        repeats=repeats,
        shots=shots or None,
        strangers=strangers,
        false_rejection_rate=false_rejection_rate,
        shuffle_labels=shuffle_labels or None,
        seed=seed,
        **{name: None if each is False else each for name, each in inputs.items()},
    )
    page = write_report(found, output)
    if len(found.devices) <= _MOST_DEVICES_LISTED:
        print_grouping(found.data["grouping"], stderr=as_json)
    if as_json:
        print_json(found.to_dict())
        _show_findings(found, stderr=True)
    else:
        show_evaluation(found)
    say(f"Report: {page}", stderr=True)


def show_evaluation(evaluation: "Evaluation", *, costs: bool = True) -> None:
    """Print an evaluation's tables, and what to know before quoting them."""
    from rfprint.report import tables

    mark = ", simulated" if evaluation.simulated else ""
    accuracy = tables.accuracy_table(evaluation)
    splits = [result.split for result in evaluation.rows]
    for split in dict.fromkeys(splits):
        rows = [row for row, own in zip(accuracy.rows, splits, strict=True) if own == split]
        _show(accuracy._replace(rows=rows), f"Accuracy (%){mark}")
    say("The last columns are controls: the accuracy from carrier, level, noise or bits alone.")
    say("")
    _show(tables.comparison_table(evaluation), f"Paired differences (points){mark}")
    _show(tables.stranger_table(evaluation), f"Strangers (%){mark}")
    _show(tables.verdict_table(evaluation), f"Verdicts (%){mark}")
    if costs:
        _show(tables.cost_table(evaluation, summaries=False), "Time and memory, on one thread")
    _show_findings(evaluation, stderr=False)


def _show(table: "Table", title: str) -> None:
    """Settings that all rows share go in the title, so that the table fits a terminal."""
    if not table.rows:
        return
    shown = {}
    for number, heading in enumerate(table.headings):
        cells = [row[number] for row in table.rows]
        if heading in _SETTINGS and len(set(cells)) == 1:
            title += f"; {cells[0]}" if heading == "split" else f"; {heading} {cells[0]}"
        else:
            short = _SHORTER.get(heading, heading.removesuffix(" alone"))
            shown[short if number < table.words else f">{short}"] = cells
    print_table(list(shown), zip(*shown.values(), strict=True), title=title)


def _show_findings(evaluation: "Evaluation", *, stderr: bool) -> None:
    for finding in evaluation.findings:
        say(f"* {finding}", stderr=stderr)
