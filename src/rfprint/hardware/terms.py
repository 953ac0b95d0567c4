"""One burst's blocks as signals for least squares: the model, the residual and each flaw."""

import math

import numpy as np

from rfprint.dsp.phasors import cis
from rfprint.hardware.workspace import (
    ABOVE,
    BELOW,
    CHANNEL,
    CLOCK,
    CUBIC,
    IDEAL,
    IMAGE,
    LEAKAGE,
    LEAKED,
    MODEL,
    RECEIVER,
    RESIDUAL,
    ROTORS,
    SECOND_CUBIC,
    SECOND_IMAGE,
    SHARE,
    SIZE,
    clear,
    dot,
    energy,
    get,
    place,
    put,
    scaled,
)
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# What follows from the terms, each with its variance. A variance of zero means "not measured".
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
_SIGNED = np.fft.fftfreq(SIZE, 1 / SIZE).astype(np.float32)
_PARTING_REACH = 4  # bins over which two estimates of a channel are brought to agree


@kernel
def load(space: Array, received: Array, ideal: Array) -> Array:
    """Take in the ideal. Returns what undoes each block's phase, against the blocks before it."""
    count, shown, recent = len(ideal), ABOVE, BELOW
    turns = np.empty(count, np.complex128)
    clear(space, recent)
    for block in range(count):
        known = place(IDEAL, block, count)
        for k in range(SIZE):
            put(space, known + k, ideal[block, k])
            put(space, shown + k, received[block, k] * ideal[block, k].conjugate())
        turns[block] = _undoing(dot(space, recent, shown))
        back = np.complex64(turns[block])
        for k in range(SIZE):
            faded = scaled(get(space, recent + k), np.float32(0.9))
            put(space, recent + k, faded + get(space, shown + k) * back)
    return turns


@kernel
def _undoing(value: complex) -> complex:
    size = math.sqrt(value.real**2 + value.imag**2)
    return complex(value.real / size, -value.imag / size) if size else 1 + 0j


