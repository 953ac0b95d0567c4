import itertools
import zlib

import numpy as np
import pytest

from rfprint.bursts import Bursts
from rfprint.dsp import resample
from rfprint.signals import wifi
from rfprint.signals.wifi import coding, frames, headers, mac, transmit, viterbi
from tests.wifi.air import SENDER, data_frame, detect, noise, scene, sent


def with_checksum(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def octets_of(samples):
    rows = wifi.synchronize(Bursts.from_rows([samples], sample_rate=20e6))
    known = headers.read_headers(rows)
    return frames.decode(rows, known, frames.held_symbols(rows, known)).octets[0]


def test_the_standards_example_packet_decodes(real_data):
    _, real, imag = np.loadtxt(real_data / "wifi/annex-g/packet.txt").T
    octets = octets_of(real + 1j * imag)
    assert octets == bytes.fromhex((real_data / "wifi/annex-g/octets.hex").read_text())
    assert mac.read_frame(octets) is None  # the standard misprints its checksum
    assert mac.read_frame(with_checksum(octets[:-4])).sender == "00:20:d6:01:3c:f1"


def test_viterbi_finds_the_likeliest_message(rng):
    messages = np.array(
        [[*bits, 0, 0, 0, 0, 0, 0] for bits in itertools.product([0, 1], repeat=10)]
    )
    codewords = 2 * coding.convolve(messages.astype(np.uint8)).astype(int) - 1
    soft = rng.integers(-127, 128, (50, 32), np.int16)
    decoded = viterbi.decode(soft.ravel(), first=16 * np.arange(50), bits=np.full(50, 16))
    chosen = 2 * coding.convolve(decoded.reshape(50, 16)).astype(int) - 1
    assert np.array_equal((chosen * soft).sum(1), (soft @ codewords.T).max(1))


def test_viterbi_does_not_overflow_on_a_long_loud_message(rng):
    message = np.append(rng.integers(0, 2, 70_000), np.zeros(6)).astype(np.uint8)
    soft = (2 * coding.convolve(message).astype(np.int16) - 1) * viterbi.SOFT_LIMIT
    soft[::41] *= -1
    decoded = viterbi.decode(soft, first=np.array([0]), bits=np.array([len(message)]))
    assert np.array_equal(decoded, message)


@pytest.mark.parametrize("rate", [20e6, 25e6, 40e6])
def test_every_mode_gives_its_sender_through_echoes(rng, rate):
    modes = [{"mbps": mbps} for mbps in coding.LEGACY_MODES]
    modes += [{"mcs": mcs, "short_guard": short} for mcs in range(8) for short in (False, True)]
    senders = [f"02:00:00:00:ab:{index:02x}" for index in range(len(modes))]
    waves = [
        sent(
            data_frame(rng, int(rng.integers(28, 400)), sender),
            scrambler=rng.integers(1, 128),
            **mode,
        )
        for sender, mode in zip(senders, modes, strict=True)
    ]
    truth = scene(waves, rng, rate=rate, snr_db=33, carrier_hz=400e3, echoes=True)
    assert list(detect(truth.samples + np.complex64(0.5), rate).sender) == senders


@pytest.mark.parametrize(("mbps", "snr_db"), [(6, 3), (24, 12), (54, 22)])
def test_senders_are_read_near_each_rates_limit(rng, mbps, snr_db):
    truth = scene([sent(data_frame(rng, 200), mbps=mbps)] * 30, rng, snr_db=snr_db)
    assert (detect(truth.samples).sender == SENDER).sum() >= 28


@pytest.mark.parametrize("ppm", [-40, 40])
@pytest.mark.parametrize("mbps", [6, 54])
def test_the_longest_frames_survive_a_clock_error(rng, mbps, ppm):
    samples = np.pad(sent(data_frame(rng, 4095), mbps=mbps), 1000)
    samples = resample(samples, rate=40e6, new_rate=20e6 * (1 + ppm * 1e-6))
    assert list(detect(samples + noise(rng, len(samples), 1e-3)).sender) == [SENDER]


def test_a_damaged_or_cut_frame_has_no_sender(rng):
    damaged = data_frame(rng).copy()
    damaged[12] ^= 1
    samples = scene([sent(damaged), sent(data_frame(rng, 300))], rng).samples
    assert list(detect(samples[:-2000]).sender) == ["", ""]


@pytest.mark.parametrize(
    ("control", "address", "sender"),
    [
        (0x80, "0a0b0c0d0e0f", "0a:0b:0c:0d:0e:0f"),
        (0xB4, "0b0b0c0d0e0f", "0a:0b:0c:0d:0e:0f"),
        (0xD4, "", ""),
        (0xC4, "", ""),
        (0x74, "0a0b0c0d0e0f", ""),
    ],
    ids=["beacon", "RTS signalling its bandwidth", "ACK", "CTS", "control wrapper"],
)
def test_which_frames_bear_a_sender(control, address, sender):
    frame = with_checksum(bytes([control, 0, 0, 0]) + b"\xff" * 6 + bytes.fromhex(address))
    assert mac.read_frame(frame).sender == sender


def test_an_aggregate_is_read_past_a_damaged_frame_and_when_cut_short(rng, monkeypatch):
    check = coding.ht_signal_crc

    def announce_aggregate(bits):
        bits[27] = 1
        return check(bits)

    good = data_frame(rng, 41).tobytes()
    delimiter = (len(good) << 4).to_bytes(2, "little") + b"\x00\x4e"
    octets = delimiter + bytes(44) + b"\x00\x00\x14\x4e" + delimiter + good + rng.bytes(900)
    with monkeypatch.context() as patch:
        patch.setattr(coding, "ht_signal_crc", announce_aggregate)
        wave = sent(np.frombuffer(octets, np.uint8), mcs=3)
    samples = scene([wave, wave[:4000], sent(data_frame(rng))], rng).samples
    assert list(detect(samples).sender) == [SENDER] * 3


def test_a_tables_row_that_holds_a_frame_gets_its_sender(rng):
    rows = [transmit.modulate(data_frame(rng), mbps=18), wifi.ideal_preamble()]
    assert list(wifi.synchronize(Bursts.from_rows(rows, sample_rate=20e6)).sender) == [SENDER, ""]
