"""Frames that are not where, or not as, a plain receiver expects them."""

import numpy as np
import pytest

import rfprint
from rfprint.bursts import Bursts
from rfprint.dsp import degrade
from rfprint.signals import wifi
from rfprint.signals.sampling import Sampler
from rfprint.signals.wifi import coding, headers, mac, ofdm, transmit
from rfprint.simulation import Fleet
from tests.wifi.air import SENDER, data_frame, detect, noise, scene, sent
from tests.wifi.test_dsss import spread
from tests.wifi.test_frames import with_checksum
from tests.wifi.test_measuring import FLAWED, estimates, radio


def shifted(samples, hertz, rate):
    return (samples * np.exp(2j * np.pi * hertz / rate * np.arange(len(samples)))).astype("c8")


@pytest.mark.parametrize(
    ("rate", "width", "offset", "swapped"),
    [
        (20e6, 20e6, 0, True),
        (20e6, 20e6, 1.1e6, False),
        (25e6, 20e6, -2.5e6, False),
        (40e6, 20e6, 10e6, True),
        (61e6, 20e6, -17.3e6, False),
        (10e6, 10e6, 0, False),
        (5e6, 5e6, 0, True),
        (20e6, 10e6, 0, False),
        (20e6, 5e6, 5e6, False),
    ],
)
def test_a_channel_is_read_wherever_it_lies(rng, rate, width, offset, swapped):
    waves = [radio(data_frame(rng, 100), **FLAWED) for _ in range(6)]
    truth = scene(waves, rng, rate=rate * 20e6 / width, echoes=True)
    samples = shifted(truth.samples, offset, rate)
    bursts = detect(samples.conj() if swapped else samples, rate, cuts=[999, 7000])
    assert bursts.position == pytest.approx(truth.starts, abs=2 * rate / width)
    assert (set(bursts.sender), set(bursts.bandwidth_hz)) == ({SENDER}, {width})
    assert set(bursts.swapped) == {swapped}
    carriers_hz = truth.carriers_hz * width / 20e6
    for each in bursts, wifi.synchronize(degrade(bursts, snr_db=25, rng=rng)):
        assert each.carrier_hz == pytest.approx(offset + carriers_hz, abs=600)
        assert estimates(each)[0]["iq_skew_deg"].mean() == pytest.approx(-1, abs=0.4)
    assert estimates(bursts)[0]["legacy_iq_skew_deg"].mean() == pytest.approx(-1, abs=0.15)
    assert wifi.has_preambles(samples, rate)


@pytest.mark.parametrize(("rate", "offsets"), [(40e6, (-10e6, 10e6)), (60e6, (0, 20e6))])
@pytest.mark.parametrize("second", [sent, spread])
def test_two_channels_are_read_while_both_are_busy(rng, rate, offsets, second):
    senders = [SENDER, "02:00:00:00:00:02"]
    first = scene([sent(data_frame(rng, 300))] * 16, rng, rate=rate, snr_db=25)
    other = scene([second(data_frame(rng, 28, senders[1]))] * 12, rng, rate=rate, snr_db=99)
    samples = shifted(first.samples, offsets[0], rate)
    samples[: len(other.samples)] += shifted(other.samples, offsets[1], rate) * 1.5
    bursts = detect(samples, rate, cuts=np.arange(1, 9) * 30_001)
    assert (np.diff(bursts.position) >= 0).all()
    for sender, truth in zip(senders, (first, other), strict=True):
        assert bursts.position[bursts.sender == sender] == pytest.approx(truth.starts, abs=2)
    assert len(bursts) == 28


@pytest.mark.parametrize(("rate", "offset"), [(40e6, -7e6), (60e6, 18.4e6), (20e6, 5e6)])
def test_802_11b_alone_is_found_off_centre(rng, rate, offset):
    truth = scene([spread(data_frame(rng))] * 3, rng, rate=rate, snr_db=15, echoes=True)
    bursts = detect(shifted(truth.samples, offset, rate), rate)
    assert bursts.carrier_hz == pytest.approx(truth.carriers_hz + offset, abs=500)


@pytest.mark.parametrize(
    ("name", "words"), [("swapped_20Msps.cs16", "exchanged"), ("its_5900MHz_10Msps.cs16", "10 MHz")]
)
def test_inspect_reads_awkward_real_captures_and_says_so(real_data, name, words):
    from rfprint.inspection import inspect

    found = inspect(real_data / "awkward" / name)
    assert (found.signal, len(found.bursts), found.fit) == ("wifi", 19, True)
    carrier_hz = np.median(found.columns.carrier_hz) * 20e6 / found.sample_rate
    assert carrier_hz == pytest.approx(-34e3, abs=1e3)
    assert any(words in finding.message for finding in found.findings)


@pytest.mark.parametrize(("rate", "offset"), [(20e6, 0), (40e6, 9e6)])
def test_block_cuts_change_neither_format_nor_a_channel_off_centre(rng, rate, offset):
    waves = [spread(data_frame(rng)), sent(data_frame(rng))] * 5
    samples = shifted(scene(waves, rng, rate=rate, snr_db=12, echoes=True).samples, offset, rate)
    whole = detect(samples, rate)
    assert len(whole) == len(waves)
    for _ in range(4):
        pieces = detect(samples, rate, cuts=np.sort(rng.integers(len(samples), size=40)))
        assert (pieces.position == whole.position).all() and (pieces.sender == whole.sender).all()
        assert pieces.carrier_hz == pytest.approx(whole.carrier_hz, abs=0.1)
        assert pieces.measured["leakage_i"] == pytest.approx(whole.measured["leakage_i"], abs=1e-6)


