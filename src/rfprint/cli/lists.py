"""Options that take several values at once, as in ``--snr 9 15 30``."""

import re
from typing import Any

from typer.core import TyperCommand

from rfprint.methods import METHODS

# The first word that is not of an option's kind ends its list, so DATA may follow.
_VALUES = {
    "--method": re.compile("|".join([*METHODS.own, r"[\w.]+:[\w.]+"])),
    "--shots": re.compile(r"\d+"),
    "--snr": re.compile(r"[+-]?(\d+\.?\d*|\.\d+)|original"),
}


class ListsCommand(TyperCommand):
    """Reads ``--snr 9 15`` and ``--snr 9,15`` as ``--snr 9 --snr 15``."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        listing = None
        for word in args:
            values = word.split(",")
            if listing and all(map(_VALUES[listing].fullmatch, values)):
                if spread[-1] == listing:
                    spread.pop()
                spread += [f"{listing}={value}" for value in values]
            else:
                spread.append(word)
                listing = word if word in _VALUES else None
        return super().parse_args(ctx, spread)
