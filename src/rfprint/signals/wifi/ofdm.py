"""Between samples and bits: spectra, the channel, pilot tracking, demapping, and the way back."""

import math
from functools import cache

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align
from rfprint.dsp.phasors import cis
from rfprint.hardware.channel import ChannelFit
from rfprint.signals.wifi import coding
from rfprint.signals.wifi.coding import FFT_SIZE, GUARD, Mode
from rfprint.signals.wifi.preamble import LONG_TRAINING, RATE, SUBCARRIERS
from rfprint.signals.wifi.viterbi import SOFT_LIMIT
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

MODES = (*coding.LEGACY_MODES.values(), *coding.HT_MODES)
DATA_BITS = np.array([mode.data_bits for mode in MODES])

_POINTS = np.stack([np.resize(coding.constellation(m.bits_per_subcarrier), 64) for m in MODES])

EARLY = 3  # each FFT starts within the guard, as weaker paths may precede the strongest
# An ideal symbol is to be seen as early, so that the channel changes slowly from bin to bin.
SEEN_EARLY = np.exp(-2j * np.pi * EARLY * np.fft.fftfreq(FFT_SIZE)).astype(np.complex64)
UNUSED = np.r_[EARLY - GUARD : 0, FFT_SIZE : FFT_SIZE + EARLY]  # of a symbol, from its FFT's start
_ECHOES = np.arange(-4, 17)  # the delays that a smoothed channel may have, from the FFT's start
_SOFT_UNIT = 24.0  # the soft value of the point nearest a boundary, in a channel of mean power

# Variances for tracking, in radians and symbols: of the first value, of the first rate of
# change, and of the wander in one symbol. The slope across subcarriers follows the sample clock.
_PHASE_PRIOR = (0.2**2, 0.02**2, 0.03**2)
_SLOPE_PRIOR = (2e-3**2, 2e-4**2, 2e-5**2)


def spectra(rows: Bursts, *, frame: Array, offset: Array) -> Array:
    """The FFT of the symbol whose body begins ``offset`` samples at RATE into each ``frame``.

    DC and carrier are removed. Returns complex64 (symbols, 64).
    """
    symbols = _samples(rows, frame, offset, FFT_SIZE)
    # Unscaled, NumPy would take a detour through double precision.
    return np.fft.fft(symbols, norm="forward", out=symbols)


def unused_samples(rows: Bursts, *, frame: Array, offset: Array) -> Array:
    """The samples at UNUSED of each symbol, which :func:`spectra` leaves out."""
    before = _samples(rows, frame, offset + EARLY - GUARD, GUARD - EARLY)
    return np.hstack([before, _samples(rows, frame, offset + FFT_SIZE, EARLY)])


def _samples(rows: Bursts, frame: Array, offset: Array, length: int) -> Array:
    step = rows.sample_rate / RATE
    start = np.round(rows.start)[frame] + (offset - EARLY) * step[frame]
    turns = rows.carrier_hz / RATE
    if (step == 1).all():
        symbols: Array = np.empty((len(frame), length), np.complex64)
        _gather(
            rows.samples, rows.offset, rows.size, rows.dc, turns,
            frame, start.astype(np.int64), offset, symbols,
        )  # fmt: skip
        return symbols
    symbols = align(rows[frame].replace(start=start), rate=RATE, window=Window(0, length))
    symbols *= np.exp(-2j * np.pi * turns[frame] * offset).astype(np.complex64)[:, None]
    return symbols


def spectra_at(rows: Bursts, offsets: Array) -> Array:
    """The symbols at the same offsets in every row: (rows, offsets, 64)."""
    frame, place = np.divmod(np.arange(len(rows) * len(offsets)), len(offsets))
    return spectra(rows, frame=frame, offset=offsets[place]).reshape(-1, len(offsets), FFT_SIZE)


def channel(training: Array, *, ht: bool, snr: Array) -> Array:
    """Each subcarrier's gain from (frames, 64) long training spectra, whose SNR is ``snr``.

    What no short echo explains is kept only as far as it stands above the noise.
    """
    known, smoothing = _training(ht)
    gains = training * known
    smooth = (gains[:, None] @ smoothing)[:, 0]
    rough = gains - smooth
    noise_share = (1 - len(_ECHOES) / FFT_SIZE) / (1 + snr)
    kept = 1 - noise_share * (abs(gains) ** 2).sum(1) / ((abs(rough) ** 2).sum(1) + 1e-30)
    estimate: Array = smooth + rough * kept.clip(0, 1).astype(np.float32)[:, None]
    return estimate


def demodulate(
    symbols: Array,
    gains: Array,
    *,
    counts: Array,
    modes: Array,
    first_pilot: Array,
    snr: Array,
) -> Array:
    """Int16 soft values for the decoder, two for each data bit, from frames' spectra end to end.

    Each frame has ``counts`` symbols, its ``gains``, an index into MODES, and the number of its
    first symbol in the pilots' sequence.
    """
    soft = np.zeros(2 * int((counts * DATA_BITS[modes]).sum()), np.int16)
    shapes, subcarriers, places = _mode_tables()
    _demodulate(
        symbols, gains, counts, modes, first_pilot, snr, shapes, subcarriers, places,
        coding.PILOT_SUBCARRIERS, coding.PILOT_VALUES, coding.PILOT_POLARITY, soft,
    )  # fmt: skip
    return soft


