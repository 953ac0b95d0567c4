"""Bursts in; verdicts, alarms and a list of who was heard out."""

from __future__ import annotations

import math
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from rfprint.bursts import Bursts
from rfprint.live.alarms import Alarms
from rfprint.live.evidence import Heard, heard_in
from rfprint.live.transmissions import Transmissions
from rfprint.model import Model, Verdict
from rfprint.model.assessed import Assessed
from rfprint.model.pooling import Pools
from rfprint.support.events import Event, health

_LONGEST_POOL_S = 60.0
_LISTED_NEIGHBOURS = 256
# The share of poor transmissions is averaged over about so many.
_POOR_MEMORY, _POOR_HIGH, _POOR_LOW = 32, 0.5, 0.2


@dataclass
class Sighting:
    """The latest from one device or address."""

    bursts: int
    stream_s: float
    snr_db: float
    verdict: str


class Monitor:
    """Judges the bursts of one stream, given in order. It never changes the model.

    Verdicts are those of ``identify``, or with ``verify`` or a ``claim`` those of ``verify``.
    Alarms always hold a burst to the address that it bears, whatever ``pool`` is.
    """

    def __init__(
        self,
        model: Model,
        *,
        verify: bool = False,
        claim: str | None = None,
        pool: int = 1,
        false_alarms_per_day: float = 0.1,
    ) -> None:
        self.alarms = Alarms(model, false_alarms_per_day=false_alarms_per_day)
        self.devices: dict[str | None, Sighting] = {}  # None: unknown, and without an address
        self.neighbours: OrderedDict[str, Sighting] = OrderedDict()
        self.bursts = 0
        self.poor_share = 0.0
        self._model, self._claim, self._pool = model, claim, pool
        self._verify = verify or claim is not None
        self._transmissions = Transmissions(model)
        model.claims(Bursts.from_rows([]), claim), model.judge(pool=pool)  # refuse bad options
        self._pools = Pools(lambda assessed: self._judge(assessed, pool=pool), pool)
        self._poor_reported = False

    def push(self, bursts: Bursts) -> list[Verdict | Event]:
        """The verdicts and events that these bursts complete."""
        if not len(bursts):
            return []
        self.bursts += len(bursts)
        singles = self._judge(assessed := self._model.assess(bursts), pool=1)
        reports: list[Verdict | Event] = [*self._pools.push(assessed)] if self._pool > 1 else []
        ends_s = ((bursts.position + bursts.length) / bursts.sample_rate).tolist()
        heard = heard_in(bursts, self._against_addresses(assessed, singles))
        for single, one, end_s in zip(singles, heard, ends_s, strict=True):
            if self._pool == 1:
                reports.append(single)
            self._note(one)
            for transmission in self._transmissions.add(one, end_s=end_s):
                reports += self._weigh(transmission)
        return reports

    def advance(self, stream_s: float) -> list[Verdict | Event]:
        """Say that no burst is still to come that starts before this time."""
        reports: list[Verdict | Event] = []
        if self._pools.waiting:
            waiting = self._pools.waiting.bursts
            late = waiting.position / waiting.sample_rate < stream_s - _LONGEST_POOL_S
            if late.any():
                reports += self._pools.release(np.isin(waiting.sender, waiting.sender[late]))
        for transmission in self._transmissions.close_before(stream_s):
            reports += self._weigh(transmission)
        return reports + ([] if math.isinf(stream_s) else [*self.alarms.advance(stream_s)])

    def flush(self) -> list[Verdict | Event]:
        """Report the short pools and open transmissions, as at the end of the stream."""
        return self.advance(math.inf)

    def _judge(self, assessed: Assessed, *, pool: int) -> list[Verdict]:
        claims = self._model.claims(assessed.bursts, self._claim) if self._verify else None
        return self._model.judge(pool=pool)(assessed, claims)

    def _against_addresses(self, assessed: Assessed, singles: list[Verdict]) -> list[Verdict]:
        """Each burst's verdict as ``verify`` gives it, or as ``identify`` if it has no address."""
        claims, held = self._model.claims(assessed.bursts, self._claim), list(singles)
        again = np.flatnonzero((claims != "") != self._verify)
        others = self._model.judge()(assessed[again], None if self._verify else claims[again])
        for index, verdict in zip(again, others, strict=True):
            held[index] = verdict
        return held

    def _note(self, heard: Heard) -> None:
        verdict = heard.verdict
        latest = Sighting(1, heard.stream_s, verdict.snr_db, verdict.verdict)
        if verdict.verdict == "unclaimed" and verdict.sender:
            earlier = self.neighbours.pop(verdict.sender, None)
            self.neighbours[verdict.sender] = latest
            if len(self.neighbours) > _LISTED_NEIGHBOURS:
                self.neighbours.popitem(last=False)
        else:
            name = verdict.claimed or (
                verdict.best if verdict.verdict in ("known", "unproven") else None
            )
            earlier = self.devices.get(name)
            self.devices[name] = latest
        latest.bursts += earlier.bursts if earlier else 0

    def _weigh(self, heard: Heard) -> list[Event]:
        poor = heard.verdict.verdict == "poor"
        events = [] if poor else self.alarms.add(heard)
        if heard.verdict.verdict != "unclaimed":
            self.poor_share += (poor - self.poor_share) / _POOR_MEMORY
        if self.poor_share > _POOR_HIGH and not self._poor_reported:
            self._poor_reported = True
            message = (
                "Most bursts are too poor to judge; check the antenna, the gain and for noise."
            )
            events.append(health("poor", message, share=self.poor_share))
        elif self.poor_share < _POOR_LOW and self._poor_reported:
            self._poor_reported = False
            events.append(health("recovered", "Bursts can be judged again.", share=self.poor_share))
        return events
