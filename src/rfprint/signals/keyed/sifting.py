"""Which packets are dropped, and why: a real band holds more sparks and swells than bursts."""

from rfprint.bursts import Bursts
from rfprint.dsp.spectra import is_signal
from rfprint.signals.keyed.bands import Look
from rfprint.signals.keyed.isolation import Found, Isolator

_FEWEST_SAMPLES = 32
_BRIEF_S = 5e-3  # sparks and whistles are briefer, so such a burst needs more evidence
_PIECE_S = 3e-3  # what is briefer in a narrow band is a stray piece of some packet
_LEAST_EVIDENCE = 40.0  # SNR times the root of the independent samples; noise reaches about 10
_LEAST_BRIEF_EVIDENCE = 160.0
_CLEAR_SNR = 10.0  # a weaker signal must show keying, or it is a spur or a swell of noise
_LONGEST_TONE_S = 0.1  # a bare carrier that lasts longer is no burst
_LEAST_SNR_DB = 0.0
_LEAST_WIDE_SNR_DB = 6.0  # the noise of a wide band swells by this much
_LEAST_CROWDED_SNR_DB = 12.0  # beside a stronger signal, what is weaker may be of its making


def is_fragment(found: Found, run: list[Found]) -> bool:
    """Whether it belongs to a packet of its run: as its run-up, its tail or a lone sync pulse."""
    packet = found.packet
    if packet.on_off:
        return False
    keyed = (each.packet for each in run if each.packet.on_off)
    return packet.touches or any(
        max(other.start - packet.end, packet.start - other.end) < 5 * other.inner_gap
        and packet.end - packet.start < 5 * other.inner_gap
        for other in keyed
    )


def is_dc_drift(found: Found, taken: list[Found], *, within: int) -> bool:
    """Whether it is the receiver's DC, which settles slowly after a strong burst."""
    return (
        found.band.peak == 0
        and not found.packet.on_off
        and any(
            other.start < found.start < other.end + within
            and other.packet.level > 10 * found.packet.level
            for other in taken
        )
    )


def is_steady(found: Found, rate: float) -> bool:
    return found.packet.tone and found.end - found.start > _LONGEST_TONE_S * rate


def reason_to_drop(found: Found, look: Look, stream: Isolator) -> str:
    """One word, or none for a packet that is kept."""
    band, packet, stated = found.band, found.packet, stream.front_end
    length_s = (found.end - found.start) / stream.rate
    snr = packet.level / max(band.noise * band.width, 1e-300)
    evidence = snr * (packet.keyed * found.step * band.width) ** 0.5
    if evidence < (_LEAST_EVIDENCE if length_s > _BRIEF_S else _LEAST_BRIEF_EVIDENCE):
        return "weak"
    if stated.threshold_db and 1 + snr < 10 ** (stated.threshold_db / 10):
        return "weak"
    if packet.noisy and (snr < _CLEAR_SNR or look.is_outshone(band, by=1)):
        return "noise"
    piece = (band.is_narrow or packet.tone) and stated.gap_s is None and length_s < _PIECE_S
    short = piece if stated.min_length_s is None else length_s < stated.min_length_s
    if short or found.end - found.start < _FEWEST_SAMPLES:
        return "short"
    faint = packet.tone and (snr < _CLEAR_SNR or look.is_outshone(band, by=4))
    if faint or is_steady(found, stream.rate):
        return "carrier"
    # Without both a rise and a fall, it may be a change in the receiver's gain.
    unbounded = band.is_wide and stream.is_cut(found)
    return (
        "noise" if unbounded and not is_signal(stream.history.take(found.start, found.end)) else ""
    )


def stands_out(found: Found, look: Look, bursts: Bursts, index: int) -> bool:
    """Whether a burst is above its own margins, which show a swell that the floor lags behind."""
    snr_db = bursts.snr_db[index]
    if snr_db > _LEAST_CROWDED_SNR_DB:
        return True
    outshone = look.is_outshone(found.band, by=20 if found.packet.on_off else 4)
    if outshone or bursts.fault[index] == "overlapped":
        return False
    return bool(snr_db > (_LEAST_SNR_DB if found.band.is_narrow else _LEAST_WIDE_SNR_DB))
