"""Cut and corrupted files give a result or the project's own error, and nothing else."""

import h5py
import numpy as np
import pytest

from rfprint import Bursts, RfprintError, io
from tests.io import savers

TRIALS = 40


def _lora(path, samples, rate):
    with h5py.File(path, "w") as file:
        file["data"], file["label"] = np.resize(samples.real, (2, 16384)), [[1, 2]]


SAVERS = savers.SAVERS | {
    "table.npz": lambda path, samples, rate: np.savez(
        path, iq=samples.reshape(4, -1), sample_rate=rate, device=list("aabb")
    ),
    "bursts.h5": lambda path, samples, rate: io.write_bursts(
        Bursts.from_rows(samples.reshape(4, -1), sample_rate=rate, device="a"), path
    ),
    "wisig.pkl": lambda path, samples, rate: savers.wisig(
        path, [[[[savers.stored(samples, "f8").reshape(4, -1, 2)]]]]
    ),
    "smorffi.csv": lambda path, samples, rate: savers.smorffi(
        path, samples.reshape(4, -1), [1, 1, 2, 2]
    ),
    "lora.h5": _lora,
}


def damaged(content, rng):
    """Cut short, with a piece missing, or with bytes changed, most often near the start."""
    content = bytearray(content)
    where = int(len(content) * rng.random() ** rng.choice([1, 3]))
    match rng.integers(5):
        case 0:
            del content[where:]
        case 1:
            del content[where : where + rng.integers(1, 20)]
        case 2:
            content[where : where + 4] = rng.choice([0, 255, 127]).item().to_bytes() * 4
        case _:
            for index in [where, *rng.integers(len(content), size=rng.integers(4))]:
                content[index] = rng.integers(256)
    return bytes(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAVERS)
def test_damage(name, rng, tmp_path):
    path = tmp_path / name
    SAVERS[name](path, savers.quantized(0.3 * rng.standard_normal((64, 2)) @ [1, 1j]), 1e6)
    content, refused = path.read_bytes(), 0
    for _ in range(TRIALS):
        path.write_bytes(damaged(content, rng))
        assert io.classify(path) in ("capture", "other")
        try:
            samples = io.open_input(path).samples
        except RfprintError as error:
            assert str(error).startswith(str(tmp_path)) and "\n" not in str(error)
            refused += 1
        else:
            assert samples.dtype == np.complex64 and np.isfinite(samples).all()
    assert refused
