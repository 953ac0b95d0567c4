"""The inspect command: a capture's fitness, or a model's devices."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfprint.cli.fingerprints import show_fingerprints
from rfprint.cli.options import NAMING, Inputs, Json, ListAll, OwnMethod, reads_samples
from rfprint.cli.output import (
    counted,
    number,
    print_facts,
    print_json,
    print_table,
    quantity,
    say,
    verdict_cell,
)
from rfprint.cli.running import check_output
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.files import PICTURE

if TYPE_CHECKING:
    from rfprint.bursts import Bursts
    from rfprint.inspection import Inspection

_VIEWS = ("spectrogram", "gabor", "wavelet")
_LISTED = 20
_LONGEST_DRAWN = 4096


@reads_samples(omit=NAMING)
def inspect(
    path: Annotated[
        Path, typer.Argument(metavar="CAPTURE|MODEL", help="A capture, table, burst file or model.")
    ],
    inputs: Inputs,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Plot the capture, as PNG, SVG or PDF.")
    ] = None,
    view: Annotated[
        str, typer.Option(metavar="NAME", help="What to draw: spectrogram, gabor or wavelet.")
    ] = "spectrogram",
    burst: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="The burst for --view gabor or wavelet.  [default: the strongest]",
        ),
    ] = None,
    list_all: ListAll = False,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Check the quality of a capture, or show a model's fingerprints."""
    from rfprint import inspection
    from rfprint.model import Model, is_model

    require_choice("view", view, _VIEWS)
    if view != "spectrogram" and not plot:
        raise RfprintError(f"--view {view} draws a picture; give --plot FILE.png too")
    if burst is not None and view == "spectrogram":
        raise RfprintError("--burst picks the burst to draw; give --view gabor or wavelet too")
    if is_model(path):
        if plot:
            raise RfprintError(f"{path}: is a model, and --plot draws captures; leave it out")
        model = Model.load(path, method=method)
        described = model.describe()
        if as_json:
            return print_json(described)
        _show_model(path, described)
        return show_fingerprints(model, described, list_all=list_all)
    if plot:
        check_output(plot, PICTURE, inputs=[path])
    found = inspection.inspect(path, **inputs)
    if plot:
        _draw(found, plot, view=view, burst=burst, inputs=inputs)
        say(f"Wrote {plot}.", stderr=True)
    return print_json(found.to_dict()) if as_json else _show_capture(found, list_all=list_all)


def _show_capture(found: "Inspection", *, list_all: bool) -> None:
    rate, bursts = found.sample_rate, found.bursts
    facts = {
        "format": found.format,
        "sample rate": quantity(rate, "S/s"),
        "centre": quantity(found.center_frequency, "Hz"),
        "samples": f"{found.samples:,} ({found.samples / rate:.4g} s)",
        "clipped": f"{found.clipped:.2%}",
        "signal": found.signal,
        "bursts": f"{len(bursts):,}",
    }
    # What only some families' bursts bear is shown only where there is any.
    borne = [name for name in ("mode", "ssid") if any(getattr(each, name) for each in bursts)]
    if "ssid" in borne:
        facts["SSIDs"] = ", ".join(dict.fromkeys(each.ssid for each in bursts if each.ssid))
    print_facts(facts, title=str(found.path))
    if listed := bursts if list_all else bursts[:_LISTED]:
        rows = [
            (
                *(index, each.start, each.length, number(each.snr_db)),
                *(number(each.carrier_hz and each.carrier_hz / 1e3), each.sender),
                *(getattr(each, name) for name in borne),
            )
            for index, each in enumerate(listed)
        ]
        title = f"The first {_LISTED} (--all lists each)" if len(listed) < len(bursts) else None
        headers = [">burst", ">start", ">length", ">SNR dB", ">carrier kHz", "sender", *borne]
        print_table(headers, rows, title=title)
    print_table(["", ""], [(verdict_cell(each.level), each.message) for each in found.findings])
    say("Fit to use." if found.fit else "Not fit to use as it is.")


def _show_model(path: Path, model: dict[str, Any]) -> None:
    facts = {
        "method": model["method"],
        "signal": model["signal"] + (" (simulated)" if model["simulated"] else ""),
        "sample rate": quantity(model["sample_rate"], "S/s"),
        "centre": quantity(model["center_frequency"], "Hz"),
        "false rejections": f"{100 * model['false_rejection_rate']:g}%",
        "false acceptances": f"{100 * model['false_acceptance_rate']:g}%",
    }
    print_facts(facts | model["training"], title=str(path))
    rows = [
        (
            *(device["name"], device["senders"] or None, device["bursts"], len(device["sessions"])),
            [
                f"{each['name']} ({each['bursts']}{', left out' * each['left_out']})"
                for each in device["sessions"]
            ],
        )
        for device in model["devices"]
    ]
    headers = ["device", "address", ">bursts", ">sessions", "session (bursts)"]
    print_table(headers, rows, title=counted(len(rows), "device"))
    if pairs := model["too_alike"]:
        title = f"{counted(len(pairs), 'pair')} too alike to tell apart from one burst"
        alike = [(*pair["devices"], f"{pair['confusion']:.0%}") for pair in pairs[:_LISTED]]
        print_table(["device", "and", ">confused"], alike, title=title)
    else:
        say("No two devices are too alike to tell apart.")


def _draw(found: "Inspection", path: Path, *, view: str, burst: int | None, inputs: Inputs) -> None:
    from rfprint.bursts import Window
    from rfprint.signals import family

    if view == "spectrogram":
        from rfprint.report.capture_plot import plot_capture

        plot_capture(found, path)
        return
    chosen = _chosen_burst(found, burst, inputs)
    signal = family(chosen.signal)
    rate = signal.working_rate(chosen)
    length = round(chosen.length[0] * rate / chosen.sample_rate[0])
    window = Window(0, min(length, _LONGEST_DRAWN))
    waveform = signal.condition(chosen, rate=rate, window=window)[0]
    title = f"{found.path.name}, burst at {chosen.position[0]}"
    if view == "gabor":
        from rfprint.report.gabor_plot import plot_gabor

        plot_gabor(waveform, path, rate=rate, bandwidth_hz=chosen.bandwidth_hz[0], title=title)
    else:
        from rfprint.report.wavelet_plot import plot_wavelet

        plot_wavelet(waveform, path, rate=rate, title=title)


def _chosen_burst(found: "Inspection", index: int | None, inputs: Inputs) -> "Bursts":
    from rfprint.dataset import scan

    if index is None and found.example is not None:
        return found.example
    remaining = index or 0
    if remaining < len(found.columns):
        settled: Inputs = inputs | {"front_end": found.columns.front_end}
        for part in scan(found.path, **settled):
            if remaining < len(part):
                return part[remaining]
            remaining -= len(part)
    raise RfprintError(
        f"{found.path}: has {counted(len(found.columns), 'burst')}, counted from 0, "
        f"so burst {index or 0} cannot be drawn; change --burst or --view"
    )
