import pytest

from rfprint.model import train
from rfprint.simulation import Fleet
from tests.live.air import Piped


@pytest.fixture(scope="session")
def wifi():
    """Five radios, the last of them a neighbour that is not enrolled, and a clone of the first."""
    *enrolled, neighbour = (radio.hardware for radio in Fleet("wifi", devices=5))
    hardware = [*enrolled, neighbour.replace(iq_gain_db=0.6, phase_noise_deg=0.8)]  # nobody's twin
    return Fleet("wifi", hardware=hardware, sample_rate=20e6, octets=40).with_clone(0)


@pytest.fixture(scope="session")
def wifi_model(wifi):
    return train(wifi.bursts(sessions=3, count=15, devices=range(4)))


@pytest.fixture(scope="session")
def sensors():
    return Fleet("ook", devices=3, sample_rate=250e3)


@pytest.fixture(scope="session")
def sensor_model(sensors):
    return train(sensors.bursts(sessions=3, count=6))


@pytest.fixture(scope="session")
def attack(wifi):
    """The enrolled radios, the neighbour and a clone that no age of the model would excuse."""
    fleet = wifi.with_clone(0, hardware=wifi[0].hardware.replace(iq_gain_db=2, iq_phase_deg=9))
    return fleet.record_shared(fleet.turns([*range(5), 6], count=12), session=7).capture


@pytest.fixture
def model_path(wifi_model, tmp_path):
    wifi_model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def piped(tmp_path):
    """Runs a watch on a named pipe in a thread, for as long as the test lasts."""
    running = []

    def start(model, **options):
        running.append(Piped(model, tmp_path / f"pipe{len(running)}", **options))
        return running[-1]

    yield start
    for each in running:
        each.end()
