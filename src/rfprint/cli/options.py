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
Seed = Annotated[int, typer.Option(min=0, help="Seed of every random choice.", metavar="N")]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from 'rfprint train'.")]
OwnMethod = Annotated[
    str | None,
    typer.Option("--method", metavar="MODULE:NAME", help="The model's method, if it is your own."),
]
Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA",
        help="A folder of DEVICE/captures or DEVICE/SESSION/captures, a burst file or a table.",
    ),
]
Pool = Annotated[
    int,
    typer.Option(
        min=1, max=1_000_000, metavar="N", help="Judge N successive bursts of one sender together."
    ),
]
Claim = Annotated[
    str | None,
    typer.Option(metavar="DEVICE", help="Whom bursts claim to be from, whatever they bear."),
]
Ppm = Annotated[
    float | None,
    typer.Option(
        metavar="N",
        help="By how many ppm this receiver's carriers read higher than at enrolment.  "
        "[default: estimated, where three devices are heard]",
    ),
]
Gain = Annotated[
    float | None, typer.Option(metavar="DB", help="For rtl_tcp.  [default: a model's own, else 28]")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Any parameter of the method; repeatable."),
]
Window = Annotated[
    str | None,
    typer.Option(metavar="START:LENGTH", help="The samples of each burst that are fixed."),
]
Equalize = Annotated[
    bool, typer.Option("--equalize", help="Wi-Fi: divide out each preamble's channel.")
]
RandomChannels = Annotated[
    bool, typer.Option("--random-channels", help="Wi-Fi: train through random channels.")
]
Accelerator = Annotated[
    str | None, typer.Option(metavar="NAME", help="For networks: auto, cpu, cuda or cuda:N.")
]

# Each option's type, metavar and help.
_SAMPLES = {
    "rate": (str, "HZ", "Sample rate, such as 20M. Overrides what the file says."),
    "frequency": (str, "HZ", "Centre frequency, such as 433.92M."),
    "format": (str, "TYPE", "Sample type: cu8, cs8, cs16, cf32 or cf64."),
    "signal": (
        str,
        "NAME",
        "wifi, ble, modes, bpsk or any.  [default: the model's, else what is found]",
    ),
    "channel": (int, "N", "Which of a file's channels, from 0."),
    "variable": (str, "NAME", "Which of a file's arrays."),
}
_DETECTION = {
    "detector": (str, "NAME", "band or sliding; for Wi-Fi, correlation or magnitude."),
    "threshold_db": (float, "DB", "Rise over the noise floor that starts a burst."),
    "window_s": (float, "SECONDS", "Each half of the sliding window; asks for that detector."),
    "gap_s": (float, "SECONDS", "Silence that ends a burst."),
    "min_length_s": (float, "SECONDS", "Shorter bursts are dropped."),
    "segment_s": (float, "SECONDS", "Cut a continuous signal into pieces this long."),
}
_LABELS = {
    "annotations": (bool, None, "Take SigMF annotations as the bursts, in place of detection."),
    "labels": (Path, "FILE", "rtl_433's JSON output, which names senders by time."),
    "rtl433": (bool, None, "Run rtl_433 on the same samples, to name senders."),
    "label_by": (str, "SOURCE", "Name devices by folder, sender or annotation."),
    "device": (str, "NAME", "Give all bursts this one device's name."),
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
