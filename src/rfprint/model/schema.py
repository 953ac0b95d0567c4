"""What a model file's state holds, and how an older one is brought up to date.

docs/files.md describes each key. The names here are the file's, and stay when attributes change.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rfprint.hardware.estimates import ONE_KIND, Feature
from rfprint.scoring import Enrolment, NoiseModel, Roster, Scorer
from rfprint.scoring.digests import DIGEST
from rfprint.support.arrays import Array

State: TypeAlias = dict[str, Any]

FORMAT_VERSION = 3

# Each stored key, and the attribute that takes it. An absent key leaves that at its default.
MODEL = {
    "working_rate_hz": "sample_rate",
    "capture_rate_hz": "capture_rate",
    "lowest_rate_hz": "lowest_rate",
    "center_frequency_hz": "center_frequency",
    "false_rejection_rate": "false_rejection_rate",
    "false_acceptance_rate": "false_acceptance_rate",
    "addresses": "senders",
    "ssids": "ssids",
    "noise_density": "noise_density",
    "simulated": "simulated",
}
FEATURE = {
    key: key
    for key in (
        *("name", "label", "unit", "spread", "drift", "tolerance", "proportional_above"),
        *("imitable", "per_receiver_ppm", "lasts", "odd", "replaces"),
    )
}
NOISE = {"scale": "scale", "floor": "floor", "dof": "dof"}
SESSIONS = {
    key: key
    for key in (
        *("device", "session", "receiver", "left_out", "bursts", "time_s", "snr_db"),
        *("mean", "variance", "burst_variance", "wander", "unrest"),
    )
}


def stored(keys: dict[str, str], part: object) -> State:
    return {key: getattr(part, attribute) for key, attribute in keys.items()}


def restored(keys: dict[str, str], state: State) -> State:
    return {attribute: state[key] for key, attribute in keys.items() if key in state}


def stored_roster(roster: Roster) -> list[State]:
    return [
        {
            "kind": kind,
            "features": [stored(FEATURE, feature) for feature in scorer.features],
            "noise": stored(NOISE, scorer.noise),
            "sessions": stored(SESSIONS, scorer.enrolment),
        }
        for kind, scorer in roster.kinds.items()
    ]


def restored_roster(kinds: list[State]) -> Roster:
    return Roster(
        {
            each["kind"]: Scorer(
                [Feature(**restored(FEATURE, feature)) for feature in each["features"]],
                NoiseModel(**restored(NOISE, each["noise"])),
                Enrolment(**restored(SESSIONS, each["sessions"])),
            )
            for each in kinds
        }
    )


def stored_digests(digests: dict[str, Array]) -> list[State]:
    fields = DIGEST.names or ()
    return [{"device": name} | {key: own[key] for key in fields} for name, own in digests.items()]


def restored_digests(stored: list[State]) -> dict[str, Array]:
    digests = {}
    for columns in stored:
        own = digests[columns["device"]] = np.zeros(len(columns["size"]), DIGEST)
        for key in DIGEST.names or ():
            own[key] = columns[key]
    return digests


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
    if state["front_end"]["window_s"] or not state["front_end"]["detector"]:
        # It was the only detector then, and what the model was measured with.
        state["front_end"]["detector"] = "sliding"
    if state["method"]["name"] == "physical":
        own = state["method"]["state"]
        state["scorer"] = own.pop("scorer")
        own["estimator"] = {"frequency_hz": own["center_frequency"]}
        if kind := own.pop("keying"):
            _part_widths(kind["features"], state["scorer"])
            # Bursts were measured at three times their band, and pulses at twelve.
            wanted_hz = kind["band_hz"] * (12 if len(kind["pulses_s"]) else 3)
            rate_hz = state["capture_rate_hz"] / max(int(state["capture_rate_hz"] / wanted_hz), 1)
            own["estimator"] = {"kinds": [kind | {"name": ONE_KIND, "rate_hz": rate_hz}]}
        own["front_end"] = state["front_end"]
    else:
        own = state["method"]["state"]
        own["training_accuracy_"] = None
        if "weights_" in own:
            own |= {"mean_": 0.0, "scale_": 1.0, "chosen_": {"center": False}}
            if "tile_facts_" in own:
                own["chosen_"] |= {"image": "power", "disjoint": True, "match_band": False}
        else:
            own["chosen_"]["remove_phase"] = True
            own["chosen_"] |= {"out_of_band": False} if "scales" in own["chosen_"] else {}
    scorer = state.pop("scorer")
    sessions = scorer.pop("enrolment")
    count = len(sessions["device"])
    sessions |= {"receiver": np.full(count, "", object), "left_out": np.zeros(count, bool)}
    # Its wander was a floor on drift, with no test against chance.
    sessions |= {"unrest": sessions["wander"], "wander": np.full_like(sessions["wander"], np.nan)}
    for feature in scorer["features"]:
        if feature["name"] == "carrier_hz":
            feature["per_receiver_ppm"] = (state["center_frequency_hz"] or 0) / 1e6
    state["kinds"] = [{"kind": ONE_KIND, "sessions": sessions, **scorer}]


def _part_widths(measured: list[State], scorer: State) -> None:
    """One pulse width served clipped and unclipped bursts, so it stands for both of today's."""
    names = [feature["name"] for feature in scorer["features"]]
    if "pulse_width_us" not in names:
        return
    column = names.index("pulse_width_us")
    for features in (measured, scorer["features"]):
        features.append(features[column] | {"name": "clipped_width_us"})
    for table, dimensions in ((scorer["noise"], 1), (scorer["enrolment"], 2)):
        for key, values in table.items():
            if values.ndim == dimensions:
                table[key] = np.concatenate([values, values[..., [column]]], axis=-1)


def _from_2(state: State) -> None:
    state["digests"] = []


_MIGRATIONS: list[Callable[[State], None]] = [_from_1, _from_2]
