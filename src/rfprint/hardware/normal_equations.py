"""Least squares for a burst's terms, with its channel and its blocks' gains projected out."""

import math

import numpy as np

from rfprint.hardware.terms import MODEL, RECEIVER, RESIDUAL, TERMS, dot
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

RECEIVER_IMAGE_RMS = 0.025  # an uncalibrated direct-conversion receiver: 32 dB down


@kernel
def projected_gram(
    ideal: Array, power: Array, signals: Array, lowest: int
) -> tuple[Array, Array, Array]:
    """Products among terms and residual, less what the channel and the blocks' gains explain.

    Also returns each block's products with the model, and each bin's with the ideal. Terms before
    ``lowest`` count as zero.
    """
    count, size = ideal.shape
    flat = signals.reshape(MODEL + 1, count * size)
    by_block = np.zeros((count, MODEL + 1), np.complex128)
    by_bin = np.zeros((MODEL, size), np.complex64)
    for block in range(count):
        for term in range(lowest, MODEL + 1):
            by_block[block, term] = dot(signals[MODEL, block], signals[term, block])
        for term in range(lowest, MODEL):
            for k in range(size):
                by_bin[term, k] += signals[term, block, k] * ideal[block, k].conjugate()
    for k in range(size):
        scale = np.float32(1 / math.sqrt(power[k]) if power[k] else 0)
        for term in range(lowest, MODEL):
            by_bin[term, k] *= scale
    whole, weights = by_block.sum(0), 1 / (by_block[:, MODEL].real + 1e-30)
    gram = np.zeros((MODEL, MODEL), np.complex128)
    for row in range(lowest, MODEL):
        for column in range(row, MODEL):
            product = dot(flat[row], flat[column]) - dot(by_bin[row], by_bin[column])
            for block in range(count):
                shared = by_block[block, row].conjugate() * by_block[block, column]
                product -= shared * weights[block]
            # The one gain that is common to all was taken out twice.
            product += whole[row].conjugate() * whole[column] / (whole[MODEL].real + 1e-30)
            gram[row, column], gram[column, row] = product, product.conjugate()
    return gram, by_block, by_bin


@kernel
def add_ripple(
    gram: Array, freedom: int, by_bin: Array, channel: Array, power: Array, smooth: Array
) -> int:
    """Give back what only a channel that is not ``smooth`` could explain; return the new freedom.

    A flaw on symbols that never change, such as pilots, looks like ripple from bin to bin.
    It counts as far as the ripple that is seen is no more than noise.
    """
    scale = np.where((smooth[0] != 0) & (power > 0), 1 / np.sqrt(power), np.float32(0))
    gains, modes = np.empty_like(by_bin), np.empty((MODEL, len(smooth)), np.complex64)
    for term in range(MODEL):
        for k in range(len(scale)):
            removed = channel[k] if term == RESIDUAL and scale[k] else np.complex64(0)
            gains[term, k] = by_bin[term, k] * scale[k] + removed
        for mode in range(len(smooth)):
            modes[term, mode] = dot(smooth[mode], gains[term])
    ripple = np.empty_like(gram)
    for row in range(MODEL):
        for column in range(row, MODEL):
            product = dot(gains[row], gains[column]) - dot(modes[row], modes[column])
            ripple[row, column], ripple[column, row] = product, product.conjugate()
    bins = np.count_nonzero(scale)
    noise, more = gram[RESIDUAL, RESIDUAL].real / freedom, bins - len(smooth)
    variance = max(ripple[RESIDUAL, RESIDUAL].real / more, noise * (scale**2).sum() / bins)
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
            coefficients[term] = (inverse[term] * gram[:TERMS, RESIDUAL]).sum()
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
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return matrix
