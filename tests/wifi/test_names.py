import shutil
import struct
import subprocess

import pytest

from rfprint.model.look_alikes import imitated
from rfprint.signals.wifi import mac

ENROLLED = ["Coffee Shop-5G", "home", "Home", " "]


@pytest.mark.parametrize(
    "ssid",
    [
        "COFFEE SHOP-5g",
        " CoffeeShop-5G\N{NO-BREAK SPACE}",
        "C0ffee Sh\N{CYRILLIC SMALL LETTER O}\N{GREEK SMALL LETTER RHO}\N{EN DASH}5G",
        "\N{FULLWIDTH LATIN CAPITAL LETTER C}o\N{LATIN SMALL LIGATURE FF}ée Shop-5G",
        "Coffee\N{ZERO WIDTH SPACE} Shop-5G\\x01\N{HANGUL FILLER}",
    ],
)
def test_a_name_that_only_looks_different_is_the_enrolled_one(ssid):
    assert imitated(ssid, ENROLLED) == "Coffee Shop-5G"


def test_other_names_are_not_and_an_enrolled_name_is_itself():
    assert not any(imitated(ssid, ENROLLED) for ssid in ("Coffee Shop-2G", "hone", "", "  "))
    assert [imitated(ssid, ENROLLED) for ssid in ("Home", "horne")] == ["Home", "home"]


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_frame_types_have_wiresharks_names(tmp_path):
    frames = [bytes([code]) + bytes(39) for code in mac.TYPE_NAMES]
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 105)
    records = b"".join(struct.pack("<IIII", 0, 0, 40, 40) + frame for frame in frames)
    (tmp_path / "frames.pcap").write_bytes(header + records)
    shown = subprocess.run(
        ["tshark", "-V", "-r", tmp_path / "frames.pcap"], capture_output=True, text=True, check=True
    )
    theirs = [line for line in shown.stdout.lower().splitlines() if "type/subtype:" in line]
    spelled = {"RTS": "request-to-send", "CTS": "clear-to-send", "PS-Poll": "power-save poll"}
    spelled |= {"block ack request": "block ack req", "disassociation": "disassociate"}
    for ours, line in zip(mac.TYPE_NAMES.values(), theirs, strict=True):
        assert spelled.get(ours, ours.lower()) in line
