"""Options that mean the same on every command, each declared once."""

import functools
import inspect
import json
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from rfprint.support.errors import RfprintError

Command: TypeAlias = Callable[..., None]
Inputs: TypeAlias = dict[str, Any]  # keywords for `dataset.load`

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
ListAll = Annotated[bool, typer.Option("--all", help="List every row, however many.")]
Seed = Annotated[int, typer.Option(min=0, help="Random seed.", metavar="N")]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="The model file, with the fingerprints.")
]
OwnMethod = Annotated[
    str | None,
    typer.Option("--method", metavar="MODULE:NAME", help="Needed only if you wrote the method."),
]
Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA",
        help="Labelled recordings: a folder laid out as DEVICE/SESSION/captures or "
        "DEVICE/captures, a burst file, or a table of bursts.",
    ),
]
Pool = Annotated[
    int,
    typer.Option(
        min=1,
        max=1_000_000,
        metavar="N",
        help="Average N successive bursts of one sender for each verdict.",
    ),
]
Claim = Annotated[
    str | None,
    typer.Option(
        metavar="DEVICE", help="Test every burst against this device, whatever its address."
    ),
]
Ppm = Annotated[
    float | None,
    typer.Option(
        metavar="N",
        help="The receiver's frequency error: carriers read N ppm higher than at enrolment.  "
        "[default: estimated, once three enrolled devices are heard]",
    ),
]
Gain = Annotated[
    float | None,
    typer.Option(metavar="DB", help="Tuner gain for rtl_tcp.  [default: the model's, else 28]"),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter of the method. Repeatable."),
]
Window = Annotated[
    str | None,
    typer.Option(
        metavar="START:LENGTH",
        help="The samples whose content is the same in every burst, such as a preamble.",
    ),
]
Equalize = Annotated[
    bool, typer.Option("--equalize", help="Wi-Fi and LoRa: remove the channel from each preamble.")
]
RandomChannels = Annotated[
    bool,
    typer.Option("--random-channels", help="Wi-Fi: augment the training with random multipath."),
]
Accelerator = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Where neural networks run: auto, cpu, cuda or cuda:N."),
]

# Each option's type, metavar and help.
_SAMPLES = {
    "rate": (str, "HZ", "Sample rate, such as 20M. Overrides what the file says."),
    "frequency": (str, "HZ", "Centre frequency, such as 433.92M."),
    "format": (str, "TYPE", "Sample type: cu8, cs8, cs16, cf32 or cf64."),
    "signal": (
        str,
        "NAME",
        "wifi, ble, modes, lora, bpsk, or any (sensors and all others).  "
        "[default: the model's, else recognised from the samples]",
    ),
    "channel": (int, "N", "The channel to read from a multi-channel file, counted from 0."),
    "variable": (str, "NAME", "The array or columns to read, if the file holds several."),
}
_DETECTION = {
    "detector": (str, "NAME", "Burst detector: band or sliding; Wi-Fi: correlation or magnitude."),
    "threshold_db": (float, "DB", "Detection threshold above the noise floor."),
    "window_s": (float, "SECONDS", "Use the sliding detector, with two windows of this length."),
    "gap_s": (float, "SECONDS", "A silence this long ends a burst."),
    "min_length_s": (float, "SECONDS", "Drop bursts that are shorter than this."),
    "segment_s": (float, "SECONDS", "Cut a continuous signal into pieces this long."),
}
_LABELS = {
    "annotations": (bool, None, "Use the SigMF annotations as bursts, and skip detection."),
    "labels": (Path, "FILE", "Take each burst's sender from this JSON log of rtl_433."),
    "rtl433": (bool, None, "Run rtl_433 on the same samples, to decode each burst's sender."),
    "label_by": (str, "SOURCE", "Where device names come from: folder, sender or annotation."),
    "device": (str, "NAME", "Label all bursts with this device name."),
}
NAMING = ("label_by", "device")  # for `omit`, on commands that take INPUT rather than DATA


def reads_samples(*, omit: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the input options. It receives them as one argument, ``inputs``."""
    offered = {
        name: spec for name, spec in (_SAMPLES | _DETECTION | _LABELS).items() if name not in omit
    }
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if kind is bool else None,
            annotation=Annotated[
                kind if kind is bool else kind | None,
                typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help),
            ],
        )
        for name, (kind, metavar, help) in offered.items()
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            inputs = {name: arguments.pop(name) for name in offered}
            command(**arguments, inputs=inputs)

        own = inspect.signature(command, eval_str=True).parameters
        kept = [parameter for name, parameter in own.items() if name != "inputs"]
        vars(wrapper)["__signature__"] = inspect.Signature([*kept, *added])
        wrapper.__annotations__ = {each.name: each.annotation for each in (*kept, *added)}
        return wrapper

    return decorate


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    """Read ``NAME=VALUE`` pairs. A value is JSON (140, true, [9, 30]), or else text."""
    parsed = {}
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        if not (name and equals):
            raise RfprintError(f"--set {setting!r} is not NAME=VALUE; write it as --set epochs=20")
        try:
            value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            value = text
        parsed[name.replace("-", "_")] = value
    return parsed


def parse_naming(text: str) -> tuple[str, str]:
    """Read ``EMITTER=NAME``."""
    emitter, _, name = text.partition("=")
    if not (emitter and name):
        raise RfprintError(f"--name {text!r} is not EMITTER=NAME; write it as emitter01=porch")
    return emitter, name


def parse_window(text: str) -> tuple[int, int]:
    """Read ``START:LENGTH``."""
    try:
        start, length = map(int, text.split(":"))
    except ValueError:
        raise RfprintError(f"--window {text!r} is not START:LENGTH; write it as 0:320") from None
    return start, length
