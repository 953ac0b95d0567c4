"""What a model file's state holds, and how an older one is brought up to date.

docs/files.md describes each key. The names here are the file's, and stay when attributes change.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]

FORMAT_VERSION = 2

# Each stored key, and the attribute that takes it. An absent key leaves that at its default.
MODEL = {
    "working_rate_hz": "sample_rate",
    "capture_rate_hz": "capture_rate",
    "lowest_rate_hz": "lowest_rate",
    "center_frequency_hz": "center_frequency",
    "false_rejection_rate": "false_rejection_rate",
    "addresses": "senders",
    "simulated": "simulated",
}


def stored(keys: dict[str, str], part: object) -> State:
    return {key: getattr(part, attribute) for key, attribute in keys.items()}


def restored(keys: dict[str, str], state: State) -> State:
    return {attribute: state[key] for key, attribute in keys.items() if key in state}


def migrated(state: State, version: int) -> State:
    """A state of any released version, as the present one."""
    for step in _MIGRATIONS[version - 1 :]:
        step(state)
    return state


def _from_1(state: State) -> None:
    state["working_rate_hz"] = state.pop("sample_rate")
    for name in ("capture_rate", "lowest_rate", "center_frequency"):
        state[f"{name}_hz"] = state.pop(name)
    state["addresses"] = state.pop("senders")
    if state["method"]["name"] == "physical":
        own = state["method"]["state"]
        state["scorer"] = own.pop("scorer")
        own["estimator"] = own.pop("keying") or {"frequency_hz": own["center_frequency"]}
        own["front_end"] = state["front_end"]


_MIGRATIONS: list[Callable[[State], None]] = [_from_1]
