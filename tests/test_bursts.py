import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfprint import Bursts, RfprintError
from rfprint.io import open_input, write_bursts

ROWS = [np.full(size, size, np.complex64) for size in (3, 0, 5, 1, 4)]
PICKS = st.lists(st.integers(0, len(ROWS) - 1), max_size=6)


@given(PICKS, PICKS)
def test_rows_and_columns_stay_together_when_picked_and_joined(first, second):
    bursts = Bursts.from_rows(ROWS, position=range(len(ROWS)))
    joined = Bursts.concatenate([bursts[first], bursts[second]]).compact()
    assert joined.position.tolist() == first + second
    assert [row.tolist() for row in joined.rows()] == [ROWS[at].tolist() for at in first + second]
    assert len(joined.samples) == joined.size.sum()


def test_a_column_of_the_wrong_length_or_name_is_refused():
    with pytest.raises(RfprintError, match="for 5 bursts"):
        Bursts.from_rows(ROWS, device=["a", "b"])
    with pytest.raises(RfprintError, match="no column 'colour'"):
        Bursts.from_rows(ROWS, colour=1)


def test_measurements_of_any_names_are_joined_and_stored(tmp_path, monkeypatch):
    monkeypatch.setattr("rfprint.io.burst_files._PENDING_PARTS", 1)
    plain = Bursts.from_rows(ROWS[:1], sample_rate=1e6, carrier_hz=0.0)
    parts = [plain, *(plain.replace(measured=np.ones(1, [(name, "f4")])) for name in "ab"), plain]
    write_bursts(parts, tmp_path / "bursts.h5")
    for joined in Bursts.concatenate(parts), open_input(tmp_path / "bursts.h5"):
        assert joined.measured.dtype.names == ("a", "b")
        assert joined.measured.tolist() == [(0, 0), (1, 0), (0, 1), (0, 0)]
