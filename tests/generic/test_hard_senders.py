"""Senders and receptions that a plain slicer gets wrong."""

import numpy as np
import pytest

import rfprint
from rfprint.bursts import FrontEnd
from rfprint.features.keying import KeyingEstimator
from rfprint.receiver import find_bursts

ACCEPTED = {"match", "unproven"}
IDENTITY = [1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 0, 1] * 2


def heard(bench, samples, **columns):
    capture = rfprint.Capture.from_samples(
        samples.astype(np.complex64), sample_rate=bench.rate, center_frequency=433.92e6
    )
    return find_bursts(capture, FrontEnd("any", "band")).replace(**columns)


def remote(bench, count=8, **flaws):
    flaws = {"unit": 80, "restarts": True, "pull_hz": 3000, "ramp": 8} | flaws
    return [bench.ook(np.array(IDENTITY), **flaws) for _ in range(count)]


def press(bench, packets, **options):
    return bench.stream(packets, gap=2000, lead=20_000, **{"noise": 1e-4} | options)[0]


def enrolled(bench, **options):
    samples = np.concatenate([press(bench, remote(bench), **options) for _ in range(3)])
    return rfprint.train(heard(bench, samples, device="remote"))


def words(model, bursts):
    return [each.verdict for each in model.verify(bursts, claim="remote")]


def overloaded(samples, over_db):
    return (10 ** (over_db / 20) * samples).astype("c8").view("f4").clip(-1, 1).view("c8")


def test_a_broken_repeat_is_poor_beside_good_ones_and_a_stranger_by_itself(bench):
    model, packets = enrolled(bench), remote(bench)
    for index in (2, 5):  # whole, even pulses, but with gaps where the protocol has none
        packets[index] = packets[index] * (np.arange(len(packets[index])) % 200 < 150)
    found = heard(bench, press(bench, packets))
    assert len(set(found.transmission)) == 1
    judged = words(model, found)
    assert [index for index, word in enumerate(judged) if word not in ACCEPTED] == [2, 5]
    assert judged[2] == judged[5] == "poor"
    other = bench.ook(np.array(IDENTITY), unit=55, restarts=True)
    assert words(model, heard(bench, press(bench, [other] * 3))) == ["mismatch"] * 3


@pytest.mark.parametrize("unit", [3.3, 4, 6])
def test_pulses_of_a_few_samples_are_timed(bench, unit):
    def sent(**flaws):
        packets = [
            bench.ook(bench.bits(150), coding="manchester", unit=unit, ramp=2, **flaws)
            for _ in range(6)
        ]
        return heard(bench, press(bench, packets, noise=2e-3))

    estimator = KeyingEstimator().fit(sent())
    found = estimator.measure(sent(clock_ppm=5000))
    assert found.cause.tolist() == [""] * 6
    assert found.values[:, 1] == pytest.approx(5000, abs=300)


@pytest.mark.parametrize("period_s", [0.6, 0.25])
def test_a_carrier_that_swings_by_100_khz_is_one_transmission_of_its_device(bench, period_s):
    model, samples = enrolled(bench), press(bench, remote(bench, 12), noise=0)
    hertz = -50e3 * (
        1 - np.cos(2 * np.pi * (np.arange(len(samples)) / bench.rate - 0.08) / period_s)
    )
    swung = samples * np.exp(2j * np.pi * np.cumsum(hertz) / bench.rate)
    found = heard(bench, swung + bench.noise(len(samples), 1e-4))
    assert (len(found), len(set(found.transmission))) == (12, 1)
    assert set(words(model, found)) <= ACCEPTED


@pytest.mark.parametrize("over_db", [17, 20])
def test_overload_refuses_no_device_and_excuses_no_impostor(bench, over_db):
    model = enrolled(bench)
    own = heard(bench, overloaded(press(bench, remote(bench)), over_db))
    assert own.overload_db == pytest.approx(over_db, abs=2)
    verdicts = model.verify(own, claim="remote")
    assert {each.verdict for each in verdicts} <= ACCEPTED
    assert all("lower the gain" in each.reason for each in verdicts if each.verdict != "match")
    for flaws in ({"clock_ppm": 20_000}, {"restarts": False, "pull_hz": 0}):
        impostor = heard(bench, overloaded(press(bench, remote(bench, **flaws)), over_db))
        assert set(words(model, impostor)) == {"mismatch"}


def test_a_message_has_the_symbols_and_phases_that_were_sent_even_from_a_copy(bench):
    model = enrolled(bench)
    for restarts in (True, False):
        packet = bench.ook(np.array(IDENTITY), unit=80, restarts=restarts)
        found = heard(bench, press(bench, [packet]))
        estimates = model.estimates(found)
        (message,) = estimates.message
        assert bool(estimates.kind[0]) == restarts
        assert message.protocol == "on-off, pulse width, 320 µs"
        assert message.symbols[::2].tolist() == IDENTITY
        assert message.times_s * bench.rate == pytest.approx(240 * np.arange(25), abs=1)
        left = message.phases * np.exp(2j * np.pi * (found.carrier_hz - 31e3) * message.times_s)
        assert abs(np.mean(left * packet[60 + 240 * np.arange(25)].conj())) > 0.99


def test_a_protocol_holds_for_one_band(bench):
    bursts = heard(bench, press(bench, remote(bench)))
    estimator = KeyingEstimator().fit(bursts)
    estimator.extend(bursts.replace(center_frequency=868.3e6))
    assert [round(kind.frequency_hz / 1e6) for kind in estimator.kinds] == [434, 868]


def test_real_pulses_of_four_samples_are_judged(real_data):
    valve = real_data / "sensors" / "hard"
    model = rfprint.train(rfprint.load(valve / "train" / "valve", device="remote"))
    judged = words(model, rfprint.load(valve / "test" / "valve", labelled=False))
    assert np.isin(judged, list(ACCEPTED)).mean() > 0.95


def test_no_real_household_device_is_refused_under_overload(real_data, bench):
    household = real_data / "sensors" / "household"
    model, verdicts = rfprint.train(rfprint.load(household / "train")), []
    for path in sorted((household / "test").glob("*/*.cu8")):
        found = heard(bench, overloaded(rfprint.read(path).samples, 17))
        verdicts += model.verify(found, claim=path.parent.name)
    assert np.mean([each.verdict == "mismatch" for each in verdicts]) <= 0.03


@pytest.mark.parametrize("both_enrolled", [True, False])
def test_a_second_type_of_message_is_its_devices(bench, both_enrolled):
    def short(count):
        flaws = {"unit": 80, "restarts": True, "clock_ppm": -2000, "widening": 5, "pull_hz": 3000}
        return [bench.ook(np.array(IDENTITY[:16]), ramp=8, **flaws) for _ in range(count)]

    sent = [remote(bench), remote(bench), *[short(4)] * both_enrolled]
    samples = np.concatenate([press(bench, packets) for packets in sent])
    model = rfprint.train(heard(bench, samples, device="remote"))
    assert len(model.roster.kinds) == 1 + both_enrolled
    assert set(words(model, heard(bench, press(bench, short(4))))) <= ACCEPTED


def test_a_strangers_message_is_read_by_its_own_lengths(bench):
    packet = bench.ook(np.array(IDENTITY), unit=55, restarts=True)
    for message in enrolled(bench).estimates(heard(bench, press(bench, [packet] * 2))).message:
        assert (message.protocol, message.symbols[::2].tolist()) == ("", IDENTITY)
