"""An alarm's whole frames, read back by the receiver and by tshark."""

import shutil
import subprocess

import pytest

from rfprint import dataset, io, live
from rfprint.bursts import Bursts, FrontEnd
from rfprint.io import Capture
from rfprint.io.blocks import capture_blocks
from rfprint.io.pcap import Packet, write_pcap
from rfprint.model import train
from rfprint.receiver import Receiver, find_bursts
from rfprint.signals import family
from rfprint.simulation import Fleet
from tests.live.air import events_in


def tshark(path, *fields):
    if shutil.which("tshark") is None:
        pytest.skip("no tshark on PATH")
    words = ["tshark", "-r", path, "-o", "wlan.check_checksum:TRUE", "-T", "fields"]
    words += [word for field in fields for word in ("-e", field)]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    return [tuple(line.split("\t")) for line in printed.splitlines()]


def saved(model, capture, folder):
    events = events_in(live.watch(model, capture, save=folder))
    (path,) = [each.details["saved"] for each in events if each.event == "alarm"]
    stored = io.read(path)
    plain = Capture.from_samples(stored.samples, sample_rate=stored.sample_rate)
    assert len(dataset.load(folder)) == len(stored.annotations)
    return find_bursts(plain, model.front_end).sender.tolist(), len(stored.annotations)


def test_a_wifi_alarm_keeps_whole_frames(wifi, wifi_model, attack, tmp_path):
    senders, count = saved(wifi_model, attack, tmp_path)
    assert senders == [wifi[0].address] * count
    (path,) = tmp_path.glob("*/alarm.pcap")
    assert tshark(path, "wlan.ta", "wlan.fcs.status") == [(wifi[0].address, "1")] * count


def test_a_bluetooth_alarm_keeps_whole_packets(tmp_path):
    fleet = Fleet("ble", devices=2)
    model = train(fleet.bursts(sessions=2, count=12))
    fleet = fleet.with_clone(0, hardware=fleet[0].hardware.replace(deviation_error=0.15))
    senders, count = saved(model, fleet.record(-1, count=8).capture, tmp_path)
    assert senders == [fleet[0].address] * count
    (path,) = tmp_path.glob("*/alarm.pcap")
    address = fleet[0].address.removesuffix("-random")
    assert tshark(path, "btle.advertising_address", "btle.crc.incorrect") == [(address, "")] * count


@pytest.mark.parametrize("name", ["air", "cabled", "dsss"])
def test_every_real_frame_whose_sender_is_read_reaches_tshark(real_data, tmp_path, name):
    senders, packets = [], []
    for path in sorted((real_data / "wifi" / name).iterdir()):
        capture = io.read(path, rate="20M")
        receiver = Receiver(name, capture.sample_rate, FrontEnd("wifi"), whole_frames=True)
        bursts = Bursts.concatenate([*map(receiver.push, capture_blocks(capture, 2**20))])
        for at in range(len(bursts)):
            own = family("wifi").packets(bursts[at])
            assert bool(own) == bool(bursts.frame_type[at])
            senders += [bursts.sender[at]] * len(own)
            packets += [Packet(0.0, octets) for octets in own]
    write_pcap(tmp_path / "frames.pcap", packets, link_type=family("wifi").link_type)
    assert any(senders)
    assert tshark(tmp_path / "frames.pcap", "wlan.ta", "wlan.fcs.status") == [
        (s, "1") for s in senders
    ]
