"""Which of the names in rtl_433's messages are senders, and which are one sender's aliases."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection

from rfprint.dataset.rtl433 import Message

_IDENTIFIERS = ("id", "code", "address")  # a model's first of these is its id


def sender_name(message: Message) -> str:
    """``MODEL-ID``, with ``-chN`` if it has a channel."""
    own = next((message[key] for key in _IDENTIFIERS if message.get(key) is not None), None)
    fields = ("", message["model"]), ("", own), ("ch", message.get("channel"))
    return "-".join(f"{mark}{value}" for mark, value in fields if value is not None)


class Senders:
    """A tally of names. Two decoders that keep claiming the same packages mean one sender."""

    def __init__(self, enrolled: Collection[str] = ()) -> None:
        self.messages: Counter[str] = Counter()
        self.prefer(enrolled)
        self._packages: Counter[str] = Counter()
        self._shared: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._models: dict[str, str] = {}
        self._checked: set[str] = set()

    def prefer(self, enrolled: Collection[str]) -> None:
        self._enrolled = {name.lower() for name in enrolled}

    def count(self, message: Message, package: dict[str, Message], *, exact: bool) -> None:
        """Count a message, and add it to the ``package`` of those that bear the same time."""
        name = sender_name(message)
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
        return name if best == name else self.chosen(best)

    def of(self, package: Collection[str]) -> set[str]:
        """The senders behind the names in one package."""
        return set(map(self.chosen, set(package) - self._aliases(min(package, key=self._rank))))

    def doubtful(self) -> set[str]:
        """Names that came in a single message, as false decodes do, while others came again."""
        once = {name for name, count in self.messages.items() if count == 1}
        if len(once) == len(self.messages):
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