def modulate(bits: Array, *, counts: Array, modes: Array, first_pilot: Array) -> Array:
    """Code, puncture, interleave and map frames' scrambled bits, end to end as they are decoded.

    The rest is as for :func:`demodulate`. Returns complex64 (symbols, 64), of unit total power.
    """
    if len(bits) != (counts * DATA_BITS[modes]).sum():
        raise ValueError("the bits do not fill the symbols")
    symbols = np.zeros((counts.sum(), FFT_SIZE), np.complex64)
    # Each frame's tail leaves the coder empty, but its padding fills it again.
    first = np.cumsum(counts * DATA_BITS[modes]) - counts * DATA_BITS[modes]
    coded = coding.convolve(np.insert(bits, np.repeat(first, coding.TAIL_BITS), 0))
    _modulate(
        coded, counts, modes, first_pilot, *_mode_tables(), _POINTS,
        coding.PILOT_SUBCARRIERS, coding.PILOT_VALUES, coding.PILOT_POLARITY, symbols,
    )  # fmt: skip
    return symbols


def long_training(*, ht: bool) -> Array:
    """The long training symbol's spectrum, of unit total power."""
    known = _training(ht)[0]
    return np.asarray(known / np.linalg.norm(known), np.complex64)


@cache
def _training(ht: bool) -> tuple[Array, Array]:
    """The long training symbol by FFT bin, and the matrix that smooths gains measured with it."""
    known = np.zeros(FFT_SIZE, np.float32)
    known[SUBCARRIERS] = LONG_TRAINING
    if ht:
        known[list(coding.HT_EDGE_TRAINING)] = list(coding.HT_EDGE_TRAINING.values())
    echoes = np.exp(-2j * np.pi * np.outer(_ECHOES, np.fft.fftfreq(FFT_SIZE))) * known**2
    shapes = ChannelFit.of(echoes.T).shapes
    return known, (shapes.conj() @ shapes.T).astype(np.complex64)


def _places(mode: Mode) -> Array:
    """Where in a symbol's unpunctured code each sent bit belongs: (bit of a point, subcarrier)."""
    sent = np.flatnonzero(np.resize(coding.PUNCTURING[mode.code_rate], 2 * mode.data_bits))
    return sent[np.argsort(coding.interleaver(mode))].reshape(-1, mode.bits_per_subcarrier).T


@cache
def _mode_tables() -> tuple[Array, Array, Array]:
    most = len(coding.HT_SUBCARRIERS)
    subcarriers = np.zeros((len(MODES), most), np.int64)
    places = np.zeros((len(MODES), 6, most), np.uint16)
    for index, mode in enumerate(MODES):
        subcarriers[index, : len(mode.subcarriers)] = mode.subcarriers
        places[index, : mode.bits_per_subcarrier, : len(mode.subcarriers)] = _places(mode)
    shapes = [(m.bits_per_subcarrier, len(m.subcarriers), m.data_bits, m.ht) for m in MODES]
    return np.array(shapes), subcarriers, places


@kernel
def _gather(
    samples: Array,
    offset: Array,
    size: Array,
    dc: Array,
    turns: Array,
    frame: Array,
    start: Array,
    instant: Array,
    symbols: Array,
) -> None:
    """What ``align`` gives for whole starts at the same rate, without its filter.

    The carrier is also turned back as far as it has come by each symbol's ``instant``.
    """
    length = symbols.shape[1]
    rotors, current = np.empty(length, np.complex64), -1
    for symbol in range(len(frame)):
        if frame[symbol] != current:
            current = frame[symbol]
            angle = -2 * np.pi * turns[current]
            rotor, advance = 1 + 0j, cis(angle)
            for index in range(length):
                rotors[index] = rotor
                rotor *= advance
        held = min(max(size[current] - start[symbol], 0), length) if start[symbol] >= 0 else 0
        first = offset[current] + start[symbol]
        level = np.complex64(0 if np.isnan(dc[current]) else dc[current])
        back = np.complex64(cis(-2 * np.pi * turns[current] * instant[symbol]))
        for index in range(held):
            sample = samples[np.uint64(first + index)] - level
            symbols[symbol, index] = sample * rotors[index] * back
        for index in range(held, length):
            symbols[symbol, index] = 0


@kernel
def _modulate(
    coded: Array,
    counts: Array,
    modes: Array,
    first_pilot: Array,
    shapes: Array,
    subcarriers: Array,
    places: Array,
    points: Array,
    pilots: Array,
    pilot_values: Array,
    polarity: Array,
    symbols: Array,
) -> None:
    row = read = 0
    for frame in range(len(counts)):
        mode = modes[frame]
        depth, width, data_bits, ht = shapes[mode]
        scale = np.float32(1 / math.sqrt(width + len(pilots)))
        read += 2 * coding.TAIL_BITS
        for symbol in range(counts[frame]):
            code = coded[read:]
            for index in range(width):
                point = 0
                for bit in range(depth):
                    point = point << 1 | code[places[mode, bit, index]]
                symbols[row, subcarriers[mode, index]] = points[mode, point] * scale
            sign = polarity[(first_pilot[frame] + symbol) % len(polarity)] * scale
            for index, pilot in enumerate(pilots):
                symbols[row, pilot] = sign * pilot_values[(index + symbol * ht) % 4]
            row, read = row + 1, read + 2 * data_bits


