"""The commands that make and change a model: train, enroll and forget."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfprint.cli.fingerprints import show_fingerprints
from rfprint.cli.options import (
    Accelerator,
    Data,
    Equalize,
    Inputs,
    Json,
    ModelPath,
    OwnMethod,
    RandomChannels,
    Seed,
    Settings,
    Window,
    parse_naming,
    parse_settings,
    parse_window,
    reads_samples,
)
from rfprint.cli.output import counted, print_facts, print_grouping, print_json, say
from rfprint.cli.running import check_output
from rfprint.methods import METHODS
from rfprint.support.errors import RfprintError
from rfprint.support.files import locked

if TYPE_CHECKING:
    from rfprint.model import Model

_SHOWN_PAIRS = 5

SavedAs = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="MODEL", help="Write a new file, and leave MODEL as it is."
    ),
]


@reads_samples()
def train(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model to write.")
    ],
    inputs: Inputs,
    method: Annotated[
        str, typer.Option(metavar="NAME", help=", ".join([*METHODS.own, "or MODULE:NAME"]))
    ] = "physical",
    window: Window = None,
    equalize: Equalize = False,
    random_channels: RandomChannels = False,
    accelerator: Accelerator = None,
    false_rejection_rate: Annotated[
        float,
        typer.Option(
            metavar="SHARE", help="The share of a genuine device's bursts that may be rejected."
        ),
    ] = 0.01,
    false_acceptance_rate: Annotated[
        float,
        typer.Option(
            metavar="SHARE", help="The share of other radios' bursts that may be known or match."
        ),
    ] = 0.05,
    gain: Annotated[
        float | None,
        typer.Option(
            metavar="DB", help="The tuner gain at which DATA was recorded, for 'watch' to use."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Do not check that each sensor label is one radio.")
    ] = False,
    seed: Seed = 0,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Fingerprint the devices in DATA, and write a model."""
    from rfprint import dataset, model
    from rfprint.bursts import FrontEnd
    from rfprint.methods import make_method
    from rfprint.model.storage import MODEL

    check_output(output, MODEL, inputs=[*data, inputs["labels"]])
    estimator = make_method(method, seed=seed, equalize=equalize, random_channels=random_channels)
    fields = estimator.get_params()
    if "checkpoint" in fields:
        estimator.set_params(checkpoint=str(output.with_name(f".{output.name}.checkpoint")))
    if window is not None:
        estimator.set_params(window=parse_window(window))
    if accelerator is not None and ("accelerator" in fields or accelerator not in ("auto", "cpu")):
        estimator.set_params(accelerator=accelerator)
    estimator.set_params(**parse_settings(settings))

    bursts = dataset.load(data, **inputs)
    bursts = bursts.replace(front_end=bursts.front_end.overridden_by(FrontEnd(gain_db=gain)))
    groups = dataset.grouping(bursts)
    print_grouping(groups, stderr=as_json)
    trained = model.train(
        bursts,
        estimator,
        false_rejection_rate=false_rejection_rate,
        false_acceptance_rate=false_acceptance_rate,
        force=force,
    )
    if not as_json:
        print_facts(trained.method.summary(), title="Training")
    _save(trained, output, {"bursts": len(bursts), "grouping": groups}, as_json=as_json)


