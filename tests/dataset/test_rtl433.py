import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import rfprint
from rfprint.io.sample_types import encode

RATE = 250_000
NAMES = ["Nexus-TH-90-ch1", "Nexus-TH-167-ch1"]
needs_rtl_433 = pytest.mark.skipif(not shutil.which("rtl_433"), reason="rtl_433 is not installed")


def nexus(id, carrier_hz):
    """Four rows of 36 bits, sent as gaps of 1 or 2 ms between pulses, with 4 ms after each row."""
    bits = f"{id:08b}1000{215:012b}1111{40:08b}"
    gaps_ms = [*(1 + int(bit) for bit in bits), 4] * 4
    keyed = np.concatenate([np.repeat([1.0, 0], [125, 250 * gap]) for gap in gaps_ms])
    return 0.6 * keyed * np.exp(2j * np.pi * carrier_hz / RATE * np.arange(len(keyed)))


@pytest.fixture(scope="module")
def air():
    turns = [(90, -40e3), (167, 55e3)] * 4
    samples = np.concatenate([np.pad(nexus(*turn), RATE // 8) for turn in turns])
    return samples + np.random.default_rng(0).normal(0, 0.01, 2 * len(samples)).view(complex)


def saved(path, samples):
    encode(samples, path.suffix[1:]).tofile(path)
    return path


@needs_rtl_433
@pytest.mark.parametrize(
    ("format", "scale"), [("cu8", 1), ("cu8", 0.2), ("cf32", 1e-3), ("cf32", 3e4)]
)
def test_it_names_the_bursts_of_any_format_and_level(tmp_path, air, format, scale):
    bursts = rfprint.load(saved(tmp_path / f"a_433.92M_250k.{format}", air * scale), rtl433=True)
    assert len(bursts) >= 8
    assert bursts.device.tolist() == [NAMES[int(hertz > 0)] for hertz in bursts.carrier_hz]
    assert {json.loads(each)["temperature_C"] for each in bursts.message} == {21.5}


@needs_rtl_433
def test_a_pipe_gets_the_claims_of_the_file(tmp_path, air):
    path = saved(tmp_path / "a_433.92M_250k.cu8", air)
    bursts = rfprint.load(path, rtl433=True)
    rfprint.train(bursts).save(tmp_path / "m")
    command = "-m rfprint watch m - --format cu8 --rate 250k --rtl433 --json"
    output = subprocess.check_output(
        [sys.executable, *command.split()], input=path.read_bytes(), cwd=tmp_path
    )
    lines = map(json.loads, output.splitlines())
    assert [each["claimed"] for each in lines if "event" not in each] == bursts.device.tolist()


def test_a_false_decode_is_no_device_and_a_sender_with_no_burst_is_reported(tmp_path, air, caplog):
    path = saved(tmp_path / "a_433.92M_250k.cu8", air)
    bursts = rfprint.load(path, labelled=False)
    starts_s = bursts.position[np.diff(np.sign(bursts.carrier_hz), prepend=0) != 0] / RATE
    ids = [1, 2, 1, 2, 1, 666, 1, 2, 3, 3]
    lines = [
        json.dumps({"time": f"@{second}s", "model": "P", "id": id})
        for second, id in zip([*starts_s, 50, 60], ids, strict=True)
    ]
    (tmp_path / "labels.json").write_text("\n".join(lines))
    assert set(rfprint.load(path, labels=tmp_path / "labels.json").device) == {"P-1", "P-2"}
    assert "came once: P-666" in caplog.text
    assert "No burst was found for P-3," in caplog.text


def test_it_says_how_to_install_the_program(tmp_path, air, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(rfprint.RfprintError, match="apt install rtl-433"):
        rfprint.load(saved(tmp_path / "a_250k.cu8", air), rtl433=True)


@needs_rtl_433
def test_its_failure_is_passed_on(tmp_path, air, monkeypatch):
    monkeypatch.setenv("RFPRINT_RTL433_OPTIONS", "-R 99999")
    with pytest.raises(rfprint.RfprintError, match="rtl_433 stopped"):
        rfprint.load(saved(tmp_path / "a_250k.cu8", air), rtl433=True)
