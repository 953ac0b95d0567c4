"""What surrounds every command: messages, progress, and how it ends."""

import functools
import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer

from rfprint.cli.options import Command
from rfprint.support.errors import RfprintError
from rfprint.support.files import FileKind, require_replaceable

BAD_INPUT = 2
# As a shell reports the signals, so that neither reads as a verdict.
_INTERRUPTED = 130
_OUTPUT_CLOSED = 141


def guarded(command: Command) -> Command:
    """Show a command's messages and progress, and turn its failures into one line."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        from rfprint.cli.output import say
        from rfprint.cli.progress import showing_progress

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        RfprintError.on_command_line = True
        try:
            # A bar would tear lines of JSON that go to the same terminal.
            with showing_progress(bars=not (arguments.get("as_json") and sys.stdout.isatty())):
                command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            discard_output()
            raise typer.Exit(_OUTPUT_CLOSED) from None
        except KeyboardInterrupt:
            say("Interrupted.", stderr=True)
            raise typer.Exit(_INTERRUPTED) from None
        except (RfprintError, OSError, MemoryError) as error:
            say(f"rfprint: {_explained(error)}", stderr=True)
            raise typer.Exit(BAD_INPUT) from None
        finally:
            RfprintError.on_command_line = False

    return wrapper


def discard_output() -> None:
    """Keep Python from complaining, as it exits, of an output that was closed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def check_output(
    path: Path,
    kind: FileKind | None = None,
    *,
    inputs: Iterable[Path | None] = (),
    folder: bool = False,
) -> None:
    """Refuse, before any long work, an output that cannot be written or would destroy something."""
    if path.exists() and path.is_dir() != folder:
        wanted = "folder" if folder else "file"
        raise RfprintError(f"{path}: is not a {wanted}; give the name of a {wanted} to write")
    target = path.resolve()
    place = next(each for each in (target, *target.parents)[not folder :] if each.exists())
    if not (place.is_dir() and os.access(place, os.W_OK | os.X_OK)):
        raise RfprintError(f"{path}: cannot be written in {place}; choose another place")
    if not folder and path.exists() and any(_reads(given, path) for given in inputs if given):
        raise RfprintError(f"{path}: is one of the inputs; choose another name for the output")
    if kind:
        require_replaceable(path, kind)


def _reads(given: Path, path: Path) -> bool:
    """Whether reading the input ``given`` reads the file at ``path``."""
    from rfprint.io import Kind, classify

    if given.exists() and given.samefile(path):
        return True
    given, path = given.resolve(), path.resolve()
    return path.is_relative_to(given) and classify(path) is not Kind.OTHER


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory ({error}); give fewer or shorter inputs"
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output'}: {error.strerror or error}"
    return str(error)
