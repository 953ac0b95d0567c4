"""The parties outside a watch. Each is the test's own, on the loopback interface, and can fail."""

import json
import queue
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from tests.evaluation.test_report import BROWSER_FLAGS
from tests.live.air import eventually

SECRET = "correct-horse-battery"


class Hook(ThreadingHTTPServer):
    """``status`` may depend on the event. It answers once ``open``, after ``delay_s``."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Posted)
        self.got, self.status, self.delay_s, self.open = [], 200, 0, threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.open.set()
        self.shutdown()
        self.server_close()


class _Posted(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, line = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        hook.open.wait()
        if (status := hook.status(line) if callable(hook.status) else hook.status) == 200:
            hook.got.append((self.headers["Authorization"], line))
        time.sleep(hook.delay_s)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *arguments):
        pass


class Broker:
    """mosquitto, which refuses an empty client id. The watch logs in as ``me``."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.process = folder, None
        (folder / "users").touch()
        for user in ("me", "reader"):
            subprocess.run(["mosquitto_passwd", "-b", folder / "users", user, SECRET], check=True)
        self.lines = [
            *(f"listener {self.port} 127.0.0.1", "allow_zero_length_clientid false", "user root"),
            *(f"password_file {folder}/users", f"acl_file {folder}/access"),
        ]
        self.allow("#")

    def allow(self, topics):
        (self.folder / "access").write_text(f"user reader\ntopic #\nuser me\ntopic {topics}\n")

    def start(self):
        """Gives a queue of every message from now on."""
        (config := self.folder / "mosquitto.conf").write_text("\n".join(self.lines) + "\n")
        self.process = subprocess.Popen(["mosquitto", "-c", config], stderr=subprocess.DEVNULL)
        eventually(self._listening)
        messages, subscribed = queue.Queue(), threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2, "reader")
        client.username_pw_set("reader", SECRET)
        client.on_message = lambda *given: messages.put((given[2].topic, given[2].payload.decode()))
        client.on_subscribe = lambda *given: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        assert subscribed.wait(60)
        return messages

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self._client.disconnect()
            self._client.loop_stop()


class Dongle:
    """Sends cu8 ``seconds``, each of bytes, in real time: as rtl_tcp, or into a named ``pipe``."""

    def __init__(self, seconds, pipe=None):
        self.seconds, self.speed, self.paused, self.hangs_up = iter(seconds), 1.0, False, False
        self.instead = lambda second: second
        self._closed, self._pipe = False, pipe
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = pipe or f"rtl_tcp://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        while not self._closed:
            with suppress(OSError):
                if self._pipe:
                    with self._pipe.open("wb", buffering=0) as pipe:
                        return self._send(pipe.write)
                with self._server.accept()[0] as client:
                    client.sendall(b"RTL0" + bytes(8))
                    self._send(client.sendall)
        return None

    def _send(self, write):
        due_s = time.monotonic()
        while not (self._closed or self.hangs_up):
            if self.paused:
                time.sleep(0.1)
                due_s = time.monotonic()
                continue
            second = self.instead(next(self.seconds))
            for first in range(0, len(second), len(second) // 10):
                write(second[first : first + len(second) // 10])
                due_s += 0.1 / self.speed
                time.sleep(max(due_s - time.monotonic(), 0))

    def close(self):
        self._closed = True
        self._server.close()


def as_cu8(samples):
    parts = samples.astype(np.complex64).view(np.float32)
    return np.clip(np.rint(127.5 + 127.5 * parts), 0, 255).astype(np.uint8).tobytes()


@contextmanager
def browser_page(width=1280, **options):
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.set_default_timeout(240_000)
        yield page
        browser.close()