@pytest.mark.parametrize("rate", [5e6, 10e6, 40e6])
def test_bluetooth_is_no_channel_of_any_width(rate):
    samples = Fleet("ble", sample_rate=rate).record(0, count=10).samples
    assert not wifi.has_preambles(samples, rate)


def beacon(name, *, subtype=8):
    header = (
        bytes([subtype << 4, 0, 0, 0]) + b"\xff" * 6 + bytes.fromhex(SENDER.replace(":", "")) * 2
    )
    return with_checksum(header + bytes(14) + bytes([0, len(name)]) + name + b"\x01\x01\x82")


@pytest.mark.parametrize(
    ("frame", "ssid"),
    [
        (beacon("Café".encode()), "Café"),
        (beacon(b"lab", subtype=5), "lab"),
        (beacon(b"asked for", subtype=4), ""),
        (beacon(bytes(6)), ""),
        (beacon(b"\xff\x1b[2J"), r"\xff\x1b[2J"),
        (beacon(b"x" * 33), ""),
    ],
)
def test_an_announced_ssid_is_kept_as_text(rng, frame, ssid):
    octets = np.frombuffer(frame, np.uint8)
    assert list(detect(scene([spread(octets), sent(octets)], rng).samples).ssid) == [ssid] * 2


def test_inspect_shows_the_ssid(rng, tmp_path):
    from rfprint.inspection import inspect

    octets = np.frombuffer(beacon(b"lab"), np.uint8)
    scene([spread(octets)], rng).samples.tofile(tmp_path / "air.cf32")
    assert inspect(tmp_path / "air.cf32", rate=20e6).to_dict()["bursts"][0]["ssid"] == "lab"


def later_format(rng, *symbols):
    """A legacy preamble and SIGNAL, these spectra, and then symbols that cannot be read."""
    signal = transmit._legacy_signal(6, 100)
    short, long = transmit._training_spectra()
    rest = [signal.spectra[0, 0] if each is None else each for each in symbols]
    rest += [noise(rng, 64, 1 / 64) for _ in range(6)]
    fields = [transmit._Field(short, 0, 160), transmit._Field(long, 32, 128), signal]
    return transmit._synthesize([*fields, transmit._Field(np.array([rest]))], 1, 2)[0]


def test_frames_with_no_readable_sender_still_say_what_they_are(rng):
    bits = rng.integers(0, 2, 34).astype(np.uint8)
    bits = np.concatenate([bits, coding.ht_signal_crc(bits), np.zeros(6, np.uint8)])
    one = np.ones(1, int)
    vht = ofdm.modulate(bits, counts=2 * one, modes=headers.BASIC_MODE * one, first_pilot=one)
    vht[1, coding.LEGACY_SUBCARRIERS] *= 1j
    ack = np.frombuffer(with_checksum(b"\xd4\0\0\0\x02\0\0\0\0\x09"), np.uint8)
    waves = [later_format(rng, *vht), later_format(rng, None), sent(ack, mbps=24)]
    bursts = detect(scene(waves, rng, snr_db=15, echoes=True).samples)
    assert list(bursts.mode) == ["802.11ac", "802.11ax", "802.11a/g 24 Mb/s"]
    assert (set(bursts.sender), bursts.recipient[2]) == ({""}, "02:00:00:00:00:09")


def test_a_busy_channel_is_sampled_by_sender_and_the_rest_counted(rng):
    senders = ["02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03"]
    loud, slow = (
        sent(data_frame(rng, 40, senders[0]), mcs=7),
        spread(data_frame(rng, 28, senders[1])),
    )
    block = scene([loud] * 40 + [slow], rng, gap=200).samples
    rare = scene([sent(data_frame(rng, 40, senders[2]))], rng).samples
    detector = wifi.detector(20e6)
    detector.sampler = Sampler(100, seed=0)
    found = [detector.push(each) for each in [block] * 50 + [rare]] + [detector.flush()]
    heard = Bursts.concatenate(found).sender.tolist()
    assert len(heard) + detector.sampler.skipped.total() == 50 * 41 + 1
    assert heard.count(senders[0]) < 200 and detector.sampler.skipped[senders[0]] > 1700
    assert heard.count(senders[1]) > 35 and heard.count(senders[2]) == 1


def test_a_cut_header_claims_no_sender():
    assert mac.claimed_sender(bytes(15)) == ""


def test_the_access_point_enrolled_by_cable_is_not_rejected_over_the_air(real_data):
    places = (real_data / "wifi" / place for place in ("cabled", "air"))
    cabled, air = (rfprint.load(place, labelled=False, rate=20e6) for place in places)
    model = rfprint.train(cabled[cabled.sender != ""].replace(device="ap"))
    own = air[air.sender == cabled.sender[cabled.sender != ""][0]]
    client = air[air.carrier_hz > -25e3]
    for pool in 1, 10:
        assert "mismatch" not in {each.verdict for each in model.verify(own, pool=pool)}
        assert "match" not in {each.verdict for each in model.verify(client, claim="ap", pool=pool)}
