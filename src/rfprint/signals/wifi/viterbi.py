"""Maximum-likelihood decoding of 802.11's convolutional code.

A state is the last six bits, the newest lowest, and its metric is the best correlation of the
soft values with a path that ends in it. Each pair (a, b) of soft values makes one plain step::

    for n in range(32):
        branch = signs[0, n] * a + signs[1, n] * b
        after[2 * n] = max(metric[n] + branch, metric[n + 32] - branch)
        after[2 * n + 1] = max(metric[n] - branch, metric[n + 32] + branch)

The winners are noted, and followed back from the zero state at the end.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rfprint.signals.wifi.coding import convolve
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

SOFT_LIMIT = 127  # so that 16-bit path metrics stay in range between rescalings
_STATES = 64
_RESCALE_EVERY = 64

# Both generators weigh the newest and the oldest bit, so one pair of signs gives four branches.
_HISTORIES = (2 * np.arange(_STATES // 2)[:, None] >> np.arange(6, -1, -1) & 1).astype(np.uint8)
_SIGNS = np.ascontiguousarray(2 * convolve(_HISTORIES)[:, -2:].T.astype(np.int16) - 1)


def decode(soft: Array, *, first: Array, bits: Array) -> Array:
    """Decode blocks that start and end in the zero state.

    ``soft`` is int16 A0 B0 A1 B1 ...: positive for a one, zero where punctured, and within
    SOFT_LIMIT. Block n takes ``bits[n]`` pairs from pair ``first[n]`` on. Returns uint8 bits,
    each at the place of its pair.
    """
    decoded = np.zeros(len(soft) // 2, np.uint8)
    if len(bits):
        if (first + bits).max() > len(decoded) or first.min() < 0:
            raise ValueError("a block lies outside the soft values")
        _decode(
            np.ascontiguousarray(soft), first, bits, _SIGNS, np.empty(bits.max(), np.int64), decoded
        )
    return decoded


@intrinsic  # type: ignore[untyped-decorator]
def _butterflies(_: Any, metrics: Any, signs: Any, pairs: Any, choices: Any) -> Any:
    """The plain step above for each pair, on all n at once and with the metrics in registers.

    Bit ``32 * newest + n`` of a choice says that state ``2 * n + newest`` came from ``n + 32``.
    """

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        half = _STATES // 2
        vector = ir.VectorType(ir.IntType(16), half)

        def shuffle(left: Any, right: Any, order: Any) -> Any:
            places = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order.tolist())
            return code.shuffle_vector(left, right, places)

        def repeated(value: Any) -> Any:
            lone = code.insert_element(vector(None), value, ir.IntType(32)(0))
            return shuffle(lone, lone, np.zeros(half, int))

        def halves(array: Any) -> list[Any]:
            base = code.bitcast(array.data, vector.as_pointer())
            return [code.gep(base, [ir.IntType(32)(index)]) for index in range(2)]

        metrics, signs, pairs, choices = (
            context.make_array(kind)(context, code, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        sign_a, sign_b = (code.load(at, align=2) for at in halves(signs))
        held = [cgutils.alloca_once_value(code, code.load(at, align=2)) for at in halves(metrics)]
        with cgutils.for_range(code, choices.nitems) as loop:
            pair = code.gep(pairs.data, [code.add(loop.index, loop.index)])
            a, b = (repeated(code.load(code.gep(pair, [ir.IntType(32)(at)]))) for at in range(2))
            branch = code.add(code.mul(sign_a, a), code.mul(sign_b, b))
            low, high = map(code.load, held)
            survivors, chosen = [], []
            for plus, minus in ((code.add, code.sub), (code.sub, code.add)):
                from_low, from_high = plus(low, branch), minus(high, branch)
                chosen.append(code.icmp_signed(">", from_high, from_low))
                survivors.append(code.select(chosen[-1], from_high, from_low))
            interleaved = np.arange(_STATES).reshape(2, half).T.reshape(2, half)
            for pointer, order in zip(held, interleaved, strict=True):
                code.store(shuffle(survivors[0], survivors[1], order), pointer)
            bits = code.bitcast(shuffle(chosen[0], chosen[1], np.arange(_STATES)), ir.IntType(64))
            code.store(bits, code.gep(choices.data, [loop.index]))
        for pointer, stored in zip(held, halves(metrics), strict=True):
            code.store(code.load(pointer), stored, align=2)

    return types.none(metrics, signs, pairs, choices), build


@kernel
def _decode(
    soft: Array, first: Array, bits: Array, signs: Array, choices: Array, decoded: Array
) -> None:
    metrics = np.empty(_STATES, np.int16)
    for block in range(len(first)):
        pairs, output = soft[2 * first[block] :], decoded[first[block] :]
        for state in range(_STATES):
            metrics[state] = -8192 if state else 0
        for step in range(0, bits[block], _RESCALE_EVERY):
            end = min(step + _RESCALE_EVERY, bits[block])
            _butterflies(metrics, signs, pairs[2 * step : 2 * end], choices[step:end])
            base = metrics[0]
            for state in range(_STATES):
                metrics[state] -= base
        path = 0
        for step in range(bits[block] - 1, -1, -1):
            newest, rest = path & 1, path >> 1
            output[np.uint64(step)] = newest
            path = rest | (choices[np.uint64(step)] >> (32 * newest + rest) & 1) << 5
