"""Sensors of several makes that share one band, each sending on its own schedule."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from rfprint.simulation.fleet import Device, Fleet
from rfprint.simulation.link import Link

HOUSEHOLD = "household"  # as a signal's name

_REPEATS = 3
_REPEAT_GAP_S = 0.03
_STAGGER_S = 0.23  # between the sensors' first transmissions


class _Sensor(NamedTuple):
    name: str
    signal: str
    settings: dict[str, Any]
    carrier_hz: float  # where its make is tuned
    period_s: float  # real ones take a minute, which would only fill the disk with noise


_THERMOMETER = {"coding": "position", "unit_s": 400e-6}
_SENSORS = (
    _Sensor("porch", "ook", _THERMOMETER, 70e3, 1.3),
    _Sensor("attic", "ook", _THERMOMETER, 170e3, 1.7),
    _Sensor("doorbell", "ook", {"coding": "width", "unit_s": 250e-6}, -50e3, 1.9),
    _Sensor("power-meter", "fsk", {"deviation_hz": 20e3}, -170e3, 1.1),
)


class Household(Fleet):
    """Two thermometers of one model, a doorbell and a power meter, heard at 500 kS/s."""

    def __init__(self, *, seed: int = 0, sample_rate: float = 500e3, **settings: Any) -> None:
        count = len(_SENSORS)
        common = {"devices": count, "seed": seed, "sample_rate": sample_rate, **settings}
        super().__init__(_SENSORS[0].signal, **common | _SENSORS[0].settings)
        self._makes = [Fleet(each.signal, **common | each.settings) for each in _SENSORS]
        radios = []
        for index, (sensor, make) in enumerate(zip(_SENSORS, self._makes, strict=True)):
            carrier_ppm = 1e6 * sensor.carrier_hz / make.waveform.center_frequency
            hardware = make[index].hardware.replace(carrier_ppm=carrier_ppm)
            radios.append(dataclasses.replace(make[index], name=sensor.name, hardware=hardware))
        self.radios, self._named = tuple(radios), {radio.name: radio for radio in radios}

    def link(self, device: Device, *, session: int = 0) -> Link:
        link = super().link(device, session=session)
        return dataclasses.replace(link, waveform=self._makes[link.radio.key[0]].waveform)

    def turns(
        self,
        devices: Sequence[Device] | None = None,
        *,
        count: int,
        start_s: float | None = None,
        period_s: float | None = None,
    ) -> list[tuple[float, Device]]:
        """Each sensor's bursts, in threes, for as long as the slowest takes to send ``count``."""
        end_s = count / _REPEATS * (period_s or max(each.period_s for each in _SENSORS))
        turns: list[tuple[float, Device]] = []
        for device in self.names if devices is None else devices:
            make, clone = self[device].key
            own_s = period_s or _SENSORS[make].period_s
            repeat_s = self._makes[make].waveform.longest_s + _REPEAT_GAP_S
            first_s = _STAGGER_S * (1 + make) + clone * own_s / 2 + (start_s or 0)
            turns += [
                (first_s + sent * own_s + repeat * repeat_s, device)
                for sent in range(max(round(end_s / own_s), 1))
                for repeat in range(_REPEATS)
            ]
        return sorted(turns)
