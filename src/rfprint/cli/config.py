"""A command's options from a TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from rfprint.cli.output import say
from rfprint.cli.running import BAD_INPUT
from rfprint.support.errors import RfprintError

_MOST_BYTES = 2**16


def _take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """The file's values stand where the defaults did, so the command line wins."""
    if path is not None:
        try:
            context.default_map = _defaults(path, context.command.params)
        except (OSError, ValueError, RecursionError) as error:
            cause = error.args[0] if isinstance(error, RfprintError) else error
            say(f"rfprint: {path}: {getattr(error, 'strerror', None) or cause}", stderr=True)
            raise typer.Exit(BAD_INPUT) from None
    return path


def _defaults(path: Path, parameters: list[Any]) -> dict[str, Any]:
    with path.open("rb") as file:
        if len(content := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
            raise RfprintError("is too large for a file of options")
    by_key = {
        (each.opts[0][2:] if each.opts[0].startswith("--") else each.metavar.lower()): each
        for each in parameters
        if not each.is_eager
    }
    defaults = {}
    for key, value in tomllib.loads(content.decode("utf-8-sig")).items():
        if (parameter := by_key.get(key.replace("_", "-"))) is None:
            raise RfprintError(f"has the unknown key {key!r}; --help lists the options")
        is_flag = getattr(parameter, "is_flag", False)
        if type(value) not in ((bool,) if is_flag else (str, int, float)):
            wanted = "true or false" if is_flag else "a number, or text in quotes"
            raise RfprintError(f"the key {key!r} takes {wanted}")
        defaults[parameter.name] = value if is_flag else str(value)
    return defaults


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.toml",
        is_eager=True,
        callback=_take_defaults,
        help="Read options from a TOML file. The keys model and source give MODEL and SOURCE.",
    ),
]
