import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-real-data",
        action="store_true",
        help="fail where a test on real recordings would skip",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return unskipped((yield), item.config, "real_data" in item.fixturenames)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A module that skips as a whole lists no tests, so its text must tell."""
    is_module = isinstance(collector, pytest.Module)
    is_real = is_module and b"real_data" in collector.path.read_bytes()
    return unskipped((yield), collector.config, is_real)


def unskipped(report, config, is_real):
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and is_real and config.getoption("--require-real-data"):
        report.outcome = "failed"
        report.longrepr = f"A test on real recordings did not run. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("RFPRINT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real recordings are absent; point RFPRINT_DATA at them")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)
