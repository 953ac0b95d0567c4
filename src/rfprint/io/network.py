"""Receiving from rtl_tcp and from GNU Radio's ZMQ PUB sink. Both only connect, and reconnect."""

from __future__ import annotations

import math
import socket
import struct
from collections.abc import Callable, Iterator

from rfprint.io.feed import Feed
from rfprint.io.sample_types import sample_size
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health
from rfprint.support.supervision import Supervisor
from rfprint.support.units import format_si

_TIMEOUT_S = 5.0

# rtl_tcp greets with its magic, the tuner's type and its number of gains. A command is one byte
# and a big-endian argument.
_GREETING_BYTES, _MAGIC = 12, b"RTL0"
_SET_FREQUENCY, _SET_RATE, _SET_MANUAL_GAIN, _SET_GAIN_TENTHS = 1, 2, 3, 4
_RTL_RATES = ((225_001, 300_000), (900_001, 3_200_000))

# With "Pass Tags" on, GNU Radio puts a magic, a version, an offset and a tag count first.
_TAG_HEADER = struct.Struct("<HBQQ")
_TAG_MAGIC = (0x5FF0, 1)
_MAX_MESSAGE_BYTES = 2**28
_SILENCE_MS = 1000


def rtl_tcp_commands(name: str, rate: float, frequency: float, gain_db: float) -> bytes:
    """What tunes the dongle."""
    if not any(low <= rate <= high for low, high in _RTL_RATES):
        raise RfprintError(
            f"{name}: an RTL-SDR cannot sample at {format_si(rate, 'S/s')}; give a --rate from "
            "226k to 300k or from 901k to 3.2M"
        )
    if math.isnan(frequency):
        raise RfprintError(f"{name}: no frequency is known to tune to; give --frequency")
    if frequency >= 2**32 or not abs(gain_db) <= 100:
        raise RfprintError(f"{name}: no dongle has that frequency or gain; check those options")
    commands = [(_SET_RATE, rate), (_SET_FREQUENCY, frequency)]
    commands += [(_SET_MANUAL_GAIN, 1), (_SET_GAIN_TENTHS, 10 * gain_db)]
    return b"".join(struct.pack(">BI", code, round(value) % 2**32) for code, value in commands)


def _supervise(name: str, feed: Feed, stream: Callable[[], Iterator[None]]) -> None:
    """Go through ``stream``, which yields after each lot of samples, until the feed is closed."""

    def connected() -> Event:
        return health("connected", f"Receiving from {name}.")

    def lost(cause: str) -> Event:
        return health("disconnected", f"No stream from {name} ({cause}); trying again.")

    def attempt() -> None:
        began = feed.position
        try:
            for _ in () if feed.closed.is_set() else stream():
                if not (began or supervisor.failing) and feed.position:
                    began = feed.position
                    feed.health.tell(connected())
                supervisor.works()
                if feed.closed.is_set():
                    return
        finally:
            feed.restart()

    supervisor = Supervisor(feed.health, fault=lost, recovery=connected)
    supervisor.ending = feed.closed
    supervisor.run(attempt)


def receive_rtl_tcp(name: str, address: tuple[str, int], commands: bytes, feed: Feed) -> None:
    """Feed an rtl_tcp server's samples until the feed is closed."""
    greeted = False

    def stream() -> Iterator[None]:
        nonlocal greeted
        with socket.create_connection(address, _TIMEOUT_S) as connection:
            greeting = b""
            while len(greeting) < _GREETING_BYTES:
                greeting += _received(connection, _GREETING_BYTES - len(greeting))
            if not greeting.startswith(_MAGIC):
                if greeted:  # as when a relay goes on with the old stream
                    raise ConnectionError("it does not greet as rtl_tcp does")
                raise RfprintError(f"{name}: does not answer as rtl_tcp does; check the port")
            greeted = True
            connection.sendall(commands)
            while True:
                feed.put_bytes(_received(connection, 2**18), "cu8")
                yield

    _supervise(name, feed, stream)


def _received(connection: socket.socket, most: int) -> bytes:
    if not (data := connection.recv(most)):
        raise ConnectionError("the server closed the connection")
    return data


def receive_zmq(name: str, address: tuple[str, int], format: str, feed: Feed) -> None:
    """Feed a PUB socket's samples until the feed is closed. ZeroMQ itself reconnects."""
    import zmq

    host, port = address
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.linger = 0
        subscriber.maxmsgsize = _MAX_MESSAGE_BYTES
        subscriber.ipv6 = ":" in host
        # Without these, a sender that lost its power would be waited on for ever.
        subscriber.tcp_keepalive = 1
        subscriber.tcp_keepalive_idle = subscriber.tcp_keepalive_intvl = round(_TIMEOUT_S)
        subscriber.subscribe(b"")
        try:
            subscriber.connect(f"tcp://{f'[{host}]' if ':' in host else host}:{port}")
        except zmq.ZMQError as error:
            raise RfprintError(f"{name}: is not an address ({error}); check the host") from error

        def stream() -> Iterator[None]:
            while subscriber.poll(_SILENCE_MS):
                # A key, where the sink has one, is a frame of its own before the samples.
                _put_message(name, subscriber.recv_multipart()[-1], format, feed)
                yield
            raise TimeoutError("it is silent")

        _supervise(name, feed, stream)


def _put_message(name: str, message: bytes, format: str, feed: Feed) -> None:
    """A wrong setting is refused at the start. Later, nothing that is sent ends the stream."""
    if len(message) >= _TAG_HEADER.size:
        *magic, _, tags = _TAG_HEADER.unpack_from(message)
        if tuple(magic) == _TAG_MAGIC and tags < 2**16 and (tags or len(message) % 2):
            problem = f"{name}: sends tags with its samples; set Pass Tags to No"
            if not feed.position:
                raise RfprintError(problem)
            feed.health.stumble(health("bad_samples", f"{problem}."))
            return
    if spare := len(message) % sample_size(format):
        problem = f"A message from {name} ended within a sample, which is dropped; is it {format}?"
        feed.health.stumble(health("bad_samples", problem))
    feed.put_samples(memoryview(message)[: len(message) - spare], format)
