import numpy as np
import pytest

from rfprint import io, live
from rfprint.io import Capture
from rfprint.io.blocks import Block
from rfprint.io.feed import Feed
from tests.live.air import events_in

RATE = 250_000


@pytest.fixture(scope="module")
def quiet(sensors):
    """Twelve seconds of the receiver's own noise."""
    level = sensors.record(0, session=7, count=1).samples[:5000].real.std()
    return np.random.default_rng(0).normal(0, level, 24 * RATE).view(complex)


def kinds(model, *stretches):
    capture = Capture.from_samples(np.concatenate(stretches), sample_rate=RATE)
    return [each.kind for each in events_in(live.watch(model, capture))][:-1]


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
    return samples, [each.kind for each in events_in(items) if each.kind == "slipped"]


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
