"""What every family must do, tried on each signal that it simulates."""

import re
from pathlib import Path

import numpy as np
import pytest

import rfprint
from rfprint import Bursts
from rfprint.receiver import find_bursts
from rfprint.signals import FAMILIES, families, family
from rfprint.simulation import Fleet

SIGNALS = [signal for each in families() for signal in each.waveforms]


@pytest.fixture(scope="module", params=SIGNALS)
def fleet(request):
    return Fleet(request.param, devices=3, seed=2)


@pytest.fixture(scope="module")
def bursts(fleet):
    return fleet.bursts(sessions=2, count=6)


def test_each_burst_is_found_where_it_was_sent_however_the_stream_is_cut(fleet, bursts, rng):
    recording = fleet.record(0, session=3, count=4)
    whole = find_bursts(recording.capture, bursts.front_end)
    symbol = fleet.waveform.sample_rate / fleet.waveform.bandwidth_hz
    starts = [sent.start for sent in recording.truth]
    np.testing.assert_allclose(whole.position, starts, atol=2 + 4 * symbol)
    if family(fleet.signal).addressed:
        assert set(whole.sender) == {fleet[0].address}

    detector = family(fleet.signal).detector(recording.sample_rate, bursts.front_end)
    cuts = np.sort(rng.integers(recording.sample_count, size=9))
    parts = [detector.push(block) for block in np.split(recording.samples, cuts)]
    cut = Bursts.concatenate([*parts, detector.flush()])
    np.testing.assert_array_equal(cut.position, whole.position)
    np.testing.assert_allclose(cut.carrier_hz, whole.carrier_hz, atol=1)


def test_no_family_recognises_anothers_signal(fleet):
    capture = fleet.record(0, count=4).capture
    assert {each for each in families() if each.recognizes(capture)} <= {family(fleet.signal)}


def test_waveforms_have_their_window(bursts):
    own = family(bursts.signal)
    rate = own.working_rate(bursts)
    window, _ = own.default_window(bursts, rate=rate)
    waveforms = own.condition(bursts, rate=rate, window=window)
    assert waveforms.shape == (len(bursts), window.length)
    assert np.isfinite(waveforms).all()
    assert own.noise_response(bursts, rate=rate, length=64).shape == (64,)


def test_an_estimator_measures_the_carrier_and_survives_saving(fleet, bursts, tmp_path):
    model = rfprint.train(bursts)
    model.save(tmp_path / "model")
    later = fleet.bursts(sessions=[3], count=3, devices=[1], front_end=model.front_end)
    values = model.estimates(later).values
    np.testing.assert_array_equal(
        rfprint.Model.load(tmp_path / "model").estimates(later).values, values
    )
    carrier_hz = values[:, model.describe()["features"].index("carrier_hz")]
    np.testing.assert_allclose(carrier_hz, fleet.link(1, session=3).carrier_hz, atol=1500)
    assert len(model.estimates(later[:0])) == 0


def test_bare_rows_are_synchronised_by_whatever_takes_them(fleet, bursts):
    bare = Bursts.from_rows(
        list(bursts.rows()), sample_rate=bursts.sample_rate, device=bursts.device
    )
    verdicts = rfprint.train(bursts).identify(bare)
    assert [verdict.best for verdict in verdicts] == bursts.device.tolist()
    assert "poor" not in {verdict.verdict for verdict in verdicts}


def test_a_simulated_signals_name_also_loads_it(fleet, tmp_path):
    path = fleet.record(0, count=3).write(tmp_path / "capture.sigmf-meta")
    found = rfprint.load(path, signal=fleet.signal)
    assert (len(found), found.signal) == (3, family(fleet.signal).name)


def test_no_name_is_compared_outside_the_families():
    names = "|".join([*FAMILIES, *SIGNALS])
    compared = re.compile(rf'(==|!=|\bin) \(?(None, )?"({names})"')
    source = Path(rfprint.__file__).parent
    outside = set(source.rglob("*.py")) - set((source / "signals").rglob("*.py"))
    assert not [path.name for path in outside if compared.search(path.read_text())]
