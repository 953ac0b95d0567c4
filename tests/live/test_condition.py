"""A watch looks well only while it has earned that."""

import time

from rfprint.live import Monitor
from rfprint.live.condition import Condition
from rfprint.support.events import health
from tests.live.air import events_of, on_air


def test_each_way_of_being_unwell(wifi, wifi_model):
    sent = [wifi.bursts(sessions=[7], count=20, devices=[index]) for index in (0, 5)]
    monitor = Monitor(wifi_model)

    def state(receiving=True):
        return Condition.of(monitor, receiving=receiving).state

    assert (state(receiving=False), state()) == ("waiting", "waiting")
    events_of(monitor, on_air(sent, [0] * 4, period_s=2))
    assert state() == "well"
    monitor.health.fail("source", health("stalled", "Nothing comes."))
    assert state() == "fault"
    monitor.health.recover("source")
    monitor.advance(100)
    assert state() == "warning"  # too few were heard for it to count as silent
    events_of(monitor, on_air(sent, [0, 1] * 20, start_s=100))
    assert state() == "alarm"
    list(monitor.alarms.acknowledge(1))
    assert state() == "warning"


def test_a_report_goes_stale():
    facts = {"state": "well", "summary": "All is well.", "time_s": time.time()}
    states = [Condition.reported(facts, facts["time_s"] + age_s).state for age_s in (5, 60, -60)]
    assert states == ["well", "stopped", "stopped"]
