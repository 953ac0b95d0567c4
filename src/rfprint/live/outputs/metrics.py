"""How things stand, for Prometheus and other programs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rfprint.live.state.overview import Overview

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_STATES = ("stopped", "alarm", "fault", "warning", "waiting", "well")
_STATUSES = ("alarm", "suspect", "silent", "unproven", "proven", "heard", "unheard")
# Each key of the watch's record, with its metric's name and meaning.
_COUNTERS = {
    "samples": ("samples", "Samples received in this run, dropped ones included"),
    "dropped_samples": ("dropped_samples", "Samples dropped in this run"),
    "bursts": ("bursts", "Bursts heard in this run"),
    "alarms_raised": ("alarms_raised", "Alarms raised on this state"),
}
_GAUGES = {
    "floor_db": ("noise_floor_dbfs", "The noise floor"),
    "receiver_ppm": ("receiver_ppm", "By how much carriers read higher than at enrolment"),
    "poor_share": ("poor_ratio", "The share of bursts that were too poor to judge"),
}
_DEVICE_GAUGES = {
    "time_s": ("device_last_heard_timestamp_seconds", "When a device was last heard"),
    "snr_db": ("device_snr_db", "The SNR of a device's latest burst"),
}
_ALARM = "number", "kind", "device", "headline", "advice", "acknowledged", "time_s", "transmissions"
_DEVICE = "name", "status", "time_s", "bursts", "snr_db", "protection"
_EMITTER = (
    *("name", "kind", "addresses", "frequency_hz", "carrier_hz", "snr_db", "period_s", "time_s"),
    *("transmissions", "posing_as", "ignored"),
)


def status(overview: Overview) -> dict[str, Any]:
    """What ``/status.json`` holds."""
    lists = ("alarms", _ALARM), ("devices", _DEVICE), ("emitters", _EMITTER)
    receiver = "time_s", "source", "sample_rate", "stream_s", "faults", *_COUNTERS, *_GAUGES
    return {
        **overview.condition._asdict(),
        **{key: overview.watch.get(key) for key in receiver},
        **{
            name: [{key: each.get(key) for key in keys} for each in getattr(overview, name)]
            for name, keys in lists
        },
    }


def exposition(overview: Overview) -> bytes:
    """What ``/metrics`` holds."""
    (registry := CollectorRegistry()).register(_Snapshot(overview))
    return generate_latest(registry)


class _Snapshot(Collector):
    def __init__(self, overview: Overview) -> None:
        self._overview = overview

    def collect(self) -> Iterator[Metric]:
        overview, watch, devices = self._overview, self._overview.watch, self._overview.devices
        states = [([each], each == overview.condition.state) for each in _STATES]
        yield _gauge("state", "1 for the state that the watch is in", ["state"], states)
        faults = [([kind], 1) for kind in watch["faults"]]
        yield _gauge("fault", "1 for each active fault", ["kind"], faults)
        seen = [each["acknowledged"] for each in overview.alarms]
        alarms = [(["false"], seen.count(False)), (["true"], seen.count(True))]
        yield _gauge("alarms", "Active alarms", ["acknowledged"], alarms)
        yield _gauge(
            "emitters", "Emitters that are not enrolled", [], [([], len(overview.emitters))]
        )
        for key, (name, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"rfprint_{name}", meaning, value=watch[key])
        for key, (name, meaning) in _GAUGES.items():
            yield _gauge(name, meaning, [], [([], watch[key])])
        statuses = [([d["name"], word], d["status"] == word) for d in devices for word in _STATUSES]
        yield _gauge("device_status", "1 for a device's status", ["device", "status"], statuses)
        for key, (name, meaning) in _DEVICE_GAUGES.items():
            yield _gauge(name, meaning, ["device"], [([d["name"]], d.get(key)) for d in devices])


def _gauge(name: str, meaning: str, labels: list[str], rows: list[tuple[list[str], Any]]) -> Metric:
    """What is not known is left out."""
    gauge = GaugeMetricFamily(f"rfprint_{name}", meaning, labels=labels)
    for values, value in rows:
        if value is not None:
            gauge.add_metric(values, float(value))
    return gauge