@reads_samples()
def enroll(
    model_path: ModelPath,
    inputs: Inputs,
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="[DATA]", help="As for 'rfprint train'.")
    ] = None,
    from_state: Annotated[
        Path | None,
        typer.Option(
            metavar="STATE",
            help="Add a session for each day on which this watch has proven a device.",
        ),
    ] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="EMITTER=DEVICE",
            help="With --from-state: enrol this emitter as a device instead. Repeatable.",
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="With --name: the emitter takes that device's place."),
    ] = False,
    address: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Add this address or id to the device named by --device."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Enrol the data even if it seems to come from another radio."),
    ] = False,
    output: SavedAs = None,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Add devices, or more sessions of known ones, to a model."""
    from rfprint import dataset

    if replace and not name:
        raise RfprintError("--replace is for a watch's emitters; give --from-state and --name")
    if name:
        if data or address or not from_state:
            raise RfprintError("--name is for a watch's emitters; give it with --from-state alone")
        names = dict(map(parse_naming, name))
        return _enroll_emitters(
            model_path,
            method,
            output,
            from_state,
            names,
            force=force,
            replace=replace,
            as_json=as_json,
        )
    if not (data or address or from_state):
        raise RfprintError("there is nothing to enrol; give DATA, --from-state or --address")
    if address and not inputs["device"]:
        raise RfprintError(f"whose address is {address!r}? Give --device")
    facts: dict[str, Any] = {}
    with _changing(
        model_path, method, output, *(data or ()), from_state, inputs["labels"]
    ) as model:
        if data:
            bursts = dataset.load(data, **model.input_options(inputs))
            say_signal(model)
            facts = {"bursts": len(bursts), "grouping": dataset.grouping(bursts)}
            print_grouping(facts["grouping"], stderr=as_json)
            model.enroll(bursts, force=force)
        if from_state:
            from rfprint.live.state.enrolling import enroll_from_state

            bursts = enroll_from_state(model, from_state, force=force)
            if len(bursts):
                groups = dataset.grouping(bursts)
                print_grouping(groups, stderr=as_json)
                facts = {
                    "bursts": facts.get("bursts", 0) + len(bursts),
                    "grouping": facts.get("grouping", {}) | groups,
                }
            else:
                say(f"{from_state}: proves no device on a day that the model lacks.", stderr=True)
        if address:
            model.add_address(inputs["device"], address)
        _save(model, output or model_path, facts, as_json=as_json)
    return None


def _enroll_emitters(
    path: Path,
    method: str | None,
    output: Path | None,
    state: Path,
    names: dict[str, str],
    *,
    force: bool,
    replace: bool,
    as_json: bool,
) -> None:
    """The model is made if need be. Its watch is told, so that it lists them no more."""
    from rfprint.dataset import grouping
    from rfprint.live import enroll_emitters
    from rfprint.live.state.database import Request, leave_request
    from rfprint.model import Model
    from rfprint.model.storage import MODEL

    check_output(output or path, MODEL, inputs=[state])
    with locked(output or path):
        earlier = Model.load(path, method=method) if path.exists() else None
        model, bursts = enroll_emitters(earlier, state, names, force=force, replace=replace)
        print_grouping(groups := grouping(bursts), stderr=as_json)
        _save(model, output or path, {"bursts": len(bursts), "grouping": groups}, as_json=as_json)
    if output and output.resolve() != path.resolve():
        return
    with suppress(RfprintError):  # a state that is only readable
        for emitter, device in names.items():
            action = "replaced" if replace else "named"
            leave_request(state, Request(action, f"{emitter}={device.strip()}"))


def forget(
    model_path: ModelPath,
    devices: Annotated[list[str], typer.Argument(metavar="DEVICE", help="Names or addresses.")],
    session: Annotated[
        str | None, typer.Option(metavar="NAME", help="Remove only this session of the device.")
    ] = None,
    output: SavedAs = None,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Remove a device, or one of its sessions, from a model."""
    with _changing(model_path, method, output) as model:
        for device in devices:
            model.forget(device, session=session)
        _save(model, output or model_path, {"forgotten": devices}, as_json=as_json)


def export(
    model_path: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The ONNX file.")],
    method: OwnMethod = None,
) -> None:
    """Export a model's neural network as ONNX.

    FILE.json describes how to prepare the network's input.
    """
    from rfprint.model import Model

    trained = Model.load(model_path, method=method).method
    if not hasattr(trained, "to_onnx"):
        raise RfprintError(f"{model_path}: its method {trained.name} has no network to export")
    say(f"Wrote {output} and {trained.to_onnx(output)}.")


def say_signal(model: "Model") -> None:
    """Said once the inputs are read, so that a refusal of them stands alone."""
    say(f"Signal: {model.front_end.signal} (the model's).", stderr=True)


@contextmanager
def _changing(
    path: Path, method: str | None, output: Path | None, *inputs: Path | None
) -> Iterator["Model"]:
    """The model, loaded once no other change to what will be written is under way."""
    from rfprint.model import Model
    from rfprint.model.storage import MODEL

    if not MODEL.holds(path):
        Model.load(path)  # which says what is wrong with it
    check_output(output or path, MODEL, inputs=inputs)
    with locked(output or path):
        yield Model.load(path, method=method)


def _save(model: "Model", path: Path, facts: dict[str, Any], *, as_json: bool) -> None:
    model.save(path)
    described = model.describe()
    for pair in described["too_alike"][:_SHOWN_PAIRS]:
        first, second = pair["devices"]
        say(
            f"Warning: {first} and {second} are alike; about {pair['confusion']:.0%} of their "
            "single bursts would be confused.",
            stderr=True,
        )
    if as_json:
        devices = {"devices": model.devices, "fingerprints": described["devices"]}
        print_json({"model": path, **described, **devices, **facts})
    else:
        if "grouping" in facts:
            show_fingerprints(
                model, described, only={model.owner(n) or n for n in facts["grouping"]}
            )
        count = counted(len(model.devices), "device")
        say(f"Wrote {path}: a {model.method.name} model of {count}.")
