"""Bare interleaved samples, as GNU Radio, gqrx, rtl_433, HackRF, bladeRF, UHD and URH write."""

import re
from pathlib import Path

from rfprint.io.capture import Capture
from rfprint.io.guards import first_bytes
from rfprint.io.options import Options
from rfprint.io.sample_types import FORMATS, component_type, format_name
from rfprint.io.storage import Extent, unbroken_capture
from rfprint.support.errors import RfprintError
from rfprint.support.units import parse_hz

DESCRIPTION = "a file of raw samples"

# URH counts the bits of I and Q together.
_SUFFIXES = {
    "cu8": "cu8 complex16u",
    "cs8": "cs8 sc8 ci8 c8 complex16s",
    "cu16": "cu16 complex32u",
    "cs16": "cs16 sc16 ci16 c16 16sc complex32s sc16q11",
    "cs32": "cs32 sc32 ci32",
    "cf32": "cf32 fc32 32fc cfile complex complex64",
    "cf64": "cf64 fc64 64fc complex128",
}
TYPED = {f".{suffix}": format for format, names in _SUFFIXES.items() for suffix in names.split()}
UNTYPED = (".bin", ".raw", ".dat", ".iq", ".data", ".s8", ".u8", ".s16", ".f32", "")

_TYPE_IN_NAME = re.compile(r"(?<![a-z\d])(cu8|(?:cs|sc)(?:8|16)|(?:cf|fc)(?:32|64))(?![a-z\d])")
_GQRX_NAME = re.compile(r"gqrx_.*_fc\b")
_PORTAPACK_SUFFIXES = (".c16", ".C16", ".c8", ".C8")
_PORTAPACK_LINE = re.compile(r"^\s*(sample_rate|center_frequency)\s*=\s*(\S+)", re.MULTILINE)


def open_file(path: Path, options: Options) -> Capture:
    sample_type = format_name(component_type(options.format or _stated_type(path)))
    is_bladerf = path.suffix.lower() == ".sc16q11" and sample_type == "cs16"
    stated = _portapack_settings(path)
    return unbroken_capture(
        path,
        sample_type,
        Extent.after(path),
        sample_type,
        options,
        bits=12 if is_bladerf else None,
        rate=stated.get("sample_rate", 0),
        frequency=stated.get("center_frequency", 0),
    )


def is_sidecar(path: Path) -> bool:
    """Whether this is the ``.TXT`` beside a PortaPack recording."""
    return path.suffix.lower() == ".txt" and any(
        path.with_suffix(suffix).is_file() for suffix in _PORTAPACK_SUFFIXES
    )


def _stated_type(path: Path) -> str:
    name = path.name.lower()
    if path.suffix.lower() in TYPED:
        return TYPED[path.suffix.lower()]
    if _GQRX_NAME.search(name):
        return "cf32"
    if match := _TYPE_IN_NAME.search(name):
        return match[1]
    raise RfprintError(f"{path}: does not state its sample type; give --format {'|'.join(FORMATS)}")


def _portapack_settings(path: Path) -> dict[str, float]:
    sidecars = [path.with_suffix(suffix) for suffix in (".TXT", ".txt")]
    sidecar = next(filter(Path.is_file, sidecars), None)
    if sidecar is None or path.suffix not in _PORTAPACK_SUFFIXES:
        return {}
    stated = dict(_PORTAPACK_LINE.findall(first_bytes(sidecar).decode("utf-8-sig", "replace")))
    try:
        return {name: parse_hz(value) for name, value in stated.items() if value != "0"}
    except RfprintError as error:
        raise RfprintError(f"{sidecar}: {error}") from error
