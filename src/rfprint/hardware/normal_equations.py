"""Least squares for a burst's terms, with its channel and its blocks' gains projected out."""

import math

import numpy as np

from rfprint.hardware.workspace import (
    BY_BIN,
    CHANNEL,
    IDEAL,
    MODEL,
    RECEIVER,
    RESIDUAL,
    SIZE,
    TERMS,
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

RECEIVER_IMAGE_RMS = 0.025  # an uncalibrated direct-conversion receiver: 32 dB down


@kernel
def projected_gram(space: Array, count: int, power: Array, lowest: int) -> tuple[Array, Array]:
    """Products among terms and residual, less what the channel and the blocks' gains explain.

    Also returns each block's products with the model, and leaves each bin's with the ideal at
    BY_BIN. Terms before ``lowest`` count as zero.
    """
    by_block = np.zeros((count, MODEL + 1), np.complex128)
    whole = np.zeros(MODEL + 1, np.complex128)
    clear(space, BY_BIN, MODEL * SIZE)
    for block in range(count):
        ideal, model = place(IDEAL, block, count), place(MODEL, block, count)
        by_block[block, MODEL] = energy(space, model)
        for term in range(lowest, MODEL):
            own, summed = place(term, block, count), BY_BIN + term * SIZE
            by_block[block, term] = dot(space, model, own)
            for k in range(SIZE):
                shown = get(space, own + k) * get(space, ideal + k).conjugate()
                put(space, summed + k, get(space, summed + k) + shown)
        for term in range(lowest, MODEL + 1):
            whole[term] += by_block[block, term]
    scales = np.empty(SIZE, np.float32)
    for k in range(SIZE):
        scales[k] = 1 / math.sqrt(power[k]) if power[k] > 0 else 0
    for summed in range(BY_BIN + lowest * SIZE, BY_BIN + MODEL * SIZE, SIZE):
        for k in range(SIZE):
            put(space, summed + k, scaled(get(space, summed + k), scales[k]))
    weights = np.empty(count)
    for block in range(count):
        weights[block] = 1 / (by_block[block, MODEL].real + 1e-30)
    gram = np.zeros((MODEL, MODEL), np.complex128)
    for row in range(lowest, MODEL):
        for column in range(row, MODEL):
            product = dot(space, place(row, 0, count), place(column, 0, count), count * SIZE)
            product -= dot(space, BY_BIN + row * SIZE, BY_BIN + column * SIZE)
            for block in range(count):
                shared = by_block[block, row].conjugate() * by_block[block, column]
                product -= shared * weights[block]
            # The one gain that is common to all was taken out twice.
            product += whole[row].conjugate() * whole[column] * (1 / (whole[MODEL].real + 1e-30))
            gram[row, column], gram[column, row] = product, product.conjugate()
    return gram, by_block


@kernel
def add_ripple(space: Array, gram: Array, freedom: int, power: Array, smooth: Array) -> int:
    """Give back what only a channel that is not ``smooth`` could explain; return the new freedom.

    A flaw on symbols that never change, such as pilots, looks like ripple from bin to bin.
    It counts as far as the ripple that is seen is no more than noise.
    """
    gains = np.empty((MODEL, SIZE), np.complex64)
    conjugates = np.empty((MODEL, SIZE), np.complex64)
    bins, spread = 0, np.float32(0)
    for k in range(SIZE):
        used = smooth[0, k] != 0 and power[k] > 0
        scale = np.float32(1 / math.sqrt(power[k]) if used else 0)
        bins, spread = bins + used, spread + scale * scale
        for term in range(MODEL):
            gains[term, k] = scaled(get(space, BY_BIN + term * SIZE + k), scale)
            if used and term == RESIDUAL:
                gains[term, k] += get(space, CHANNEL + k)
            conjugates[term, k] = gains[term, k].conjugate()
    modes = np.dot(conjugates, smooth.T, np.empty((MODEL, len(smooth)), np.complex64))
    ripple = np.dot(conjugates, gains.T, np.empty((MODEL, MODEL), np.complex64))
    for row in range(MODEL):
        for column in range(MODEL):
            for mode in range(len(smooth)):
                ripple[row, column] -= modes[row, mode] * modes[column, mode].conjugate()
    noise, more = gram[RESIDUAL, RESIDUAL].real / freedom, bins - len(smooth)
    variance = max(ripple[RESIDUAL, RESIDUAL].real / more, noise * spread / bins)
    for row in range(MODEL):
        for column in range(MODEL):
            gram[row, column] += ripple[row, column] * (noise / variance)
    return int(freedom + more)


@kernel
def solve(gram: Array, freedom: int, redundancy: float) -> tuple[Array, Array, float]:
    """The coefficients, the inverse Gram matrix, and the noise by which it gives their errors."""
    misfit = gram[RESIDUAL, RESIDUAL].real
    noise, coefficients = misfit * redundancy / freedom, np.zeros(TERMS, np.complex128)
    for _ in range(2):  # the prior on the receiver's image weighs against the noise that is left
        normal = gram[:TERMS, :TERMS].copy()
        for term in range(TERMS):
            normal[term, term] += noise / (RECEIVER_IMAGE_RMS**2 if term == RECEIVER else 1)
        inverse = _inverse(normal)
        explained = 0.0
        for term in range(TERMS):
            coefficients[term] = 0
            for other in range(TERMS):
                coefficients[term] += inverse[term, other] * gram[other, RESIDUAL]
            explained += (gram[RESIDUAL, term] * coefficients[term]).real
        before, noise = noise, max(misfit - explained, misfit / 100) * redundancy / freedom
    return coefficients, inverse, min(before, noise)


@kernel
def _inverse(matrix: Array) -> Array:
    """Gauss-Jordan in place, for a positive definite matrix. A singular one gives NaN."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot].real
        matrix[pivot, pivot] = 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot and matrix[row, pivot] != 0:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return matrix
