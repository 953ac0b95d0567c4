"""Each device's fingerprint and protection, as train, enroll and inspect show them."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from rfprint.cli.output import print_table, say

if TYPE_CHECKING:
    from rfprint.hardware.estimates import Feature
    from rfprint.model import Model

_DEVICES_A_TABLE = 4
_LISTED = 20


def show_fingerprints(
    model: "Model", described: dict[str, Any], *, only: Collection[str] = (), list_all: bool = False
) -> None:
    """A table of fingerprints for each kind, and one of how well the devices are protected."""
    from rfprint.scoring.explanations import decimals

    devices = [each for each in described["devices"] if not only or each["name"] in only]
    listed = devices if list_all else devices[:_LISTED]

    def cell(device: dict[str, Any], name: str) -> str | None:
        value, tolerance = device["fingerprint"][name], device["tolerances"][name]
        if value is None or not tolerance:
            return None
        if name == "carrier_hz" and model.center_frequency:
            value, tolerance = device["frequency_hz"] / 1e6, tolerance / 1e6
        return f"{value:.{decimals(tolerance)}f} ± {tolerance:.{decimals(tolerance)}f}"

    def heading(feature: "Feature") -> str:
        unit = "MHz" if feature.name == "carrier_hz" and model.center_frequency else feature.unit
        return feature.label + f" ({unit})" * bool(unit)

    for kind, scorer in model.roster.kinds.items() if model.projection is None else ():
        own = [each for each in listed if each["kinds"][0] == kind]
        for first in range(0, len(own), _DEVICES_A_TABLE):
            some = own[first : first + _DEVICES_A_TABLE]
            rows = [
                [heading(each), *cells]
                for each in scorer.features
                if any(cells := [cell(device, each.name) for device in some])
            ]
            of_kind = f" of {kind}" if len(model.roster.kinds) > 1 else ""
            title = f"Fingerprints{of_kind}, ± one standard deviation of tolerance"
            headers = ["", *(f">{device['name']}" for device in some)]
            print_table(headers, rows, title=None if first else title)
    columns = {"same_model": ">twins", "clones": ">clones"}
    if any(each["protection"]["copies"] is not None for each in listed):
        columns["copies"] = ">cheap copies"
    shares = [
        [
            each["name"],
            *(None if own[key] is None else f"{own[key]:.0%}" for key in columns),
            own["remedy"],
        ]
        for each in listed
        if (own := each["protection"])
    ]
    headers = ["device", *columns.values(), "to lower that"]
    print_table(
        headers, shares, title="Impostors that one burst would not reject (lower is better)"
    )
    for each in listed:
        if why := each["protection"]["unprovable"]:
            say(f"{each['name']} is never proven; {why}.")
    if len(listed) < len(devices):
        say(f"And {len(devices) - len(listed)} more; 'rfprint inspect MODEL --all' lists each.")
