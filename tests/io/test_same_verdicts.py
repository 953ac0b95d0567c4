import numpy as np
import pytest

from rfprint import load, train
from rfprint.simulation import Fleet
from tests.io import savers


def test_one_capture_gives_the_same_verdicts_in_every_format(tmp_path):
    fleet = Fleet("wifi", devices=3)
    model = train(fleet.bursts(count=20))
    schedule = fleet.turns(count=2)
    samples = fleet.record_shared(schedule).samples
    samples = savers.quantized(samples * 0.95 / np.abs(samples).max())
    verdicts = {}
    for name, save in savers.SAVERS.items():
        save(tmp_path / name, samples, 40e6)
        bursts = load(tmp_path / name, rate=40e6, labelled=False, front_end=model.front_end)
        bursts = bursts.replace(time_s=np.nan)  # only some formats record it
        verdicts[name] = [verdict.to_dict() | {"file": ""} for verdict in model.identify(bursts)]
    first = verdicts["x.cu8"]
    assert [verdict["best"] for verdict in first] == [device for _, device in schedule]
    for name, others in verdicts.items():
        assert others == [pytest.approx(verdict) for verdict in first], name
