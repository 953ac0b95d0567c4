"""Finding and reading packets."""

import csv

import numpy as np
import pytest

import rfprint
from rfprint import Bursts, RfprintError
from rfprint.dataset.neighbours import own_bursts
from rfprint.signals import family
from rfprint.signals.ble import packets
from rfprint.simulation import Fleet

SENDER = "a0:b1:c2:d3:e4:f5"
# The worked packet of the Core Specification, volume 6, part C, section 4.2.1.
SAMPLE = (
    "01010101 01101011 01111101 10010001 01110001 00101001 00110011 01000111 10100001 10111111"
    "10111110 11000010 01110010 01011000 11100101 00110101 11110111 11110011 10100101"
)
SAMPLE_SENDER = "c1:a2:a3:a4:a5:a6-random"


def test_the_specifications_packet_is_made_and_read(air):
    bits = np.array(list(SAMPLE.replace(" ", "")), np.uint8)
    made = packets.packet(SAMPLE_SENDER, b"\1\2\3", channel=38, pdu_type="ADV_NONCONN_IND")
    np.testing.assert_array_equal(made, bits)
    heard = air(2e6, 400)
    heard.send(100, bits=bits)
    assert heard.bursts().sender.tolist() == [SAMPLE_SENDER]


def test_every_pdu_type_is_read_on_every_channel(air):
    heard = air(2e6, 11_000)
    for place, (pdu_type, channel) in enumerate(np.ndindex(len(packets.PDU_TYPES), 3)):
        kind = packets.PDU_TYPES[pdu_type]
        heard.send(100 + 500 * place, pdu_type=kind, channel=37 + channel, octets=place * 31 // 20)
    assert heard.bursts().sender.tolist() == [SENDER] * 21
    assert heard.bursts().frame_type[::3].tolist() == list(packets.PDU_TYPES)


@pytest.mark.parametrize("rate", [1e6, 1.024e6, 2e6, 2.4e6, 4e6, 7.3e6, 20e6])
def test_packets_are_found_anywhere_in_the_band_at_any_fraction_of_a_sample(air, rate):
    heard = air(rate, 8500, snr_db=20)
    starts_us = 100 + 400.37 * np.arange(20)
    offsets_hz = np.linspace(-1, 1, 20) * max(rate / 2 - 0.55e6, 100e3)
    for at_us, hz in zip(starts_us, offsets_hz, strict=True):
        heard.send(at_us, hz=hz)
    found = heard.bursts()
    assert found.sender.tolist() == [SENDER] * 20
    np.testing.assert_allclose(found.position, starts_us * rate / 1e6, atol=0.6 + 0.2 * rate / 1e6)
    np.testing.assert_allclose(found.carrier_hz, offsets_hz, atol=1500)
    np.testing.assert_allclose(found.length, 288 * rate / 1e6, atol=1)
    assert np.median(found.snr_db) == pytest.approx(20, abs=1.5)


def test_channels_that_send_at_once_are_all_read_however_the_stream_is_cut(air, rng):
    heard = air(32e6, 3000)
    for at_us in range(100, 2600, 431):
        heard.send(at_us, hz=-12e6, channel=37)
        heard.send(at_us, hz=12e6, channel=38, gain=0.2)
        heard.send(at_us + 50, "00:00:00:00:00:01", hz=-10e6, gain=2)
    found = heard.bursts()
    assert sorted(found.sender) == ["00:00:00:00:00:01"] * 6 + [SENDER] * 12
    cut = heard.bursts(np.sort(rng.integers(len(heard.samples), size=60)))
    np.testing.assert_array_equal(cut.position, found.position)
    np.testing.assert_array_equal(cut.samples, found.samples)


def test_clipping_makes_no_second_packet(air):
    heard = air(20e6, 2000, snr_db=50)
    for place in range(4):
        heard.send(100 + 450 * place, hz=(1 + place / 2) * 1e6)
    heard.samples = np.clip(heard.samples.view(float), -0.2, 0.2).view(complex)
    found = heard.bursts()
    assert found.sender.tolist() == [SENDER] * 4
    assert (found.clipped > 0.9).all()


def test_packets_are_read_beside_wifi(air):
    wifi = Fleet("wifi", sample_rate=40e6, octets=300).record(0, count=8)
    heard = air(40e6, wifi.sample_count / 40)
    heard.samples += 30 * wifi.samples
    for at_us in (100, 600, 1100):
        heard.send(at_us, hz=14e6, channel=38)
    assert heard.bursts().sender.tolist() == [SENDER] * 3


def test_a_bad_or_cut_crc_leaves_a_burst_with_no_sender(air):
    heard = air(4e6, 750)
    bits = packets.packet(SENDER, bytes(20), channel=37)
    heard.send(100, bits=bits ^ (np.arange(len(bits)) == 200))
    heard.send(600)
    found = heard.bursts()
    assert found.sender.tolist() == ["", ""]
    np.testing.assert_allclose(found.length, [4 * 288, 4 * 150], atol=4)
    estimates = family("ble").estimator().measure(found)
    np.testing.assert_allclose(estimates.values[:, 0], 0, atol=300)
    assert estimates.cause.tolist() == ["", ""]


def test_other_access_addresses_noise_and_silence_give_nothing(air, rng):
    heard = air(4e6, 50_000)
    for at_us in range(100, 20_000, 500):
        heard.send(at_us, bits=np.append(packets.SYNC[:8], rng.integers(2, size=300)))
    heard.samples[-9000:] = 0
    assert not len(heard.bursts())


def test_only_private_addresses_rotate():
    senders = ["5a:06:c0:ed:9e:84-random", "1a:06:c0:ed:9e:84-random", SAMPLE_SENDER, SENDER, ""]
    assert list(map(family("ble").rotates, senders)) == [True, True, False, False, False]


def test_a_slow_capture_is_refused(tmp_path):
    np.zeros(5000, np.complex64).tofile(tmp_path / "slow.cf32")
    with pytest.raises(RfprintError, match="takes 1 MS/s"):
        rfprint.load(tmp_path / "slow.cf32", rate=250e3, signal="ble", labelled=False)


def test_rows_without_a_packet_are_kept_and_not_judged(air):
    heard = air(2e6, 1500)
    heard.send(80)
    rows = [*heard.samples.reshape(3, -1), np.zeros(1000), np.zeros(0)]
    found = family("ble").synchronize(Bursts.from_rows(rows, sample_rate=2e6))
    assert found.sender.tolist() == [SENDER, "", "", "", ""]
    causes = family("ble").estimator().measure(found).cause
    assert list(map(bool, causes)) == [False, True, True, True, True]


def test_real_packets_are_recognised_and_their_senders_read(real_data):
    bursts = rfprint.load(real_data / "ble" / "packets" / "train.npz", labelled=False)
    with (real_data / "ble" / "packets" / "train_senders.csv").open() as table:
        listed = {int(row["row"]): row["sender"] for row in csv.DictReader(table)}
    read = {row: bursts.sender[row].removesuffix("-random") for row in listed}
    assert bursts.signal == "ble"
    assert all(read[row] in ("", sender) for row, sender in listed.items())
    assert np.mean(list(map(bool, read.values()))) > 0.98


def test_rows_cut_before_their_payload_stay_plain_bursts(real_data):
    assert rfprint.load(real_data / "ble" / "train.npz").signal == "any"


def test_a_device_keeps_its_bursts_under_another_address_on_another_channel(air):
    heard = air(32e6, 5000)
    for place in range(10):
        sender, hz, channel = (SENDER, -12e6, 37) if place % 3 else (SAMPLE_SENDER, 12e6, 38)
        heard.send(100 + 450 * place, sender, hz=hz + 20e-6 * (2414e6 + hz), channel=channel)
    assert own_bursts(heard.bursts().replace(device="tag", center_frequency=2414e6)).sum() == 10
