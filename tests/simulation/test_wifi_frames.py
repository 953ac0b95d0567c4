import zlib

import numpy as np
import pytest

from rfprint import RfprintError
from rfprint.signals.wifi import coding
from rfprint.signals.wifi.transmit import data_frames, modulate


def test_the_standards_example_packet_is_reproduced(real_data):
    folder = real_data / "wifi" / "annex-g"
    octets = np.frombuffer(bytes.fromhex((folder / "octets.hex").read_text()), np.uint8)
    _, real, imag = np.loadtxt(folder / "packet.txt", unpack=True)
    ours = modulate(octets, mbps=36) * np.sqrt(52) / 64
    assert np.abs(ours - (real + 1j * imag)).max() < 1e-3  # printed to three decimals


def test_known_samples_of_the_standards_example():
    header = bytes.fromhex("0402002e006008cd37a60020d6013cf1006008ad3baf0000")
    text = b"Joy, bright spark of divinity,\nDaughter of Elysium,\nFire-insired we trea"
    octets = np.frombuffer(header + text + bytes.fromhex("da5799ed"), np.uint8)
    printed = {
        1: -0.132 + 0.002j,  # the short training field
        193: -0.005 - 0.120j,  # the long one
        323: -0.081 + 0.084j,  # SIGNAL
        403: -0.097 - 0.020j,  # the first data symbol
        878: 0.028 - 0.076j,  # the last
    }
    ours = modulate(octets, mbps=36)[list(printed)] * np.sqrt(52) / 64
    assert ours == pytest.approx(list(printed.values()), abs=1e-3)


@pytest.mark.parametrize("options", [{"mbps": 54}, {"mcs": 7, "short_guard": True}])
@pytest.mark.parametrize("oversampling", [2, 3, 4])
def test_oversampling_only_adds_samples_between(rng, options, oversampling):
    octets = rng.integers(256, size=(2, 60), dtype=np.uint8)
    fine = modulate(octets, oversampling=oversampling, **options)
    np.testing.assert_allclose(
        fine[:, oversampling - 1 :: oversampling], modulate(octets, **options), atol=1e-5
    )


@pytest.mark.parametrize("mbps", coding.LEGACY_MODES)
def test_each_rate_has_its_speed_and_unit_power(rng, mbps):
    samples = modulate(rng.integers(256, size=2589, dtype=np.uint8), mbps=mbps)
    assert 2592 * 8 / ((len(samples) - 401) / 20) == pytest.approx(mbps)
    assert np.mean(np.abs(samples) ** 2) == pytest.approx(1, abs=0.03)


def test_ht_rates_are_the_standards():
    assert [mode.data_bits / 4 for mode in coding.HT_MODES] == [6.5, 13, 19.5, 26, 39, 52, 58.5, 65]


def test_frames_bear_their_sender_and_checksum(rng):
    frames = data_frames("02:11:22:33:44:55", rng.integers(256, size=(3, 9), dtype=np.uint8))
    for frame in frames:
        assert frame[10:16].tobytes().hex(":") == "02:11:22:33:44:55"
        assert zlib.crc32(frame.tobytes()) == 0x2144DF1C  # the residue of any intact frame


@pytest.mark.parametrize(("octets", "options"), [(4096, {}), (9, {"mbps": 11}), (9, {"mcs": 8})])
def test_impossible_frames_are_refused(octets, options):
    with pytest.raises(RfprintError):
        modulate(np.zeros(octets, np.uint8), **options)
