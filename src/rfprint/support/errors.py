"""The one error that bad input raises."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

# An option, with its value where one follows; or a quoted command.
_OPTION = re.compile(
    r"(?<=\s)--([a-z][a-z-]+)"
    r"(?: (\d[\w.,:]*\w|\d|(?:(?<=signal )|(?<=format )|(?<=-by )|(?<=split )|(?<=rator ))"
    r"(?!and |or |with |describes )[\w|]+))?"
)
_KEYWORDS = {"from": "source", "gain": "gain_db", "split": "splits"}
_COMMAND = re.compile(r"'rfprint ([a-z]+)'")


class RfprintError(ValueError):
    """Bad input. The message is one line: the file or value, the cause, and the remedy.

    A remedy is written with the command line's options, and shown to Python with keywords.
    """

    on_command_line = False

    def __str__(self) -> str:
        message = super().__str__()
        if RfprintError.on_command_line:
            return message
        return _COMMAND.sub(r"rfprint.\1()", _OPTION.sub(_as_keyword, message))


def _as_keyword(option: re.Match[str]) -> str:
    name, value = _KEYWORDS.get(option[1], option[1].replace("-", "_")), option[2] or ""
    return f"{name}={value if value.isdecimal() else repr(value) if value else '...'}"


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a file's name before the errors of code that sees only samples."""
    try:
        yield
    except RfprintError as error:
        named = error.args[0].startswith(f"{source}: ")
        raise error if named else RfprintError(f"{source}: {error.args[0]}") from None


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise RfprintError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


def require_extra(module: str, *, extra: str, purpose: str) -> None:
    """Name the extra to install when an optional dependency is absent."""
    if find_spec(module) is None:
        raise RfprintError(
            f"{purpose} needs {module}; install the '{extra}' extra: "
            f"pip install '.[{extra}]' in rfprint's folder"
        )
