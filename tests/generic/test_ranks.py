import numpy as np

from rfprint.dsp.ranks import median, ranked


def test_selection_agrees_with_sorting_whatever_the_ties():
    rng = np.random.default_rng(0)
    for count in (*range(1, 12), 100, 1001):
        for values in (rng.normal(size=count), rng.integers(3, size=count).astype(float)):
            assert median(values.copy()) == np.median(values)
            for rank in range(0, count, 1 + count // 10):
                assert ranked(values.copy(), rank) == np.sort(values)[rank]


def test_selection_stays_within_values_that_are_not_numbers():
    values = np.array([np.nan, 2, np.nan, 1, np.inf, np.nan, -np.inf])
    for rank in range(len(values)):
        padded = np.r_[7, values, 9]
        ranked(padded[1:-1], rank)
        assert (padded[0], padded[-1]) == (7, 9)
        np.testing.assert_array_equal(np.sort(padded[1:-1]), np.sort(values))
