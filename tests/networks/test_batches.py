import numpy as np
import pytest

torch = pytest.importorskip("torch")

from rfprint.features.gabor import gabor_image  # noqa: E402
from rfprint.features.tiles import RULES, cut_tiles, select_tiles  # noqa: E402
from rfprint.methods import make_method  # noqa: E402
from rfprint.methods.networks.examples import Examples, signal_power  # noqa: E402
from rfprint.methods.networks.inference import vote  # noqa: E402
from rfprint.methods.networks.training import member_shares, validation_splits  # noqa: E402


def tones(own_snr_db=np.inf, **changes):
    """200 tones of unit power, whose noise is to fill the upper half of the band."""
    settings = {"snr_range_db": (10.0, 10.0), "channel_rate": None, "seed": 0} | changes
    return Examples(
        waveforms=np.tile(np.exp(2j * np.pi * np.arange(256) / 8), (200, 1)).astype(np.complex64),
        labels=np.zeros(200, int),
        snr_db=np.full(200, own_snr_db),
        signal_power=np.ones(200),
        response=(np.fft.fftfreq(256) > 0).astype(np.float32),
        **settings,
    )


def added(examples, noise):
    return examples.batch(np.arange(200), noise) - examples.waveforms


@pytest.mark.parametrize(("own_snr_db", "power"), [(np.inf, 0.1), (13.0103, 0.05), (6, 0)])
def test_noise_is_filtered_and_tops_up_what_is_there(own_snr_db, power, rng):
    noise = added(tones(own_snr_db), rng)
    assert np.mean(np.abs(noise) ** 2) == pytest.approx(power, rel=0.03)
    assert np.abs(np.fft.fft(noise)[:, 128:]).max() < 1e-4


def test_snrs_spread_from_the_least_to_the_bursts_own(rng):
    noise = added(tones(30.0, snr_range_db=(9.0, 40.0)), rng)
    reached_db = -10 * np.log10(np.mean(np.abs(noise) ** 2, axis=1) + 1e-3)
    assert np.quantile(reached_db, [0, 0.5, 1]) == pytest.approx([9, 19.5, 30], abs=2)


def test_offline_draws_repeat_in_any_batch_and_online_ones_never(rng):
    examples, rows = tones(channel_rate=20e6), np.array([3, 7])
    np.testing.assert_allclose(examples.batch(rows, 2)[1], examples.batch(rows[1:], 2)[0], 1e-4)
    assert not np.allclose(examples.batch(rows, 2), examples.batch(rows, 3))
    assert not np.allclose(examples.batch(rows, rng), examples.batch(rows, rng))


def test_random_channels_differ_between_bursts(rng):
    faded = tones(snr_range_db=None, channel_rate=20e6).batch(np.arange(200), rng)
    assert np.angle(faded[:, 128]).std() > 0.1


def test_silence_between_pulses_does_not_count_as_signal():
    pulses = np.tile([2.0, 0, 0, 0], (1, 10))
    assert signal_power(pulses, np.array([np.inf]), keyed=True) == pytest.approx(4)


def test_tensors_get_the_same_noise_and_images_as_arrays():
    rows = np.arange(4)
    waveforms = tones().batch(rows, 0)
    tensor = tones().batch(rows, 0, xp=torch)
    np.testing.assert_allclose(tensor, waveforms, atol=1e-5)
    errors = np.abs(gabor_image(tensor, xp=torch).numpy().astype(int) - gabor_image(waveforms))
    assert errors.max() <= 1
    assert errors.mean() < 1e-3


@pytest.mark.parametrize("rule", RULES)
def test_tensors_give_the_same_tiles_as_arrays(rule, rng):
    images = gabor_image(rng.normal(size=(6, 96)).view(complex))
    tiles = select_tiles(images, rule=rule)
    twins = select_tiles(torch.asarray(images), rule=rule, xp=torch)
    np.testing.assert_array_equal(twins.corners, tiles.corners)
    np.testing.assert_array_equal(twins.passed, tiles.passed)
    pixels = cut_tiles(torch.asarray(images), twins, xp=torch)
    np.testing.assert_array_equal(pixels, cut_tiles(images, tiles))


@pytest.mark.parametrize("name", ["iq-cnn", "wisig-cnn", "cwt-cnn"])
@pytest.mark.parametrize("length", [8, 641])
def test_rivals_see_the_same_of_tensors_as_of_arrays(name, length, rng):
    method = make_method(name)
    method.length_, method.classes_ = length, np.array(["a", "b"])
    method.mean_, method.scale_ = 0.1, 2.0
    waveforms = rng.standard_normal((3, 2 * length), np.float32).view(np.complex64)
    inputs = method.prepare(waveforms)
    twins = method.prepare(torch.asarray(waveforms), torch)
    np.testing.assert_allclose(twins.values, inputs.values, atol=1e-3)
    assert method.build()(inputs.tensor(slice(None))).shape == (3, 2)


def test_the_vote_is_the_majority_with_ties_by_summed_probability(rng):
    probabilities = rng.dirichlet([0.3] * 5, size=(4, 500))
    scores = vote(list(np.log(probabilities + 1e-300)))
    for burst, members in enumerate(probabilities.swapaxes(0, 1)):
        votes = np.bincount(members.argmax(1), minlength=5)
        assert scores[burst].argmax() == max(
            range(5), key=lambda k: (votes[k], members[:, k].sum())
        )
    np.testing.assert_allclose(np.exp(scores).sum(1), 1, atol=1e-4)


def test_folds_and_quarters_are_disjoint_and_even(rng):
    labels = np.repeat([0, 1, 2], [100, 60, 1])
    splits = validation_splits(labels, folds=10, share=0.1, rng=rng)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(160))
    training, held = splits[3]
    assert np.bincount(labels[held]).tolist() == [10, 6]
    assert not set(training) & set(held)
    quarters = member_shares(labels, training, members=4, rng=rng)
    assert [len(quarter) for quarter in quarters] == [37] * 4
    assert set(np.concatenate(quarters)) == set(training)
    assert set(quarters[0]) & set(quarters[1]) == {160}  # the lone burst of its device
