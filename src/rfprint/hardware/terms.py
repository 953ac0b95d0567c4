"""One burst's blocks as signals for least squares: the model, the residual and each flaw."""

import cmath

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# The fit's terms, and the two signals whose products with them are needed.
# A burst from one chain has none before IMAGE.
SECOND_IMAGE, SECOND_CUBIC, IMAGE, LEAKAGE, CUBIC, CLOCK, RECEIVER, RESIDUAL, MODEL = range(9)
TERMS = RESIDUAL

# What follows from them, each with its variance. A variance of zero means "not measured".
MEASUREMENTS = (
    *("image_i", "image_q", "leakage_i", "leakage_q", "cubic_i", "cubic_q"),  # shares of the signal
    "clock",  # the share by which the sender's runs fast
    *("receiver_image_i", "receiver_image_q"),
    "phase_noise_db",  # of a block's phase, over one square radian
    "shift_hz",  # of the settled carrier, from `carrier_hz`
    *("second_image_i", "second_image_q", "second_cubic_i", "second_cubic_q"),  # of another chain
)

# A block is another signal's when its misfit is above both the usual and this share of its power.
_MISFIT_OVER_USUAL, _MISFIT_OVER_SIGNAL = 3.0, 0.05
_PARTING_REACH = 4  # bins over which two estimates of a channel are brought to agree


@kernel
def dot(left: Array, right: Array) -> complex:
    """The sum of conj(left) right."""
    real = imag = np.float32(0)
    for index in range(len(left)):
        a, b = left[index], right[index]
        real += a.real * b.real + a.imag * b.imag
        imag += a.real * b.imag - a.imag * b.real
    return complex(np.float64(real), np.float64(imag))


@kernel
def rough_phases(received: Array, ideal: Array) -> Array:
    """Each block's phase, against the channel that the blocks just before it showed."""
    count, size = ideal.shape
    phases, recent = np.zeros(count), np.zeros(size, np.complex64)
    shown = np.empty(size, np.complex64)
    for block in range(count):
        for k in range(size):
            shown[k] = received[block, k] * ideal[block, k].conjugate()
        phases[block] = cmath.phase(dot(recent, shown))
        back = np.complex64(cmath.rect(1.0, -phases[block]))
        for k in range(size):
            recent[k] = recent[k] * np.float32(0.9) + shown[k] * back
    return phases


