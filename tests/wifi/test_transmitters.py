"""Frames from several chains and over wide channels, made here from single 20 MHz ones."""

import numpy as np
import pytest

import rfprint
from rfprint.hardware.estimates import measurement
from rfprint.signals.wifi import transmit
from rfprint.simulation import Fleet
from tests.wifi.air import data_frame, detect, scene

STEP = 4  # samples to 50 ns
FRAMES = {"sample_rate": 20e6, "mbps": 6, "octets": 128}


def shifted(ideal, advance):
    """Each field read cyclically from ``advance`` samples on, as the standard defines the shift."""
    frame, starts = ideal[STEP - 1 : -STEP], [0, 160, *range(320, len(ideal) // STEP - 1, 80)]
    fields = np.split(frame, STEP * np.array(starts[1:]))
    turned = [
        field[16 * STEP : 80 * STEP][(np.arange(len(field)) + (advance - 16) * STEP) % (64 * STEP)]
        for field in fields
    ]
    return np.concatenate([np.zeros(STEP - 1), *turned, np.zeros(STEP)])


def through(ideal, *, image=0j, cubic=0j, paths=(1,)):
    sent = ideal + image * ideal.conj()
    sent = sent * (1 + cubic * (abs(sent) ** 2 - 2))
    return np.convolve(sent, paths)[: len(sent)]


def heard(waves, rng, snr_db=35):
    return detect(scene([wave[1::2] for wave in waves], rng, snr_db=snr_db).samples)


@pytest.mark.parametrize(("chains", "advances"), [(2, [4]), (3, [2, 4]), (4, [1, 2, 3])])
def test_the_simulators_chains_are_shifted_as_the_standard_says(rng, chains, advances):
    octets = data_frame(rng)
    first = transmit.modulate(octets, oversampling=STEP)
    unblended = (np.arange(len(first)) + STEP) % (80 * STEP) >= 2 * STEP + STEP
    for chain, advance in enumerate(advances, 1):
        own = transmit.modulate(octets, oversampling=STEP, chains=chains, chain=chain)
        inner = unblended & np.roll(unblended, -2 * STEP)
        np.testing.assert_allclose(own[inner][:600], shifted(first, advance)[inner][:600], atol=0.2)


@pytest.mark.parametrize(("width_mhz", "turns"), [(40, [1, 1j]), (80, [1, -1, -1, -1])])
def test_a_duplicate_has_each_subcarrier_once_in_every_20_mhz(rng, width_mhz, turns):
    octets, body = data_frame(rng), slice(7 + 8 * 408, 7 + 8 * 472)
    one, wide = (
        np.fft.fft(transmit.modulate(octets, oversampling=8, width_mhz=width)[body])
        for width in (20, width_mhz)
    )
    used = np.arange(-26, 27)
    for copy, turn in enumerate(turns):
        centre = 64 * copy - 32 * (len(turns) - 1)
        np.testing.assert_allclose(
            wide[centre + used] * len(turns) ** 0.5, turn * one[used], atol=0.01
        )


@pytest.mark.parametrize("mode", [{"mbps": 12}, {"mcs": 3}])
def test_each_of_two_chains_flaws_come_back_wherever_they_are_heard(rng, mode):
    flaws = [{"image": 0.02, "cubic": -0.01}, {"image": -0.01j, "cubic": -0.03 + 0.01j}]
    waves = []
    for _ in range(20):
        ideal = transmit.modulate(data_frame(rng, 300), oversampling=STEP, **mode)
        rooms = rng.standard_normal((2, 12, 2)) @ [0.08, 0.08j] * np.exp(-np.arange(12) / 8)
        rooms[:, 0] += np.exp(2j * np.pi * rng.random(2)) * rng.uniform(0.6, 0.8, 2)
        sent = ideal, shifted(ideal, 4)
        waves.append(sum(through(sent[at], **flaws[at], paths=rooms[at]) for at in range(2)))
    bursts = heard(waves, rng)
    assert bursts.measured["chains"].tolist() == [2] * 20
    for prefix, own in zip(("", "second_"), flaws, strict=True):
        for name, size in own.items():
            real, imag = (measurement(bursts, f"{prefix}{name}_{part}")[0] for part in "iq")
            assert np.abs(real + 1j * imag - size).max() < 0.003


def test_an_echo_as_late_as_a_cyclic_shift_is_no_second_chain(rng):
    ideal = transmit.modulate(data_frame(rng), oversampling=STEP)
    waves = [through(ideal, paths=np.r_[0.7, np.zeros(15), 0.7 * 1j**turn]) for turn in range(4)]
    assert heard(waves * 3, rng, snr_db=20).measured["chains"].tolist() == [1] * 12


@pytest.mark.parametrize(
    ("settings", "mode"),
    [
        ({"mcs": 1, "chains": 2}, "802.11n MCS 1"),
        ({"mcs": 3, "width_mhz": 40}, "802.11n MCS 3"),
        ({"amendment": "ac", "width_mhz": 80, "chains": 4}, "802.11ac"),
        ({"amendment": "ax", "chains": 2}, "802.11ax"),
        ({"chains": 4}, "802.11a/g 6 Mb/s"),
    ],
)
def test_each_frame_is_one_burst_of_its_own_format(settings, mode):
    bursts = Fleet(**FRAMES | settings).bursts(sessions=4, count=3)
    assert bursts.mode.tolist() == [mode] * 96


def test_one_radio_takes_its_bssids_in_turn():
    recording = Fleet(bssids=3, frame_type="beacon", ssid="attic").record(0, count=6)
    bursts = detect(recording.samples, recording.sample_rate)
    assert bursts.sender.tolist() == [sent.sender for sent in recording.truth]
    assert (len(set(bursts.sender)), set(bursts.ssid)) == (3, {"attic"})


@pytest.mark.parametrize("mbps", [1, 6])
def test_a_verdict_names_the_frames_type(mbps):
    model = rfprint.train(Fleet(devices=2, mbps=mbps, frame_type="beacon").bursts(count=4))
    sent = Fleet(devices=2, mbps=mbps, frame_type="deauthentication").bursts(count=2)
    assert {each.to_dict()["frame_type"] for each in model.verify(sent)} == {"deauthentication"}


def verdicts(enrolled, later):
    """Of genuine pools and of clones', in new places."""
    model = rfprint.train(Fleet(devices=4, **FRAMES | enrolled).bursts(sessions=3, count=12))
    fleet = Fleet(devices=4, **FRAMES | later).with_clone(0)
    return [
        [each.verdict for each in model.verify(fleet.bursts(**heard), pool=6)]
        for devices in (range(4), [-1])
        for heard in [{"sessions": range(3, 6), "count": 6, "devices": devices}]
    ]


def test_two_chains_are_proven_in_a_new_place_and_their_clone_is_not():
    genuine, clones = verdicts({"chains": 2}, {"chains": 2})
    assert (set(genuine), set(clones)) == ({"match"}, {"mismatch"})


@pytest.mark.parametrize(
    ("enrolled", "later"),
    [
        ({}, {"width_mhz": 40}),
        ({}, {"width_mhz": 80, "primary": 3}),
        ({"width_mhz": 40}, {}),
        ({}, {"chains": 2}),
        ({"chains": 2}, {}),
        ({}, {"mcs": 1, "drive": 0.1}),
    ],
)
def test_a_state_that_was_never_enrolled_refuses_no_genuine_frame(enrolled, later):
    genuine, clones = verdicts(enrolled, later)
    assert set(genuine) <= {"unproven", "match"}
    assert "match" not in clones


def test_a_model_of_single_chains_takes_a_radio_with_two():
    model = rfprint.train(Fleet(devices=2, **FRAMES).bursts(sessions=2, count=12))
    router = Fleet(devices=1, seed=1, chains=2, **FRAMES)
    model.enroll(router.bursts(sessions=3, count=12).replace(device="router"))
    (verdict,) = model.verify(router.bursts(sessions=[4], count=6), pool=6)
    assert verdict.verdict == "match"


def test_the_real_cable_was_on_the_second_chain_and_the_client_has_two(real_data):
    cabled, air = (
        rfprint.load(real_data / "wifi" / place, labelled=False, rate=20e6)
        for place in ("cabled", "air")
    )
    assert set(cabled.measured["chains"]) == {2}
    assert not cabled.measured["image_i_variance"].any()
    client = air.carrier_hz > -25e3
    assert set(air.measured["chains"][~client]) == {1}
    assert air.measured["chains"][client].min() == np.median(air.measured["chains"][client]) == 2
