"""Choosing a source by its name, and reading the two that can wait: a pipe and a file."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rfprint.io import network
from rfprint.io.blocks import Block, capture_blocks
from rfprint.io.capture import Capture, require_rate
from rfprint.io.feed import Feed
from rfprint.io.formats import read
from rfprint.io.sample_types import sample_size
from rfprint.support.errors import RfprintError, require_extra
from rfprint.support.files import PathLike
from rfprint.support.units import parse_hz

_READ_BYTES = 2**20
_FILE_BLOCK = 2**20
_RTL_TCP_PORT, _RTL_TCP_RATE = 1234, 1_024_000
# Automatic gain would bend each burst. This is a step of the R820T, well short of its most.
_RTL_TCP_GAIN_DB = 28.0


@dataclass(frozen=True)
class Source:
    """A stream that is ready to start. Nothing is read or connected to before then."""

    name: str
    sample_rate: float
    feed: Feed
    capture: Capture | None = None
    format: str | None = None  # a live stream's sample type
    gain_db: float | None = None  # to which a dongle is set


def is_stream(source: PathLike) -> bool:
    """Whether a name is that of a pipe or a network source, and not of a file."""
    name = os.fspath(source)
    return "://" in name or name == "-" or Path(name).is_fifo() or Path(name).is_char_device()


def open_source(
    source: PathLike | Capture,
    *,
    gain_db: float | None = None,
    realtime: bool = False,
    tuning: tuple[float | None, float | None, float | None] = (None, None, None),
    **options: Any,
) -> Source:
    """Check a source: ``-``, a file, or an ``rtl_tcp`` or ``zmq`` address.

    ``options`` are those of :func:`read`. ``tuning`` is a dongle's rate, frequency and gain,
    where those are not stated. A ``realtime`` pipe is never kept waiting, like a network source.
    """
    name = str(source.path) if isinstance(source, Capture) else os.fspath(source)
    scheme = name.partition("://")[0] if "://" in name else None
    if gain_db is not None and scheme != "rtl_tcp":
        raise RfprintError(f"{name}: only rtl_tcp:// can be tuned from here; leave out --gain")
    if isinstance(source, Capture) or not is_stream(name):
        if realtime:
            raise RfprintError(f"{name}: a file loses nothing by waiting; leave out --realtime")
        return _from_capture(source if isinstance(source, Capture) else read(name, **options))
    rate, frequency, format = options.get("rate"), options.get("frequency"), options.get("format")
    if options.get("channel") or options.get("variable"):
        raise RfprintError(f"{name}: a stream has one channel; leave out --channel and --variable")

    tuned_hz = parse_hz(frequency) if frequency else math.nan
    receive: Callable[[Feed], None]
    if scheme == "rtl_tcp":
        if format not in (None, "cu8"):
            raise RfprintError(f"{name}: rtl_tcp sends cu8 samples; leave out --format")
        rate = parse_hz(rate or tuning[0] or _RTL_TCP_RATE)
        tuned_hz = tuned_hz if frequency else tuning[1] or math.nan
        gain_db = next(each for each in (gain_db, tuning[2], _RTL_TCP_GAIN_DB) if each is not None)
        commands = network.rtl_tcp_commands(name, rate, tuned_hz, gain_db)
        receive = partial(network.receive_rtl_tcp, name, _address(name, _RTL_TCP_PORT), commands)
    elif scheme == "zmq":
        require_extra("zmq", extra="live", purpose="a zmq:// source")
        format = format or "cf32"
        receive = partial(network.receive_zmq, name, _address(name, None), format)
    elif scheme:
        raise RfprintError(f"{name}: unknown kind of source; use rtl_tcp://, zmq://, - or a file")
    elif format:
        if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise RfprintError(
                "-: nothing is piped in; write as in 'rtl_sdr - | rfprint watch ...'"
            )
        receive = partial(_receive_pipe, name, format)
    else:
        raise RfprintError(
            f"{name}: a pipe states no sample type; give --format cu8 (rtl_sdr), "
            "cs8 (hackrf_transfer), cs16 or cf32"
        )
    if format:
        sample_size(format)
    if not rate:
        raise RfprintError(f"{name}: a stream states no sample rate; give it, as in --rate 20M")
    lossy = realtime or bool(scheme)
    feed = Feed(receive, sample_rate=parse_hz(rate), lossy=lossy, center_frequency=tuned_hz)
    return Source(name, parse_hz(rate), feed, format=format or "cu8", gain_db=gain_db)


def _address(name: str, default_port: int | None) -> tuple[str, int]:
    with suppress(ValueError):
        url = urlsplit(f"//{name.partition('://')[2]}")
        port = default_port if url.port is None else url.port
        if url.hostname and url.hostname.encode("idna") != b"*" and port and url.path in ("", "/"):
            return url.hostname, port
    raise RfprintError(f"{name}: is not an address; write it as {name.split(':')[0]}://HOST:PORT")


def _from_capture(capture: Capture) -> Source:
    rate = require_rate(capture)

    def receive(feed: Feed) -> None:
        for item in capture_blocks(capture, _FILE_BLOCK):
            if feed.closed.is_set():
                return
            feed.put_block(item) if isinstance(item, Block) else feed.put(item)

    return Source(str(capture.path), rate, Feed(receive, sample_rate=rate), capture)


def _receive_pipe(name: str, format: str, feed: Feed) -> None:
    with nullcontext(sys.stdin) if name == "-" else Path(name).open("rb", buffering=0) as stream:
        descriptor = stream.fileno()
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # the usual 64 kB holds under a millisecond at 20 MS/s
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _READ_BYTES)
        while not feed.closed.is_set() and (data := os.read(descriptor, _READ_BYTES)):
            feed.put_bytes(data, format)
    if not (feed.position or feed.closed.is_set()):
        raise RfprintError(f"{name}: ended before any sample; check the program that writes to it")
