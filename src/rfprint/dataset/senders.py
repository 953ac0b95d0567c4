"""Which of the names in rtl_433's messages are senders, and which are one sender's aliases."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset.rtl433 import Message
from rfprint.support.arrays import Array

# A model's first of these is its id. Some decoders' `id` counts packets, beside a `from`.
_IDENTIFIERS = ("from", "id", "ERTSerialNumber", "from_id", "node", "serial", "address", "code")
# A simple remote's messages have one of these and no checksum. Its id may change with the button.
_BUTTON_KEYS = frozenset({"button", "cmd", "command", "data", "unit"})
_LEAST_CODES, _MOST_CODES = 3, 64  # from which a model's codes may be rolling, and surely are
_PRESS_S = 5.0  # a rolling code does not come again after this long


def sender_name(message: Message, *, rolling: bool = False) -> str:
    """``MODEL-ID``, with ``-chN`` if it has a channel. A ``rolling`` code is no id."""
    key = _identifier(message)
    own = None if key is None or (rolling and key == "code") else message[key]
    fields = ("", message["model"]), ("", own), ("ch", message.get("channel"))
    return "-".join(f"{mark}{value}" for mark, value in fields if value is not None)


def fixed_addresses(bursts: Bursts) -> Array:
    """Each burst's sender, or nothing where that names a button or a make, and not one radio."""
    loose = {text: has_loose_id(text) for text in set(bursts.message)}
    return np.where([loose[text] for text in bursts.message], "", bursts.sender)


def has_loose_id(message: str) -> bool:
    """Whether what rtl_433 decoded, as JSON, names a button or a make, and not one radio."""
    return bool(message) and _is_loose(json.loads(message))


def _identifier(message: Message) -> str | None:
    return next((key for key in _IDENTIFIERS if message.get(key) is not None), None)


def _is_loose(message: Message) -> bool:
    key = _identifier(message)
    nameless = key is None and "channel" not in message
    # The id of a decoder that the user wrote with -X is as the user meant it.
    pressed = message.keys().isdisjoint({"mic", "num_rows"}) and not _BUTTON_KEYS.isdisjoint(
        message
    )
    return nameless or pressed or key == "code"


class _Codes:
    """The codes of one model that has no other id: one for each radio, or else for each press."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[Hashable, float]] = {}
        self._recurring: set[str] = set()

    def count(self, name: str, stream: Hashable, time_s: float) -> None:
        first = self._first.setdefault(name, (stream, time_s))
        if first[0] != stream or abs(time_s - first[1]) > _PRESS_S:
            self._recurring.add(name)

    @property
    def may_roll(self) -> bool:
        return len(self._first) >= _LEAST_CODES and 4 * len(self._recurring) < len(self._first)

    @property
    def roll(self) -> bool:
        return len(self._first) >= _MOST_CODES and self.may_roll


class Senders:
    """A tally of names. Two decoders that keep claiming the same packages mean one sender."""

    def __init__(self, enrolled: Collection[str] = ()) -> None:
        self.messages: Counter[str] = Counter()
        self.prefer(enrolled)
        self._packages: Counter[str] = Counter()
        self._shared: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._models: dict[str, str] = {}
        self._checked: set[str] = set()
        self._codes: defaultdict[str, _Codes] = defaultdict(_Codes)  # by the name with no code
        self._codeless: dict[str, str] = {}

    def prefer(self, enrolled: Collection[str]) -> None:
        self._enrolled = {name.lower() for name in enrolled}

    def count(
        self,
        message: Message,
        package: dict[str, Message],
        *,
        exact: bool,
        when: tuple[Hashable, float],
    ) -> None:
        """Count a message, and add it to the ``package`` of those that bear the same time.

        ``when`` is its stream, and the seconds into that.
        """
        name, codeless = sender_name(message), sender_name(message, rolling=True)
        if name != codeless and name.lower() not in self._enrolled:
            if self._codes[codeless].roll:  # so that the tally does not grow for ever
                name = codeless
            else:
                self._codes[codeless].count(name, *when)
                self._codeless[name] = codeless
        self.messages[name] += 1
        self._models[name] = str(message["model"])
        if "mic" in message:
            self._checked.add(name)
        if name in package:
            return
        self._packages[name] += 1
        for other, earlier in package.items():
            # A whole second may hold two senders; then only a shared id shows that it is one.
            alike = exact or ("id" in message and earlier.get("id") == message["id"])
            if alike and earlier["model"] != message["model"]:
                self._shared[name][other] += 1
                self._shared[other][name] += 1
        package[name] = message

    def chosen(self, name: str) -> str:
        """Of a name and its aliases: the enrolled, else the commonest, else one with a checksum."""
        best = min([name, *self._aliases(name)], key=self._rank)
        if best != name:
            return self.chosen(best)
        codeless = self._codeless.get(name)
        if codeless and (self._codes[codeless].may_roll or codeless.lower() in self._enrolled):
            return codeless
        return name

    def of(self, package: Collection[str]) -> set[str]:
        """The senders behind the names in one package."""
        return set(map(self.chosen, set(package) - self._aliases(min(package, key=self._rank))))

    def doubtful(self) -> set[str]:
        """Names that came in a single message, as false decodes do, while others came again."""
        counts: Counter[str] = Counter()
        for name, count in self.messages.items():
            counts[self.chosen(name) if name in self._codeless else name] += count
        once = {name for name, count in counts.items() if count == 1}
        if len(once) == len(counts):
            return set()
        return {name for name in once if name.lower() not in self._enrolled}

    def _aliases(self, name: str) -> set[str]:
        return {
            other
            for other, count in self._shared[name].items()
            if 2 * count >= min(self._packages[name], self._packages[other])
        }

    def _rank(self, name: str) -> tuple[bool, bool, int, bool, str]:
        stranger = name.lower() not in self._enrolled
        # A lax decoder gives one name to senders that a stricter one tells apart.
        partners = [self._models[other] for other, n in self._shared[name].items() if n > 1]
        lax = len(set(partners)) < len(partners)
        return stranger, lax, -self._packages[name], name not in self._checked, name
