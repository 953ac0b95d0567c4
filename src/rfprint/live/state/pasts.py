"""Each device's past as records: its references and schedule, and its digests by the chunk."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rfprint.live.alarms.guards import Guard, Guards
from rfprint.live.alarms.replays import CHUNK
from rfprint.live.state.database import Records
from rfprint.scoring.digests import DIGEST, NO_DIGESTS


class Pasts:
    """Only what has changed is written out again."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._stored: dict[str, tuple[Guard, int, Records]] = {}  # and at which count of changes

    def restore(self, roles: Mapping[str, dict[str, Any]]) -> None:
        chunks = sorted((json.loads(name), facts) for name, facts in roles["digests"].items())
        for device, guard in self._guards.of.items():
            if own := {number: facts for (name, number), facts in chunks if name == device}:
                packed = (
                    zlib.decompress(base64.b64decode(each["packed"])) for each in own.values()
                )
                digests = np.concatenate([NO_DIGESTS, *(np.frombuffer(e, DIGEST) for e in packed)])
                guard.past.resume(digests, min(own))
            if (facts := roles["past"].get(device)) and facts["enrolment"] == guard.enrolment:
                guard.schedule.resume(facts["schedule"])
                for form, stored in facts["references"].items():
                    if reference := self._guards.reference(device, form):
                        reference.resume(stored)

    def records(self) -> Iterator[tuple[tuple[str, str], str]]:
        earlier, self._stored = self._stored, {}
        for device, guard in self._guards.of.items():
            was, changes, records = earlier.get(device, (None, -1, {}))
            if was is not guard or changes != guard.changes:
                records = _records(device, guard, records if was is guard else {})
            self._stored[device] = guard, guard.changes, records
            yield from records.items()


def _records(device: str, guard: Guard, earlier: Records) -> Records:
    references = {form: each.stored() for form, each in guard.references.items()}
    facts = {"enrolment": guard.enrolment, "schedule": guard.schedule.stored()}
    records = {("past", device): json.dumps(facts | {"references": references})}
    heard, last = guard.past.heard, next(reversed(earlier), None)  # which may have grown since
    for number, first in enumerate(range(0, len(heard), CHUNK), guard.past.forgotten):
        key = "digests", json.dumps([device, number])
        if key in earlier and key != last:
            records[key] = earlier[key]
        else:
            packed = base64.b64encode(zlib.compress(heard[first : first + CHUNK].tobytes(), 1))
            records[key] = json.dumps({"packed": packed.decode()})
    return records
