import pytest

from rfprint.model import train
from rfprint.simulation import Fleet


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
