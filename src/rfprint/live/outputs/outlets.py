"""Everywhere that a watch's findings go besides its output: the state file, and from it onward."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rfprint.live.monitor import Monitor
from rfprint.live.outputs.delivery import DeliveryWorker, Target, Webhook
from rfprint.live.state.database import refusing
from rfprint.live.state.memory import Memory
from rfprint.support.errors import require_extra
from rfprint.support.events import Event
from rfprint.support.files import PathLike
from rfprint.support.progress import log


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
    ) -> None:
        self._targets: list[Target] = [Webhook(webhook)] if webhook else []
        self._couriers: list[DeliveryWorker] = []
        self._publish: Callable[[str], None] | None = None
        self._page, self._kept = None, bool(state)
        if mqtt:
            require_extra("paho", extra="live", purpose="--mqtt")
            from rfprint.live.outputs.mqtt import Mqtt

            self._targets.append(broker := Mqtt(mqtt))
            self._publish = broker.pass_on
        with ExitStack() as stack:
            if serve is not None:
                for module in ("starlette", "uvicorn"):
                    require_extra(module, extra="live", purpose="--serve")
                from rfprint.live.outputs.page import Page

                self._page = Page(serve)
                stack.callback(self._page.close)
            state = state or Path(stack.enter_context(tempfile.TemporaryDirectory()), "state")
            self.memory = Memory(Path(state), monitor, keep_days)
            stack.callback(self.memory.close)
            self._stack = stack.pop_all()

    @property
    def url(self) -> str | None:
        return self._page.url if self._page else None

    def start(self, facts: dict[str, Any]) -> list[Event]:
        """Gives the events of taking the state up."""
        with refusing(self.memory.path):
            failures = self.memory.write([], facts, now=True)
            self._couriers = [DeliveryWorker(target, self.memory.path) for target in self._targets]
        if self._page:
            self._stack.enter_context(self._page.serving(self.memory.path))
        return [*failures, *self.memory.news]

    def news(self) -> list[Event]:
        """What people have asked for meanwhile, and how deliveries are going."""
        own = [each.news.popleft() for each in self._couriers for _ in range(len(each.news))]
        return [*self.memory.requested(), *own]

    def record(self, events: Sequence[Event], facts: dict[str, Any]) -> list[Event]:
        failures = self.memory.write(events, facts)
        for courier in self._couriers if events else ():
            courier.wake()
        return failures

    def pass_on(self, message: dict[str, Any]) -> None:
        if self._publish:
            self._publish(json.dumps(message))

    def close(self, facts: dict[str, Any]) -> None:
        with self._stack:
            self.memory.write([], facts, now=True)
            for courier in self._couriers:
                courier.end()
            for courier in self._couriers:
                courier.join()
                if not courier.delivered:
                    fate = "the next watch sends them" if self._kept else "--state would keep them"
                    log.warning("Some events have not reached %s; %s.", courier.target.name, fate)