@kernel
def fill_rotors(advance: float, phase: float, rotors: Array) -> None:
    """What undoes a block's phase, and its advance in samples, in each bin."""
    size = len(rotors)
    step = cmath.rect(1.0, -2 * np.pi * advance / size)
    up = down = cmath.rect(1.0, -phase)
    for k in range(size // 2):
        down *= step.conjugate()
        rotors[k], rotors[size - 1 - k] = up, down
        up *= step


@kernel
def fit_channel(
    received: Array, ideal: Array, advances: Array, phases: Array, signals: Array
) -> tuple[Array, Array]:
    """Undo each block's phase and advance, fit the channel, and write model and residual.

    Returns the channel, and the ideal's energy in each bin. ``phases`` are refined.
    """
    count, size = ideal.shape
    residual, model = signals[RESIDUAL], signals[MODEL]
    channel, power = np.zeros(size, np.complex64), np.zeros(size, np.float32)
    rotors = np.empty(size, np.complex64)
    for block in range(count):
        fill_rotors(advances[block], phases[block], rotors)
        for k in range(size):
            known = ideal[block, k]
            residual[block, k] = received[block, k] * rotors[k]
            channel[k] += residual[block, k] * known.conjugate()
            power[k] += known.real**2 + known.imag**2
    for k in range(size):
        channel[k] *= np.float32(1) / power[k] if power[k] > 0 else np.float32(0)
    for block in range(count):
        for k in range(size):
            model[block, k] = channel[k] * ideal[block, k]
        turn = cmath.phase(dot(model[block], residual[block]))
        phases[block] += turn
        back = np.complex64(cmath.rect(1.0, -turn))
        for k in range(size):
            residual[block, k] = residual[block, k] * back - model[block, k]
    if not power[0]:  # a cubic through its neighbours, for the leakage alone
        channel[0] = (4 * (channel[1] + channel[-1]) - channel[2] - channel[-2]) / 6
    return channel, power


@kernel
def drop_spoiled(ideal: Array, signals: Array) -> tuple[bool, float]:
    """Blank the blocks that another signal or a wrong bit spoils.

    Returns whether any was, and the misfit of the rest as a share of their power.
    """
    count = len(ideal)
    misfit, energy = np.empty(count), np.empty(count)
    for block in range(count):
        misfit[block] = dot(signals[RESIDUAL, block], signals[RESIDUAL, block]).real
        energy[block] = dot(signals[MODEL, block], signals[MODEL, block]).real
    found, limit = False, _MISFIT_OVER_USUAL * misfit.min()
    for block in range(count):
        if energy[block] and misfit[block] > limit + _MISFIT_OVER_SIGNAL * energy[block]:
            ideal[block], found = 0, True
    return found, misfit[energy > 0].sum() / energy.sum()


@kernel
def fill_terms(
    ideal: Array,
    cubic: Array,
    steady: Array,
    channel: Array,
    mirror: Array,
    times: Array,
    phases: Array,
    signals: Array,
) -> None:
    """What a unit of each flaw would add to each block. Bins that are not used become zero."""
    count, size = ideal.shape
    model = signals[MODEL]
    for block in range(count):
        turned = np.complex64(mirror[block] * cmath.rect(1.0, -2 * phases[block]))
        slope = np.float32(2 * np.pi * times[block] / size)
        whole = ideal[block, 1] != 0
        for k in range(size):
            if ideal[block, k] == 0 and not (k == 0 and whole):
                signals[:, block, k] = 0
                continue
            opposite, signed = size - k if k else 0, k if k < size // 2 else k - size
            signals[LEAKAGE, block, k] = channel[k] * steady[k]
            if len(cubic):
                signals[IMAGE, block, k] = channel[k] * ideal[block, opposite].conjugate()
                signals[CUBIC, block, k] = channel[k] * cubic[block, signed]
            signals[CLOCK, block, k] = model[block, k] * np.complex64(1j * slope * signed)
            signals[RECEIVER, block, k] = model[block, opposite].conjugate() * turned


@kernel
def part_chains(gains: Array, channel: Array, signals: Array) -> None:
    """Share image and cubic out between two chains, whose ``gains`` were estimated elsewhere."""
    size = len(channel)
    share = np.zeros(size, np.complex64)
    for k in range(size):
        # The estimates differ by a gain and a delay. One bin cannot show those in a notch.
        product, power = 0j, 1e-30
        for step in range(-_PARTING_REACH, _PARTING_REACH + 1):
            near = (k + step) % size
            whole = (gains[0, near] + gains[1, near]) * (channel[near] != 0)
            product, power = product + channel[near] * whole.conjugate(), power + abs(whole) ** 2
        if channel[k] != 0:
            share[k] = gains[1, k] * product / (power * channel[k])
    for first, second in (IMAGE, SECOND_IMAGE), (CUBIC, SECOND_CUBIC):
        for block in range(signals.shape[1]):
            for k in range(size):
                signals[second, block, k] = signals[first, block, k] * share[k]
                signals[first, block, k] -= signals[second, block, k]


@kernel
def remove_wobble(ideal: Array, channel: Array, signals: Array, lowest: int) -> None:
    """Project out a gain that swings once within each block, as most of the phase noise does.

    Where it met a peak of the signal, it would pass for the amplifier's shift of phase.
    """
    count, size = ideal.shape
    above, below = np.empty(size, np.complex64), np.empty(size, np.complex64)
    wrapped = np.empty(size + 2, np.complex64)
    for block in range(count):
        known, model = ideal[block], signals[MODEL, block]
        wrapped[0], wrapped[size + 1] = known[size - 1], known[0]
        for k in range(size):
            wrapped[k + 1] = known[k]
        for k in range(size):
            gain = channel[k] * np.float32((known[k].real != 0) | (known[k].imag != 0))
            above[k], below[k] = gain * wrapped[k], gain * wrapped[k + 2]
        energy = dot(model, model).real
        _remove(model, energy, above)
        _remove(model, energy, below)
        above_energy = dot(above, above).real
        _remove(above, above_energy, below)
        below_energy = dot(below, below).real
        for term in range(lowest, MODEL):
            _remove(above, above_energy, signals[term, block])
            _remove(below, below_energy, signals[term, block])


@kernel
def _remove(shape: Array, energy: float, signal: Array) -> None:
    share = np.complex64(dot(shape, signal) * (1 / (energy + 1e-30)))
    for k in range(len(shape)):
        signal[k] -= share * shape[k]