@kernel
def _follow(
    state: tuple[float, float, float, float, float], error: float, noise: float, wander: float
) -> tuple[float, float, float, float, float]:
    """One Kalman step for a value that changes at a steady rate: correct it, then predict.

    The state is the value, its rate, the value's variance, their covariance and the rate's.
    """
    value, rate, variance, shared, rate_variance = state
    gain, rate_gain = variance / (variance + noise), shared / (variance + noise)
    rate_variance -= rate_gain * shared
    variance, shared = (1 - gain) * variance, (1 - gain) * shared
    rate += rate_gain * error
    variance += 2 * shared + rate_variance + wander
    return value + gain * error + rate, rate, variance, shared + rate_variance, rate_variance


@kernel
def _demodulate(
    symbols: Array,
    gains: Array,
    counts: Array,
    modes: Array,
    first_pilot: Array,
    snr: Array,
    shapes: Array,
    subcarriers: Array,
    places: Array,
    pilots: Array,
    pilot_values: Array,
    polarity: Array,
    soft: Array,
) -> None:
    matched, rotors = np.empty(FFT_SIZE, np.complex128), np.empty(FFT_SIZE, np.complex128)
    axes, levels = np.empty((2, FFT_SIZE), np.float32), np.empty(FFT_SIZE, np.float32)
    limit, row, written = np.float32(SOFT_LIMIT), 0, 0
    for frame in range(len(counts)):
        mode = modes[frame]
        depth, width, data_bits, ht = shapes[mode]
        per_axis, used = max(depth // 2, 1), subcarriers[mode]
        # Points then lie at odd multiples of their subcarrier's level.
        spacing = math.sqrt(2 * ((1 << 2 * per_axis) - 1) / 3) if depth > 1 else 1.0
        power = 1e-60
        for index in range(FFT_SIZE):
            power += abs(np.complex128(gains[frame, index])) ** 2 / (width + 4)
        for index in range(FFT_SIZE):
            matched[index] = gains[frame, index].conjugate() * (1 / power)
        for index in range(width):
            levels[index] = _SOFT_UNIT * (matched[used[index]] * gains[frame, used[index]]).real
        weight = moment = inertia = 1e-9
        for pilot in pilots:
            strength = (matched[pilot] * gains[frame, pilot]).real
            weight, moment = weight + strength, moment + strength * pilot
            inertia += strength * pilot * pilot
        inertia = max(inertia - moment * moment / weight, 1e-9)
        noise = 0.5 / snr[frame] + 1e-3
        phase = (0.0, 0.0, _PHASE_PRIOR[0], 0.0, _PHASE_PRIOR[1])
        slope = (0.0, 0.0, _SLOPE_PRIOR[0], 0.0, _SLOPE_PRIOR[1])
        for symbol in range(counts[frame]):
            spectrum = symbols[row]
            # The rotors undo the slope; half of them mirror the rest.
            rotor, advance = 1 + 0j, cis(-slope[0])
            for index in range(FFT_SIZE // 2):
                rotors[index], rotors[-index] = rotor, rotor.conjugate()
                rotor *= advance
            total = tilt = 0j
            for index, pilot in enumerate(pilots):
                seen = spectrum[pilot] * matched[pilot] * rotors[pilot]
                seen *= pilot_values[(index + symbol * ht) % 4]
                total, tilt = total + seen, tilt + seen * (pilot - moment / weight)
            sign = polarity[(first_pilot[frame] + symbol) % len(polarity)]
            error = sign * total * cis(-phase[0])
            phase = _follow(
                phase, math.atan2(error.imag, error.real), noise / weight, _PHASE_PRIOR[2]
            )
            turn = cis(phase[1] - phase[0])
            tilted = (sign * tilt * turn).imag / inertia
            slope = _follow(slope, min(max(tilted, -0.1), 0.1), noise / inertia, _SLOPE_PRIOR[2])

            turn *= _SOFT_UNIT * spacing
            for index in range(width):
                at = used[index] & (FFT_SIZE - 1)
                point = spectrum[at] * matched[at] * (rotors[at] * turn)
                axes[0, index], axes[1, index] = point.real, point.imag
            output = soft[written:]
            for bit in range(depth):
                values, where = axes[bit // per_axis], places[mode, bit]
                if bit % per_axis:  # in a Gray code, each further bit folds the axis
                    fold = np.float32(1 << (per_axis - bit % per_axis))
                    for index in range(width):
                        values[index] = fold * levels[index] - abs(values[index])
                for index in range(width):
                    output[where[index]] = np.int16(min(max(values[index], -limit), limit))
            row, written = row + 1, written + 2 * data_bits
