"""A whole family on the shared frame: BPSK beacons that bear a 16-bit address and a CRC."""

import binascii

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.signals.framed.family import FramedFamily
from rfprint.signals.framed.format import FrameFormat, Frames

SYNC = np.unpackbits(np.frombuffer(bytes.fromhex("1acffc1d5a93"), np.uint8))
OCTETS = 60  # with the address first, and the CRC last


def beacon(payload):
    checked = payload + binascii.crc_hqx(payload, 0xFFFF).to_bytes(2)
    return np.append(SYNC, np.unpackbits(np.frombuffer(checked, np.uint8)))


class Beacon(FrameFormat):
    symbol_rate, bandwidth_hz, working_rate = 100e3, 150e3, 400e3
    sync_word, example = SYNC, beacon(bytes(OCTETS - 2))
    longest, before, idle, after = len(example), 24, 16, 8

    def modulate(self, symbols, *, first, step, count):
        time = first + step * np.arange(count)[:, None] - 0.5 - np.arange(len(symbols))
        pulses = np.sinc(time) * (np.sinc(time / 2 + 0.5) + np.sinc(time / 2 - 0.5)) * np.pi / 4
        return (pulses @ (2.0 * symbols - 1)).astype(np.complex64)

    def demodulate(self, baseband):
        gain, misfit = self.sync_fit(baseband)
        samples, per_symbol, origin = baseband
        centres = np.rint(origin[:, None] + per_symbol * (0.5 + np.arange(self.longest)))
        points = np.take_along_axis(samples, centres.astype(int).clip(max=samples.shape[1] - 1), 1)
        points = points * gain[:, None].conj()
        phase = np.unwrap(np.angle(points**2)) / 2
        bits = ((points * np.exp(-1j * phase)).real > 0).astype(np.uint8)
        octets = [np.packbits(row[len(SYNC) :]).tobytes() for row in bits]
        checked = np.array([not binascii.crc_hqx(each, 0xFFFF) for each in octets])
        senders = np.where(checked, [each[:2].hex() for each in octets], "").astype(object)
        counts = np.full(len(bits), self.longest)
        return Frames(baseband, bits, counts, checked, checked, senders, abs(gain), misfit)


class Beacons(FramedFamily):
    title, formats, band_hz, addressed = "A beacon", (Beacon(),), (868e6, 870e6), True
    features = (
        Feature("carrier_hz", "carrier", "Hz", spread=8000, drift=800, imitable=True),
        Feature("leakage_i", "carrier leakage in I", "", spread=0.01, drift=0.001),
        Feature("cubic_i", "amplifier gain", "", spread=0.01, drift=0.001),
    )
