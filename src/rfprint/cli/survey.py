"""The survey command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfprint.cli.options import NAMING, Gain, Inputs, Json, parse_naming, reads_samples
from rfprint.cli.output import counted, number, print_json, print_table, say
from rfprint.cli.running import check_output
from rfprint.support.errors import RfprintError
from rfprint.support.files import PICTURE

if TYPE_CHECKING:
    from rfprint.surveying import Survey

_LISTED_SENDERS = 3


@reads_samples(omit=NAMING)
def survey(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...",
            help="Captures, folders or burst files; or one live source, as for watch.",
        ),
    ],
    inputs: Inputs,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="BURSTS.h5",
            help="Save the bursts, labelled by emitter, for 'train'.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Plot the bursts in time and frequency.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="How long to listen to a live source.")
    ] = None,
    gain: Gain = None,
    name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="EMITTER=NAME",
            help="Rename an emitter in the output. Two with the same name are merged. Repeatable.",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="EMITTER",
            help="Leave out an emitter, or all 'unsure' or 'unnamed' ones. Repeatable.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the emitters on the air, with no labels and no model."""
    from rfprint import surveying
    from rfprint.dataset.loading import require_burst_suffix
    from rfprint.io.burst_files import BURST_FILE
    from rfprint.io.sources import is_stream

    names = dict(map(parse_naming, name or ()))
    if (names or drop) and not output:
        raise RfprintError("--name and --drop change what is written; give -o BURSTS.h5 too")
    if is_stream(sources[0]) and (names or set(drop or ()) - {"unsure"}):
        raise RfprintError(
            "a live source's emitters have no names yet; write them with -o, and survey that file"
        )
    # All is checked first, since a live source cannot be heard again.
    read = [*map(Path, sources), inputs["labels"]]
    if output:
        check_output(output, BURST_FILE, inputs=read)
        require_burst_suffix(output)
    if plot:
        from rfprint.report.figures import require_plot_suffix

        check_output(plot, PICTURE, inputs=read)
        require_plot_suffix(plot)
    found = surveying.survey(sources, seconds=seconds, gain_db=gain, **inputs)
    print_json(found.to_dict()) if as_json else show_survey(found)
    if output:
        written = found.write(output, names=names, drop=drop or ())
        devices = counted(len(set(written.device)), "device")
        say(f"Wrote {output}: {counted(len(written), 'burst')} of {devices}.", stderr=as_json)
        if unsure := {each.name for each in found.emitters if not each.sure} & set(written.device):
            advice = "which may be interference; --drop unsure leaves them out"
            say(
                f"That includes {counted(len(unsure), 'unsure emitter')}, {advice}.", stderr=as_json
            )
    if plot:
        from rfprint.report.survey_plot import plot_survey

        plot_survey(found, plot)


def show_survey(found: "Survey", *, title: str | None = None) -> None:
    if not found.emitters:
        say("No emitter was heard.")
        return
    tuned = all(each.frequency_hz > 0 for each in found.emitters)
    carrier = ">carrier MHz" if tuned else ">carrier kHz"
    headers = ["emitter", "kind", carrier, ">band kHz", ">SNR dB", ">bursts", ">period s"]
    rows = [
        (
            *(each.name, each.kind),
            f"{each.frequency_hz / 1e6:.4f}" if tuned else number(each.carrier_hz / 1e3, "+.1f"),
            *(number(each.bandwidth_hz / 1e3), number(each.snr_db, ".0f"), len(each.rows)),
            number(each.period_s, ".3g"),
            [*_some(each.senders), *(f'"{ssid}"' for ssid in _some(each.ssids))] or None,
            f"unsure: {each.doubt}" if each.doubt else "sure",
        )
        for each in found.emitters
    ]
    print_table([*headers, "addresses", "grouping"], rows, title=title)
    for finding in found.findings:
        say(finding["message"])


def _some(names: tuple[str, ...]) -> list[str]:
    return [*names[:_LISTED_SENDERS], *["..."] * (len(names) > _LISTED_SENDERS)]
