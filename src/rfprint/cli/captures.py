"""The commands that write samples: extract and simulate."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rfprint.cli.options import Data, Inputs, Json, Seed, parse_settings, reads_samples
from rfprint.cli.output import counted, number, print_grouping, print_json, print_table, say
from rfprint.cli.running import check_output
from rfprint.signals import FIRST
from rfprint.support.errors import RfprintError


@reads_samples()
def extract(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="BURSTS.h5", help="The burst file to write.")
    ],
    inputs: Inputs,
    annotate: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Also write a SigMF copy of each capture here, with its bursts annotated. "
            "If this is a SigMF capture's own folder, they are added to its metadata.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Detect the bursts in recordings, and save them to a burst file.

    DATA may also be one capture. With an output that ends in .sigmf-meta, that capture is written
    as SigMF with its bursts as annotations, for inspectrum and IQEngine.
    """
    from rfprint import dataset
    from rfprint.io.burst_files import BURST_FILE

    if not output.name.lower().endswith(".sigmf-meta"):
        check_output(output, BURST_FILE, inputs=[*data, inputs["labels"]])
    if annotate:
        check_output(annotate, folder=True)
    bursts = dataset.extract(data, output, annotate=annotate, **inputs)
    groups = dataset.grouping(bursts)
    print_grouping(groups, stderr=as_json)
    if as_json:
        facts = {"signal": bursts.signal, "bursts": len(bursts), "grouping": groups}
        print_json({"output": output, **facts})
    else:
        say(f"Wrote {output}: {counted(len(bursts), f'{bursts.signal} burst')}.")


def simulate(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    signal: Annotated[
        str,
        typer.Option(metavar="NAME", help="wifi, ble, modes, lora, bpsk, ook, fsk or household."),
    ] = FIRST,
    devices: Annotated[
        int | None,
        typer.Option(metavar="N", help="Number of radios.  [default: 8, or 3 with --preset paper]"),
    ] = None,
    sessions: Annotated[int, typer.Option(metavar="N", help="Sessions, one a day.")] = 2,
    first_session: Annotated[
        int, typer.Option(metavar="N", help="Start at day N. The same seed gives the same radios.")
    ] = 0,
    bursts: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Bursts per device and session.  [default: 100 for wifi, else 30]"
        ),
    ] = None,
    snr: Annotated[float, typer.Option(metavar="DB", help="SNR in the signal's band.")] = 30.0,
    preset: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="How the radios drift: reference, harsh or restarting; paper for bpsk.",
        ),
    ] = "reference",
    clone: Annotated[
        str | None,
        typer.Option(
            metavar="DEVICE",
            help="Add an impostor with this device's address and carrier frequency.",
        ),
    ] = None,
    receiver: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Record with receiver number N, which has impairments of its own."
        ),
    ] = None,
    shared: Annotated[
        bool,
        typer.Option("--shared", help="Write one capture per session, shared by all the radios."),
    ] = False,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="CAPTURE",
            help="Apply the impairments to the bursts of this recording.",
        ),
    ] = None,
    rate: Annotated[
        str | None, typer.Option(metavar="HZ", help="Sample rate to write, or that of --from.")
    ] = None,
    frequency: Annotated[
        str | None, typer.Option(metavar="HZ", help="Centre frequency to write, or that of --from.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Sample type of --from.")
    ] = None,
    seed: Seed = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any other setting, such as gap_s=0.01."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Simulate radios of one model, and write SigMF captures."""
    from rfprint import simulation

    check_output(directory, folder=True)
    options: dict[str, Any] = {
        "directory": directory,
        "signal": signal,
        "devices": devices,
        "sessions": range(first_session, first_session + sessions),
        "bursts": bursts,
        "snr_db": snr,
        "preset": preset,
        "clone": int(clone) if clone and clone.isdecimal() else clone,
        "receiver": receiver,
        "shared": shared,
        "source": source,
        "rate": rate,
        "frequency": frequency,
        "format": format,
        "seed": seed,
    }
    further = parse_settings(settings)
    if taken := sorted(options.keys() & further):
        raise RfprintError(f"--set {taken[0]} has an option of its own; see 'rfprint simulate -h'")
    fleet = simulation.simulate(**options, **further)
    if as_json:
        radios = [
            {"name": radio.name, "address": radio.address, "hardware": radio.hardware.to_dict()}
            for radio in fleet
        ]
        print_json({"directory": directory, "signal": signal, "simulated": True, "devices": radios})
        return
    rows = [
        (radio.name, radio.address or None, number(radio.hardware.carrier_ppm, "+.2f"))
        for radio in fleet
    ]
    print_table(["device", "address", ">carrier ppm"], rows)
    what = f"{counted(len(fleet), f'simulated {signal} radio')} in {counted(sessions, 'session')}"
    say(f"Wrote {directory}: {what}.")
