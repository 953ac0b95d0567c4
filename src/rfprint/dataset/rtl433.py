"""Running the installed rtl_433 on samples that are already in hand."""

from __future__ import annotations

import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

import numpy as np

from rfprint.io.blocks import Block, Break, capture_blocks
from rfprint.io.capture import BLOCK_SAMPLES, Capture, require_rate
from rfprint.io.sample_types import encode
from rfprint.support.errors import RfprintError
from rfprint.support.supervision import PATIENCE_S

DEFAULT_CENTER_HZ = 433.92e6  # what rtl_433 assumes where it is told none
_OPTIONS_VARIABLE = "RFPRINT_RTL433_OPTIONS"
# It counts seconds in single precision, which after an hour is still good to a quarter of a ms.
_LONGEST_RUN_S = 3600.0

Message = dict[str, Any]


class Rtl433:
    """Pipes a stream through rtl_433. Its messages' times are positions in that stream."""

    def __init__(self, sample_rate: float, sample_type: str | None) -> None:
        if not shutil.which("rtl_433"):
            raise RfprintError(
                "--rtl433 needs the program rtl_433 on the path; install it with "
                "'apt install rtl-433' or 'brew install rtl_433'"
            )
        self._rate = sample_rate
        self._format = "cu8" if sample_type == "cu8" else "cs16"
        self._process: subprocess.Popen[bytes] | None = None
        self._messages: deque[Message] = deque()
        self._last_words = ""
        self._began = self._position = 0

    def push(self, item: Block | Break) -> None:
        """Pass on a block. After a break or lost samples, the program is started afresh."""
        if isinstance(item, Break) or (
            item.position != self._position
            or item.position - self._began > _LONGEST_RUN_S * self._rate
        ):
            self.close()
        if isinstance(item, Block):
            process = self._process or self._start(item)
            self._position = item.position + len(item.samples)
            try:
                with self._in_time():
                    assert process.stdin
                    process.stdin.write(encode(item.samples, self._format).data)
                    process.stdin.flush()
            except BrokenPipeError:
                self.close()
                raise self._failure() from None

    def take(self) -> Iterator[Message]:
        """What it has decoded since the last call."""
        while self._messages:
            yield self._messages.popleft()

    def close(self) -> None:
        """End its input, and wait for its last messages."""
        if (process := self._process) and process.stdin:
            with self._in_time():
                with suppress(BrokenPipeError):
                    process.stdin.close()
                self._listener.join()
                status = process.wait()
            self._process = None
            if status:
                self._last_words = signal.Signals(-status).name if status < 0 else self._last_words
                raise self._failure()

    def kill(self) -> None:
        if (process := self._process) and process.returncode is None:
            with suppress(ProcessLookupError):
                # With its group, where there is one: it may be a script that starts the real one.
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        """One that hangs is killed, which ends any wait for it."""
        timer = threading.Timer(PATIENCE_S, self.kill)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _start(self, block: Block) -> subprocess.Popen[bytes]:
        center_hz = block.center_frequency
        command = [
            # The user's configuration is left unread, or old captures would go out to its broker.
            *("rtl_433", "-c", "0"),
            *("-Y", "autolevel"),  # else it hears nothing under -12 dB of full scale
            *shlex.split(os.environ.get(_OPTIONS_VARIABLE, "")),
            *("-f", f"{DEFAULT_CENTER_HZ if math.isnan(center_hz) else center_hz:.0f}"),
            *("-s", f"{self._rate:.0f}", "-M", "level", "-M", "time:rel"),
            *("-F", "json", "-r", f"{self._format}:-"),
        ]
        # In a session of its own, Ctrl-C does not reach it before its last samples do.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._began = block.position
        heard = self._process.stdout, block.position / self._rate
        self._listener = threading.Thread(target=self._listen, args=heard, daemon=True)
        self._listener.start()
        return self._process

    def _listen(self, output: IO[bytes], began_s: float) -> None:
        with output:
            for line in output:
                try:
                    message = json.loads(line)
                    time_s = began_s + float(message["time"].strip("@s"))
                    self._messages.append(message | {"time": f"@{time_s:.6f}s"})
                except (ValueError, KeyError, TypeError):
                    self._last_words = line.decode(errors="replace").strip() or self._last_words

    def _failure(self) -> ChildProcessError:
        hint = f"; check {_OPTIONS_VARIABLE}" * (_OPTIONS_VARIABLE in os.environ)
        return ChildProcessError(f"it ended with {self._last_words!r}{hint}")


def decode_capture(capture: Capture) -> list[Message]:
    """Every message that rtl_433 finds in a capture of any format."""
    gain = 1.0
    if capture.sample_type != "cu8":
        # Its thresholds are fixed levels of a dongle's converter, and other files have any scale.
        peaks = (np.abs(block.view(np.float32)).max() for block in capture.blocks())
        gain = 1 / (float(max(peaks, default=0)) or 1)
    try:
        with closing(Rtl433(require_rate(capture), capture.sample_type)) as program:
            for item in capture_blocks(capture, BLOCK_SAMPLES):
                program.push(
                    item._replace(samples=item.samples * gain) if isinstance(item, Block) else item
                )
    except ChildProcessError as error:
        raise RfprintError(f"{capture.path}: rtl_433 stopped: {error}") from None
    return list(program.take())
