"""`rfprint watch` on a busy Bluetooth LE channel, from a pipe."""

from benchmarks.system_watch import _speed, _stored
from rfprint.model import train
from rfprint.simulation import Fleet


def run(passes=40):
    fleet = Fleet("ble", sample_rate=4e6)
    model = train(fleet.bursts(sessions=3, count=40))
    schedule = fleet.turns(count=125, period_s=1 / 1000)
    stream = _stored(fleet.record_shared(schedule, session=5, duration_s=1.0), "cs16")
    what = "Bluetooth LE at 4 MS/s, 1,000 packets a second"
    yield _speed(what, model, stream, passes, target=5)
