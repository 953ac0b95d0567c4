import numpy as np
import pytest

import rfprint
from rfprint.bursts import Bursts
from rfprint.features.keying import KeyingEstimator

# Each make's keying, number of bits and settings, and the name that its kind should get.
MAKES = {
    "bell": ("ook", 24, {"coding": "width"}, "on-off, pulse width, 240 µs"),
    "slow bell": ("ook", 24, {"coding": "width", "unit": 70}, "on-off, pulse width, 280 µs"),
    "thermometer": ("ook", 36, {"coding": "position"}, "on-off, pulse position, 240 µs"),
    "gauge": ("ook", 48, {"coding": "manchester", "unit": 100}, "on-off, Manchester, 400 µs"),
    "door": ("ook", 120, {"coding": "level", "unit": 40}, "on-off, level, 160 µs"),
    "tyre": ("fsk", 160, {}, "FSK, 12 kBd, ±20 kHz"),
    "meter": ("fsk", 160, {"deviation_hz": 35e3}, "FSK, 12 kBd, ±35 kHz"),
    "slow meter": ("fsk", 160, {"unit": 40}, "FSK, 6.2 kBd, ±20 kHz"),
}


def sent(bench, make, *, count=6, **flaws):
    keying, bits, settings, _ = MAKES[make]
    packets = [getattr(bench, keying)(bench.bits(bits), **settings, **flaws) for _ in range(count)]
    return bench.bursts(packets, noise=1e-3).replace(device=make)


@pytest.fixture(scope="module")
def house(lasting_bench):
    return Bursts.concatenate([sent(lasting_bench, make) for make in MAKES])


@pytest.mark.parametrize("labelled", [True, False])
def test_each_make_is_one_kind_whatever_its_bits_and_flaws(bench, house, labelled):
    estimator = KeyingEstimator().fit(house if labelled else house.replace(device=""))
    assert len(estimator.kinds) == len(MAKES)
    names = set()
    for make, (*_, name) in MAKES.items():
        (kind,) = set(estimator.measure(sent(bench, make, clock_ppm=9000)).kinds)
        assert kind.split(", ")[::2] == name.split(", ")[::2]
        names.add(kind)
    assert len(names) == len(MAKES)


@pytest.mark.parametrize("make", MAKES)
def test_a_make_that_was_not_learned_has_no_kind_until_it_is(house, make):
    own, others = house[house.device == make], house[house.device != make]
    estimator = KeyingEstimator().fit(others)
    before = estimator.measure(others)
    assert set(estimator.measure(own).kinds) == {""}
    estimator.extend(own)
    assert set(estimator.measure(own).kinds) == {estimator.kinds[-1].name}
    after = estimator.measure(others)
    assert after.kinds.tolist() == before.kinds.tolist()
    np.testing.assert_array_equal(after.values[:, : before.values.shape[1]], before.values)


@pytest.mark.parametrize("make", ["bell", "thermometer", "gauge"])
def test_random_bits_at_the_same_rate_have_no_kind(bench, house, make):
    estimator = KeyingEstimator().fit(house[house.device == make])
    unit = MAKES[make][2].get("unit", 60)
    random = bench.bursts(
        [bench.ook(bench.bits(120), coding="level", unit=unit) for _ in range(30)]
    )
    assert set(estimator.measure(random).kinds) == {""}


def test_a_device_may_send_two_kinds_and_one_of_a_third_may_join(bench, house, tmp_path):
    two = house[np.isin(house.device, ["bell", "gauge"])].replace(device="station")
    model = rfprint.train(two)
    assert {each.verdict for each in model.identify(sent(bench, "tyre"))} == {"unknown"}
    model.enroll(house[house.device == "tyre"])
    model.save(tmp_path / "model")
    later = Bursts.concatenate([sent(bench, make, count=2) for make in ("bell", "gauge", "tyre")])
    verdicts = rfprint.Model.load(tmp_path / "model").identify(later)
    assert [each.best for each in verdicts] == ["station"] * 4 + ["tyre"] * 2
    assert {each.verdict for each in verdicts} <= {"known", "unproven"}


def test_a_neighbour_in_a_devices_folder_is_not_learned(bench, house):
    neighbour = bench.bursts([bench.fsk(bench.bits(160))] * 3, carrier_hz=-60e3)
    bursts = Bursts.concatenate([house[house.device == "bell"], neighbour]).replace(device="bell")
    assert [kind.keying for kind in KeyingEstimator().fit(bursts).kinds] == ["ook"]


def test_one_burst_of_an_enrolled_neighbour_does_not_lend_a_device_its_kind(bench, house):
    stray = sent(bench, "tyre", count=1).replace(device="bell")
    model = rfprint.train(Bursts.concatenate([house, stray]))
    assert {each.verdict for each in model.verify(sent(bench, "tyre"), claim="bell")} == {
        "mismatch"
    }


def test_real_fsk_with_a_long_lead_in_is_not_excused_as_broken_pulses(real_data):
    household = real_data / "sensors" / "household"
    model = rfprint.train(rfprint.load(household / "train" / "remote", device="remote"))
    stranger = rfprint.load(household / "strangers" / "fsk-weather", labelled=False)
    assert [each.verdict for each in model.identify(stranger)] == ["unknown"] * 2


def test_no_two_real_makes_share_a_kind(real_data):
    folders = sorted((real_data / "sensors" / "household" / "train").iterdir())
    parts = [rfprint.load(each, labelled=False).replace(device=each.name) for each in folders]
    bursts = Bursts.concatenate(parts)
    estimates = KeyingEstimator().fit(bursts).measure(bursts)
    judged = (estimates.kinds != "") & (estimates.causes == "")
    assert judged.mean() > 0.9
    pairs = set(zip(bursts.device[judged], estimates.kinds[judged], strict=True))
    assert len(pairs) == len(set(estimates.kinds[judged])) == 9  # the fob's wake-up is its second
