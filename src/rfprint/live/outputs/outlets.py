"""Everywhere that a watch's findings go besides its output: the state file, the page, targets."""

from __future__ import annotations

import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rfprint.live.learning.naming import ModelEditor
from rfprint.live.monitor import Monitor
from rfprint.live.outputs.delivery import DeliveryWorker, Target
from rfprint.live.outputs.desk import Desk
from rfprint.live.outputs.webhook import Webhook
from rfprint.live.state.database import Request
from rfprint.live.state.journal import Journal
from rfprint.support.errors import require_extra
from rfprint.support.events import Event
from rfprint.support.files import PathLike
from rfprint.support.progress import log
from rfprint.support.supervision import PATIENCE_S


class Outlets:
    """Checks its options and opens the state at once. Nothing is sent or served until `start`."""

    def __init__(
        self,
        monitor: Monitor,
        *,
        state: PathLike | None,
        keep_days: float,
        serve: str | int | None,
        mqtt: str | None,
        webhook: str | None,
        notify: bool,
        editor: ModelEditor | None,
    ) -> None:
        targets: list[Target] = [Webhook(webhook)] if webhook else []
        self._publish: Callable[[str], None] | None = None
        self._page, self._kept = None, bool(state)
        if mqtt:
            require_extra("paho", extra="live", purpose="--mqtt")
            from rfprint.live.outputs.mqtt import Mqtt

            targets.append(broker := Mqtt(mqtt))
            self._publish = broker.pass_on
        if notify:
            require_extra("apprise", extra="live", purpose="--notify")
            from rfprint.live.outputs.notifications import notifiers

            targets += notifiers()
        with ExitStack() as stack:
            if serve is not None:
                for module in ("starlette", "uvicorn", "prometheus_client"):
                    require_extra(module, extra="live", purpose="--serve")
                from rfprint.live.outputs.page import Page

                self._page = Page(serve)
                stack.callback(self._page.close)
            state = state or Path(stack.enter_context(tempfile.TemporaryDirectory()), "state")
            self.journal = journal = Journal(Path(state), monitor, keep_days)
            stack.callback(journal.close)
            # A page without a token is open to every user of this computer.
            trusted = monitor.census.learning or bool(self._page and self._page.has_token)
            self._desk = Desk(
                journal, editor if trusted else None, state=state if self._kept else None
            )
            self._workers = [
                DeliveryWorker(each, journal.store, monitor.health, journal.overview)
                for each in targets
            ]
            self._stack = stack.pop_all()

    @property
    def url(self) -> str | None:
        return self._page.url if self._page else None

    def start(self, facts: dict[str, Any]) -> None:
        self.journal.start(facts)
        for worker in self._workers:
            worker.start()
        if self._page:
            self._stack.enter_context(self._page.serving(self._desk))

    def requests(self) -> Iterator[Request]:
        """What the owner has asked for meanwhile."""
        yield from self.journal.requests()
        yield from self._desk.requests()

    def record(self, events: Sequence[Event], facts: dict[str, Any]) -> None:
        """Store events, and then send them."""
        if entries := self.journal.record(events, facts, now=self._desk.is_waiting):
            for worker in self._workers:
                worker.offer(entries)
        self._desk.confirm()

    def pass_on(self, message: dict[str, Any]) -> None:
        if self._publish:
            self._publish(json.dumps(message))

    def close(self, facts: dict[str, Any], *, hurry: bool) -> None:
        """Each target gets one last try, for as long as it takes events unless in a ``hurry``."""
        with self._stack:
            self.journal.record([], facts, now=True)
            for worker in self._workers:
                worker.supervisor.end()
            deadline_s = time.monotonic() + (PATIENCE_S if hurry else math.inf)
            for worker in self._workers:
                if worker.supervisor.join(deadline_s - time.monotonic()):
                    worker.target.close()
                if worker.owes:
                    fate = "the next watch sends them" if self._kept else "--state would keep them"
                    log.warning("Some events have not reached %s; %s.", worker.target.name, fate)
