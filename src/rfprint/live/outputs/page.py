"""The page: views of a state file, rendered on the server, and the guard round them."""

from __future__ import annotations

import base64
import hashlib
import ipaddress
import json
import os
import secrets
import shlex
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import resources
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import jinja2
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.routing import Route

from rfprint.live.outputs import charts, metrics
from rfprint.live.outputs.desk import ANSWERS, CHANGES, Desk, Doubt, impostor_of
from rfprint.live.state import database as state
from rfprint.live.state.overview import Overview
from rfprint.support.errors import RfprintError
from rfprint.support.units import format_duration, format_si

TOKEN = "RFPRINT_SERVE_TOKEN"
_SHORTEST_TOKEN = 12
_LONGEST_FORM = 4096
_SCRIPT = (resources.files(__package__) / "templates/updating.js").read_text()
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    f"script-src 'sha256-{_SCRIPT_HASH}'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Page:
    """Takes its port at once, and answers on it while :meth:`serving`."""

    def __init__(self, address: str | int) -> None:
        host, port = _host_and_port(str(address))
        self._token = os.environ.get(TOKEN, "").strip()
        if not (_is_loopback(host) or len(self._token) >= _SHORTEST_TOKEN):
            raise RfprintError(
                f"others can reach {host}; set {TOKEN} to a secret of {_SHORTEST_TOKEN} characters "
                "or more, or give only a port"
            )
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise RfprintError(
                f"cannot listen on {address} ({error.strerror}); give another --serve"
            ) from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}/"
        self._form_key = secrets.token_urlsafe()  # which no other site can read, and so send
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("rfprint.live.outputs"),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {
            "duration": format_duration,
            "si": format_si,
            "quoted": lambda word: shlex.quote(str(word)),
            "sentence": lambda text: f"{text[:1].upper()}{text[1:].rstrip('.')}.",
            "moment": charts.moment,
            "turned_away": lambda share: f"{1 - share:.0%}" if share > 0.01 else ">99%",
            "compared": charts.compared,
        }

    @property
    def has_token(self) -> bool:
        return len(self._token) >= _SHORTEST_TOKEN

    def close(self) -> None:
        self._socket.close()

    @contextmanager
    def serving(self, desk: Desk) -> Iterator[None]:
        self._desk, self._journal = desk, desk.journal
        routes = [
            Route("/", self._overview),
            Route("/device", self._device),
            Route("/status.json", self._status),
            Route("/metrics", self._metrics),
            Route("/act", self._act, methods=["POST"]),
        ]
        guard = Middleware(BaseHTTPMiddleware, dispatch=self._guarded)
        config = uvicorn.Config(
            Starlette(routes=routes, middleware=[guard]),
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            server_header=False,
            limit_concurrency=64,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[self._socket]], daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(3)

    async def _guarded(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response: Response
        if self._token and not _same(_presented(request), self._token):
            challenge = {"WWW-Authenticate": 'Basic realm="rfprint: the token is the password"'}
            response = PlainTextResponse("Give the token.", 401, challenge)
        # Another site's name can be made to point here, and would then count as this origin.
        elif not (self._token or _is_loopback(_host_named(request))):
            response = PlainTextResponse(f"Open {self.url}, or set {TOKEN}.", 403)
        else:
            response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    def _rendered(
        self, template: str, overview: Overview, status: int = 200, **more: Any
    ) -> Response:
        page, editor = self._templates.get_template(template), self._desk.editor
        more |= {"form_key": self._form_key, "may_change": bool(editor), "state": self._desk.state}
        return HTMLResponse(page.render(vars(overview), script=_SCRIPT, **more), status)

    def _told(self, status: int, message: str, again: Mapping[str, str] | None = None) -> Response:
        """A page that says why nothing was done, and leads back. ``again`` is a form to confirm."""
        overview = self._journal.overview()
        return self._rendered("message.html", overview, status, message=message, again=again)

    def _overview(self, request: Request) -> Response:
        overview, editor = self._journal.overview(), self._desk.editor
        return self._rendered(
            "overview.html",
            overview,
            events=[*map(json.loads, reversed(self._journal.latest))],
            impostors={a["device"]: impostor_of(overview, a["device"]) for a in overview.alarms},
            last_change=editor and editor.last_change,
            now_s=time.time(),
        )

    def _device(self, request: Request) -> Response:
        name, overview = request.query_params.get("name"), self._journal.overview()
        if not (device := next((d for d in overview.devices if d["name"] == name), None)):
            return self._told(404, "No such device is enrolled.")
        query = "SELECT time_s, verdict, features FROM measurements WHERE device = ? AND kind = ?"
        rows = []
        with suppress(RfprintError), state.opened(self._journal.store.path) as database:
            rows = database.execute(query, [name, device["kinds"][0]]).fetchall()
        trends = charts.trends(device["features"], rows)
        return self._rendered("device.html", overview, device=device, trends=trends)

    def _status(self, request: Request) -> Response:
        return JSONResponse(metrics.status(self._journal.overview()))

    def _metrics(self, request: Request) -> Response:
        return Response(
            metrics.exposition(self._journal.overview()), media_type=metrics.CONTENT_TYPE
        )

    async def _act(self, request: Request) -> Response:
        if not 0 < int(request.headers.get("content-length", 0)) <= _LONGEST_FORM:
            return self._told(400, "That is none of this page's forms.")
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        if not _same(form.pop("key", ""), self._form_key):
            return self._told(
                403, "Nothing was done: that form is from before the watch restarted."
            )
        return await run_in_threadpool(self._done, form)

    def _done(self, form: Mapping[str, str]) -> Response:
        action, name, sure = form.get("action", ""), form.get("name", ""), "sure" in form
        try:
            if action in ANSWERS:
                self._desk.answer(action, name, sure=sure)
            elif action not in CHANGES:
                return self._told(400, "That is none of this page's forms.")
            elif not self._desk.editor:
                return self._told(403, f"The page changes the model only with --learn or {TOKEN}.")
            else:
                self._desk.change(action, name, form.get("device", ""), sure=sure)
        except Doubt as doubt:
            return self._told(200, str(doubt), form)
        except RfprintError as error:
            return self._told(409, f"Nothing was done: {error.args[0]}.")
        return RedirectResponse("./", 303)


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        url = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        if url.port is not None and not url.path and (url.hostname or "x").encode("idna"):
            return url.hostname or "127.0.0.1", url.port
    raise RfprintError(f"{address!r} is not PORT or HOST:PORT; write it as --serve 8433")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _host_named(request: Request) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    return ""


def _presented(request: Request) -> str:
    """The token, as a bearer's or as a browser's password."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return given
    with suppress(ValueError):
        return base64.b64decode(given).decode().partition(":")[2]
    return ""


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