@kernel
def fill_rotors(space: Array, advance: float, turn: complex) -> None:
    """What undoes a block's phase, and its advance in samples, in each bin."""
    if not advance:
        for k in range(SIZE):
            put(space, ROTORS + k, turn)
        return
    step, up, down = cis(-math.tau * advance / SIZE), turn, turn
    for k in range(SIZE // 2):
        down *= step.conjugate()
        put(space, ROTORS + k, up)
        put(space, ROTORS + SIZE - 1 - k, down)
        up *= step


@kernel
def fit_channel(space: Array, received: Array, advances: Array, turns: Array) -> Array:
    """Undo each block's phase and advance, fit the channel, and write model and residual.

    Returns the ideal's energy in each bin. ``turns`` are refined.
    """
    count, power = len(received), np.zeros(SIZE, np.float32)
    clear(space, CHANNEL)
    for block in range(count):
        ideal, residual = place(IDEAL, block, count), place(RESIDUAL, block, count)
        fill_rotors(space, advances[block], turns[block])
        for k in range(SIZE):
            put(space, residual + k, received[block, k] * get(space, ROTORS + k))
        for k in range(SIZE):
            known = get(space, ideal + k)
            shown = get(space, residual + k) * known.conjugate()
            put(space, CHANNEL + k, get(space, CHANNEL + k) + shown)
            power[k] += known.real * known.real + known.imag * known.imag
    for k in range(SIZE):
        put(space, CHANNEL + k, get(space, CHANNEL + k) * (1 / power[k] if power[k] > 0 else 0))
    for block in range(count):
        ideal, residual = place(IDEAL, block, count), place(RESIDUAL, block, count)
        model = place(MODEL, block, count)
        for k in range(SIZE):
            put(space, model + k, get(space, CHANNEL + k) * get(space, ideal + k))
        turn = _undoing(dot(space, model, residual))
        turns[block] *= turn
        back = np.complex64(turn)
        for k in range(SIZE):
            put(space, residual + k, get(space, residual + k) * back - get(space, model + k))
    if not power[0]:  # a cubic through its neighbours, for the leakage alone
        near, far = (
            get(space, CHANNEL + 1) + get(space, CHANNEL + SIZE - 1),
            get(space, CHANNEL + 2) + get(space, CHANNEL + SIZE - 2),
        )
        put(space, CHANNEL, (4 * near - far) / 6)
    return power


@kernel
def drop_spoiled(space: Array, count: int) -> tuple[bool, float]:
    """Blank the blocks that another signal or a wrong bit spoils.

    Returns whether any was, and the misfit of the rest as a share of their power.
    """
    misfits, powers, least, power = np.empty(count), np.empty(count), np.inf, 0.0
    for block in range(count):
        misfits[block] = energy(space, place(RESIDUAL, block, count))
        powers[block] = energy(space, place(MODEL, block, count))
        least, power = min(least, misfits[block]), power + powers[block]
    found, limit, misfit = False, _MISFIT_OVER_USUAL * least, 0.0
    for block in range(count):
        if powers[block]:
            misfit += misfits[block]
            if misfits[block] > limit + _MISFIT_OVER_SIGNAL * powers[block]:
                clear(space, place(IDEAL, block, count))
                found = True
    return found, misfit / power


@kernel
def fill_terms(
    space: Array, cubic: Array, steady: Array, mirror: Array, times: Array, turns: Array
) -> None:
    """What a unit of each flaw would add to each block. Bins that are not used become zero."""
    count, gains, used = len(times), ABOVE, np.empty(SIZE, np.float32)
    for k in range(SIZE):
        put(space, LEAKED + k, steady[k])
    for block in range(count):
        ideal, model = place(IDEAL, block, count), place(MODEL, block, count)
        residual, leakage = place(RESIDUAL, block, count), place(LEAKAGE, block, count)
        image, cubed = place(IMAGE, block, count), place(CUBIC, block, count)
        clock, receiver = place(CLOCK, block, count), place(RECEIVER, block, count)
        for k in range(SIZE):
            known = get(space, ideal + k)
            used[k] = (known.real != 0) | (known.imag != 0)
        used[0] = max(used[0], used[1])
        for k in range(SIZE):
            put(space, gains + k, scaled(get(space, CHANNEL + k), used[k]))
        for k in range(SIZE):
            put(space, model + k, scaled(get(space, model + k), used[k]))
        for k in range(SIZE):
            put(space, residual + k, scaled(get(space, residual + k), used[k]))
        for k in range(SIZE):
            put(space, leakage + k, get(space, gains + k) * get(space, LEAKED + k))
        slope = np.float32(2 * np.pi * times[block] / SIZE)
        for k in range(SIZE):
            value = scaled(get(space, model + k), slope * _SIGNED[k])
            put(space, clock + k, complex(-value.imag, value.real))
        # Bin 0 is its own opposite, which is put right after each loop.
        turned = np.complex64(mirror[block] * turns[block] * turns[block])
        for k in range(SIZE):
            opposite = get(space, model + SIZE - k).conjugate()
            put(space, receiver + k, scaled(opposite * turned, used[k]))
        put(space, receiver, get(space, model).conjugate() * turned)
        if not len(cubic):
            clear(space, image)
            clear(space, cubed)
            continue
        for k in range(SIZE):
            put(space, image + k, get(space, gains + k) * get(space, ideal + SIZE - k).conjugate())
        put(space, image, get(space, gains) * get(space, ideal).conjugate())
        half = SIZE // 2
        for first, source in (0, 0), (half, cubic.shape[1] - half):
            for k in range(half):
                value = cubic[block, np.uint64(source + k)]
                put(space, cubed + first + k, get(space, gains + first + k) * value)


@kernel
def part_chains(space: Array, count: int, gains: Array) -> None:
    """Share image and cubic out between two chains, whose ``gains`` were estimated elsewhere."""
    for k in range(SIZE):
        # The estimates differ by a gain and a delay. One bin cannot show those in a notch.
        product, power = 0j, 1e-30
        for step in range(-_PARTING_REACH, _PARTING_REACH + 1):
            near = (k + step) % SIZE
            fitted = get(space, CHANNEL + near)
            whole = (gains[0, near] + gains[1, near]) * (fitted != 0)
            product += fitted * whole.conjugate()
            power += whole.real**2 + whole.imag**2
        fitted = get(space, CHANNEL + k)
        put(space, SHARE + k, gains[1, k] * product / (power * fitted) if fitted != 0 else 0j)
    for term, other in (IMAGE, SECOND_IMAGE), (CUBIC, SECOND_CUBIC):
        for block in range(count):
            first, second = place(term, block, count), place(other, block, count)
            for k in range(SIZE):
                put(space, second + k, get(space, first + k) * get(space, SHARE + k))
            for k in range(SIZE):
                put(space, first + k, get(space, first + k) - get(space, second + k))


@kernel
def remove_wobble(space: Array, count: int, lowest: int) -> None:
    """Project out a gain that swings once within each block, as most of the phase noise does.

    Where it met a peak of the signal, it would pass for the amplifier's shift of phase.
    """
    for block in range(count):
        ideal, model = place(IDEAL, block, count), place(MODEL, block, count)
        for k in range(SIZE):
            known = get(space, ideal + k)
            gain = scaled(
                get(space, CHANNEL + k), np.float32((known.real != 0) | (known.imag != 0))
            )
            put(space, ABOVE + k, gain * get(space, ideal + k - 1))
            put(space, BELOW + k, gain * get(space, ideal + k + 1))
        # The spectrum is circular.
        for shape, k, neighbour in (ABOVE, 0, SIZE - 1), (BELOW, SIZE - 1, 0):
            gain = get(space, CHANNEL + k) * np.float32(get(space, ideal + k) != 0)
            put(space, shape + k, gain * get(space, ideal + neighbour))
        inverse = 1 / (energy(space, model) + 1e-30)
        _remove(space, model, inverse, ABOVE)
        _remove(space, model, inverse, BELOW)
        above = 1 / (energy(space, ABOVE) + 1e-30)
        _remove(space, ABOVE, above, BELOW)
        below = 1 / (energy(space, BELOW) + 1e-30)
        for term in range(lowest, MODEL):
            own = place(term, block, count)
            a = np.complex64(dot(space, ABOVE, own) * above)
            b = np.complex64(dot(space, BELOW, own) * below)
            for k in range(SIZE):
                swing = a * get(space, ABOVE + k) + b * get(space, BELOW + k)
                put(space, own + k, get(space, own + k) - swing)


@kernel
def _remove(space: Array, shape: int, inverse_energy: float, signal: int) -> None:
    share = np.complex64(dot(space, shape, signal) * inverse_energy)
    for k in range(SIZE):
        put(space, signal + k, get(space, signal + k) - share * get(space, shape + k))
