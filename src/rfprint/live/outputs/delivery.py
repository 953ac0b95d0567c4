"""Sending stored events on, in order and at least once, without ever holding the watch up."""

from __future__ import annotations

import hashlib
import http.client
import json
import os
import sqlite3
import threading
import urllib.error
import urllib.request
from collections import deque
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from rfprint import __version__
from rfprint.live.state.database import connect
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health

TIMEOUT_S = 5.0
_POLL_S, _FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 0.5, 60.0
_REFUSED_FOR_GOOD = (400, 413, 415, 422)


class Target:
    """Somewhere to send events. A failure is an ``OSError`` that is safe to show."""

    def __init__(self, option: str, url: str, schemes: tuple[str, ...], secret: str) -> None:
        self.url = _checked(option, url, schemes, secret)
        # Many services keep their key in the path, so that is never shown or stored either.
        self.name = f"{self.url.scheme}://{self.url.netloc.rpartition('@')[2]}"
        self.key = f"{self.name} {hashlib.sha256(url.encode()).hexdigest()[:8]}"

    def prepare(self, database: sqlite3.Connection) -> None:
        """Called before each round of sending."""

    def send(self, line: str) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


def _checked(option: str, url: str, schemes: tuple[str, ...], secret: str) -> SplitResult:
    parts = None
    with suppress(ValueError):
        parts = urlsplit(url)
        sound = parts.port != 0 and (parts.hostname or "").encode("idna") and url.isascii()
        if sound and parts.scheme in schemes and url.isprintable() and " " not in url:
            if parts.password is None:
                return parts
            parts = parts._replace(scheme="secret")
    if parts and parts.scheme == "secret":
        raise RfprintError(f"others can read a password in {option}; put it in {secret} instead")
    raise RfprintError(f"what follows {option} is no address; write {schemes[0]}://HOST/PATH")


class Webhook(Target):
    """Posts each event as JSON."""

    SECRET = "RFPRINT_WEBHOOK_TOKEN"

    def __init__(self, url: str) -> None:
        super().__init__("--webhook", url, ("https", "http"), self.SECRET)
        token = os.environ.get(self.SECRET, "").strip()
        if self.url.username or not (token.isascii() and token.isprintable()):
            raise RfprintError(f"a webhook takes no user's name, and a plain {self.SECRET} only")
        self._headers = {"Content-Type": "application/json", "User-Agent": f"rfprint/{__version__}"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._opener = urllib.request.build_opener(_NoRedirects)

    def send(self, line: str) -> None:
        request = urllib.request.Request(self.url.geturl(), line.encode(), self._headers)
        try:
            self._opener.open(request, timeout=TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            error.close()
            # A receiver that wants only alarms must not have them stuck behind the rest.
            if error.code not in _REFUSED_FOR_GOOD or json.loads(line)["event"] == "alarm":
                raise OSError(f"it answers {error.code}") from None
        except urllib.error.URLError as error:
            raise OSError(str(getattr(error.reason, "strerror", None) or error.reason)) from None
        except http.client.HTTPException:
            raise OSError("it gives no HTTP answer") from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the post into a GET, and take the token elsewhere."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class DeliveryWorker:
    """A thread that takes one target through the state file's events."""

    def __init__(self, target: Target, state: Path) -> None:
        self.target = target
        self.news: deque[Event] = deque()
        self._database = connect(state)
        with self._database:  # a new target begins with what happens from now on
            self._database.execute(
                "INSERT OR IGNORE INTO deliveries SELECT ?, coalesce(max(id), 0) FROM events",
                [target.key],
            )
        self._wanted, self._ending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="rfprint-delivery", daemon=True)
        self._thread.start()
        self.delivered = False  # all that was stored when the watch ended

    def wake(self) -> None:
        self._wanted.set()

    def end(self) -> None:
        """Begin one last try."""
        self._ending.set()
        self._wanted.set()

    def join(self) -> None:
        self._thread.join(2 * TIMEOUT_S + 1)

    def _run(self) -> None:
        retry_s, name = 0.0, self.target.name
        with closing(self._database), closing(self.target):
            while True:
                last = self._ending.is_set()
                self._wanted.clear()
                try:
                    self._deliver()
                except (OSError, sqlite3.Error) as error:
                    if not retry_s:
                        message = f"Nothing reaches {name} ({error}); events are kept for it."
                        self.news.append(health("undelivered", message, target=name))
                    retry_s = min(max(2 * retry_s, _FIRST_RETRY_S), _LONGEST_RETRY_S)
                else:
                    if retry_s:
                        message = f"Events reach {name} again."
                        self.news.append(health("delivered", message, target=name))
                    retry_s, self.delivered = 0.0, last
                if last:
                    return
                self._ending.wait(retry_s) if retry_s else self._wanted.wait(_POLL_S)

    def _deliver(self) -> None:
        database, key = self._database, self.target.key
        self.target.prepare(database)
        query = """SELECT id, line FROM events
            WHERE id > (SELECT event FROM deliveries WHERE target = ?) ORDER BY id LIMIT 64"""
        while rows := database.execute(query, [key]).fetchall():
            for number, line in rows:
                self.target.send(line)
                with database:
                    database.execute(
                        "UPDATE deliveries SET event = ? WHERE target = ?", [number, key]
                    )
