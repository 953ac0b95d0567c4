import numpy as np
import pytest

from rfprint import io, live
from rfprint.io import Capture
from rfprint.io.blocks import Block
from rfprint.io.feed import Feed
from rfprint.io.pace import Pace
from rfprint.live.state.database import Request, leave_request
from rfprint.live.stream.receiver_health import ReceiverHealth
from rfprint.support.health import Health
from tests.live.air import events_in

RATE = 250_000


@pytest.fixture(scope="module")
def quiet(sensors):
    """Twelve seconds of the receiver's own noise."""
    level = sensors.record(0, session=7, count=1).samples[:5000].real.std()
    return np.random.default_rng(0).normal(0, level, 24 * RATE).view(complex)


def kinds(model, *stretches, **options):
    capture = Capture.from_samples(np.concatenate(stretches), sample_rate=RATE)
    return [each.kind for each in events_in(live.watch(model, capture, **options))][:-1]


def test_a_jammer_is_reported_from_the_first_sample_or_later(sensor_model, quiet):
    assert kinds(sensor_model, 20 * quiet[:RATE]) == ["raised_floor"]
    stream = quiet, 10 * quiet, 10 * quiet, quiet
    assert kinds(sensor_model, *stream) == ["raised_floor", "recovered"]


def test_constant_samples_and_constant_clipping_are_reported(sensor_model, quiet):
    assert kinds(sensor_model, np.full(len(quiet), 0.3 - 0.1j), quiet) == ["dead", "recovered"]
    clipped = io.decode(io.encode(quiet / quiet.std(), "cu8").tobytes(), "cu8")
    assert kinds(sensor_model, clipped) == ["clipping"]


def test_more_gain_is_no_jammer_while_the_devices_are_heard(sensors, sensor_model):
    air = sensors.record_shared(sensors.turns(count=4, period_s=1), session=7).samples
    assert kinds(sensor_model, 30 * air) == []


def through_a_feed(stored, format):
    feed = Feed(lambda into: None, sample_rate=RATE, lossy=True)
    for first in range(0, len(stored), 16_384):
        feed.put_bytes(stored[first : first + 16_384], format)
    items = feed.take(0)
    samples = np.concatenate([each.samples for each in items if isinstance(each, Block)])
    return samples, [each.kind for each in feed.health.news() if each.kind == "slipped"]


@pytest.mark.parametrize(
    ("format", "lost"), [("cu8", 1), ("cs8", 1), ("cs16", 1), ("cs16", 2), ("cs16", 3), ("cf32", 3)]
)
def test_a_stream_that_lost_bytes_is_put_back_in_step(sensors, format, lost):
    samples = sensors.record(1, session=7, count=9).samples
    samples = samples * np.exp(0.5j * np.arange(len(samples))) * 0.5 / abs(samples).max()
    stored = io.encode(samples, format).tobytes()
    assert through_a_feed(stored, format)[1] == []
    heard, news = through_a_feed(stored[:40_000] + stored[40_000 + lost :], format)
    assert news == ["slipped"]
    np.testing.assert_array_equal(heard[-30_000:], io.decode(stored, format)[-30_000:])


def test_no_real_recording_seems_to_have_slipped(real_data):
    paths = [*real_data.glob("sensors/*/train/*/*.cu8"), *real_data.glob("wifi/*/*.sc16")]
    assert len(paths) > 50
    assert not [path for path in paths if through_a_feed(path.read_bytes(), path.suffix[1:])[1]]


@pytest.fixture(scope="module")
def house(sensors):
    """Twelve seconds in which each device speaks, and the same with only the first."""
    turns = sensors.turns(count=12, period_s=0.4)
    return [
        sensors.record_shared([turn for turn in turns if turn[1] in heard], session=7).samples[
            : 12 * RATE
        ]
        for heard in (sensors.names, sensors.names[:1])
    ]


def test_a_watch_that_starts_under_a_jammer_says_so_though_a_device_is_heard(
    sensor_model, house, quiet, tmp_path
):
    def kinds_on_state(*stretches):
        return kinds(sensor_model, *stretches, state=tmp_path / "state")

    jammed = house[1] + 6 * quiet[: len(house[1])]
    assert kinds_on_state(house[0]) == []
    for _ in range(2):
        assert "raised_floor" in kinds_on_state(jammed)
    leave_request(tmp_path / "state", Request("acknowledge", "raised_floor"))
    assert "raised_floor" not in kinds_on_state(jammed) + kinds_on_state(jammed)
    assert "raised_floor" not in kinds_on_state(house[0], *[100 * house[0]] * 2)  # more gain


def test_a_new_gain_accepts_its_floor(sensor_model, quiet):
    for gain_db, fault in ((20.0, "raised_floor"), (40.0, None)):
        receiver = ReceiverHealth(Health(), sensor_model, RATE, gain_db)
        receiver.resume({"usual_floor_db": 10 * np.log10(quiet.var()), "gain_db": 20.0})
        receiver.look(Block(10 * quiet.astype(np.complex64), 0, np.nan, np.nan))
        receiver.judge({}, sensor_model.devices)
        assert receiver.fault == fault


def test_going_from_dead_to_jammed_is_no_recovery(sensor_model, quiet):
    stream = np.zeros(15 * RATE), 10 * quiet, 10 * quiet
    assert kinds(sensor_model, *stream) == ["dead", "raised_floor"]


def test_devices_outside_the_band_are_named(sensor_model, quiet):
    capture = Capture.from_samples(quiet[:RATE], sample_rate=RATE, center_frequency=868.3e6)
    event, ended = events_in(live.watch(sensor_model, capture))
    assert (event.kind, event.details["devices"]) == ("out_of_band", sensor_model.devices)
    assert ended.details["state"] == "fault"


@pytest.mark.parametrize(
    ("rate", "pause_s", "named"),
    [(1e6, 0, None), (1e6, 4, None), (1.024e6, 0, 1.024e6), (250e3, 0, 250e3)],
)
def test_the_rate_that_arrives_is_named_and_a_pause_is_no_rate(rate, pause_s, named, rng):
    pace, seen = Pace(1e6), set()
    for position in range(0, int(40 * rate), 2**17):
        due_s = position / rate
        pace.note(position, due_s + pause_s * (due_s > 14) + rng.uniform(0, 0.02))
        seen.add(pace.other_rate is not None)
    assert max(seen) == bool(named)
    assert (pace.other_rate or 0) == pytest.approx(named or 0, rel=0.01)


def test_a_wider_band_holds_more_noise_and_is_no_jammer(sensor_model):
    earlier = ReceiverHealth(Health(), sensor_model, RATE, None).usual_db
    wider = ReceiverHealth(Health(), sensor_model, 10 * RATE, None)
    wider.resume({"usual_floor_db": earlier, "sample_rate": RATE})
    assert wider.usual_db == pytest.approx(earlier + 10)
