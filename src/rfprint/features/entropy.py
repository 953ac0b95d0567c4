"""Grey-level histograms and their entropy, for boxes of an image or at every position."""

from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.jit import kernel
from rfprint.support.threads import map_batches

LEVELS = 256
_BLOCK = 16
# Sums in fixed point are exact, so tiles with equal histograms tie exactly.
_FIXED_POINT = 2.0**56


def entropy_map(image: Array, size: int) -> Array:
    """The entropy in bits of the ``size`` x ``size`` tile at every position that fits.

    Takes grey levels 0..255 as (..., rows, columns), and returns
    (..., rows - size + 1, columns - size + 1), indexed by the tile's top left pixel.
    """
    image = grey_levels(image)
    require_fit(size, image.shape)
    images = image.reshape(-1, *image.shape[-2:])
    maps = np.empty((len(images), *(side - size + 1 for side in image.shape[-2:])))
    table = _information(size * size)
    count_type = np.promote_types(np.min_scalar_type(size * size), np.uint16).type

    def fill(part: slice) -> None:
        for one_image, one_map in zip(images[part], maps[part], strict=True):
            columns = one_image.T.copy()
            # A step down changes no count above the brightest pixel that enters or leaves.
            blocks = _running_max(columns, size) // _BLOCK + 1
            changed = np.c_[blocks.max(1), np.maximum(blocks[:, size:], blocks[:, :-size])]
            _slide(columns, size, table, np.ascontiguousarray(changed), count_type, one_map)

    map_batches(fill, len(images), batch=16)
    return maps.reshape(*image.shape[:-2], *maps.shape[1:])


def entropy(histograms: Any, *, xp: Any = np) -> Any:
    """The entropy in bits of (..., levels) counts, as floats."""
    shares = histograms / histograms.sum(-1)[..., None]
    return abs((shares * xp.log2(shares + (shares == 0))).sum(-1))


def box_histograms(images: Any, corners: Any, shape: tuple[int, int], *, xp: Any = np) -> Any:
    """Counts of each grey level in boxes of uint8 (images, rows, columns): float64 (boxes, 256).

    ``corners`` is (boxes, 3): each box's image, top and left. The boxes must fit.
    """
    if xp is np:
        if ((corners < 0) | (corners + (1, *shape) > images.shape)).any():  # noqa: RUF005
            raise RfprintError(f"a box of {shape} lies outside images of {images.shape}")
        return _count(grey_levels(images), np.ascontiguousarray(corners), *shape)
    first_bin = LEVELS * xp.arange(len(corners), device=images.device)
    bins = cut_boxes(images, corners, shape, xp=xp) + first_bin[:, None, None]
    counts = xp.bincount(bins.reshape(-1), minlength=LEVELS * len(corners))
    return xp.asarray(counts.reshape(-1, LEVELS), dtype=xp.float64)


def cut_boxes(images: Any, corners: Any, shape: tuple[int, int], *, xp: Any = np) -> Any:
    """The pixels of the boxes that :func:`box_histograms` counts: (boxes, *shape)."""
    if xp is np:
        boxes = np.lib.stride_tricks.sliding_window_view(images, shape, (1, 2))
    else:
        boxes = images.unfold(1, shape[0], 1).unfold(2, shape[1], 1)
    return boxes[corners[:, 0], corners[:, 1], corners[:, 2]]


def grey_levels(image: Any) -> Array:
    """``image`` as contiguous uint8, refusing what is not whole grey levels."""
    image = np.asarray(image)
    if image.ndim < 2:
        raise RfprintError(f"an image has shape (..., rows, columns), not {image.shape}")
    if image.dtype.kind in "buif":
        with np.errstate(invalid="ignore"):
            levels = np.ascontiguousarray(image, np.uint8)
        if image.dtype == np.uint8 or np.array_equal(levels, image):
            return levels
    raise RfprintError("an image holds whole grey levels from 0 to 255; scale and round it")


def require_fit(size: object, shape: tuple[int, ...]) -> None:
    """Refuse a tile size that images of (..., rows, columns) cannot hold."""
    largest = min(shape[-2:])
    if not isinstance(size, Integral) or not 1 <= int(size) <= largest:
        raise RfprintError(
            f"a tile of {size!r} pixels does not fit an image of {shape[-2]} x {shape[-1]}; "
            f"give a tile size from 1 to {largest}"
        )


@lru_cache(maxsize=4)
def _information(area: int) -> Array:
    """``-p log2 p`` for every count within a tile, in fixed point."""
    shares = np.arange(1, area + 1) / area
    return np.append(0, -shares * np.log2(shares) * _FIXED_POINT).astype(np.int64)


def _running_max(rows: Array, count: int) -> Array:
    """The largest of every ``count`` successive rows, by doubling."""
    done = 1
    while done < count:
        more = min(done, count - done)
        rows, done = np.maximum(rows[:-more], rows[more:]), done + more
    return rows


@kernel
def _slide(
    columns: Array, size: int, table: Array, blocks: Array, count_type: Any, entropies: Array
) -> None:
    """Slide right, keeping in ``steps[top]`` what a step down adds to the tile's histogram.

    That step touches only the lowest ``blocks[left, top]`` blocks of levels. Counts wrap round,
    and their sums are still right.
    """
    index = np.uint64  # signed indices may wrap around, which costs a test each
    steps, tile = np.zeros((len(entropies), LEVELS), count_type), np.zeros(LEVELS, count_type)
    from_block = np.zeros(LEVELS // _BLOCK + 1, np.int64)
    for right in range(len(columns)):
        left = right - size + 1
        for column, sign in ((right, 1), (left - 1, -1)):
            if column < 0:
                continue
            pixels, entering = columns[column], columns[column, size:]
            for row in range(size):
                steps[0, pixels[row]] += sign
            for row in range(len(entering)):
                steps[row + 1, entering[row]] += sign
                steps[row + 1, pixels[row]] -= sign
        if left < 0:
            continue
        tile[:], from_block[:] = 0, 0
        for top in range(len(steps)):
            changed = index(blocks[left, top])
            for level in range(changed * index(_BLOCK)):
                tile[level] += steps[top, level]
            total = from_block[changed]
            for down in range(changed):
                block = changed - index(1) - down
                even = odd = 0  # two sums run side by side in the processor
                for pair in range(_BLOCK // 2):
                    even += table[tile[block * index(_BLOCK) + index(2 * pair)]]
                    odd += table[tile[block * index(_BLOCK) + index(2 * pair + 1)]]
                total += even + odd
                from_block[block] = total
            entropies[top, left] = total / _FIXED_POINT


@kernel
def _count(images: Array, corners: Array, height: int, width: int) -> Array:
    histograms = np.zeros((len(corners), LEVELS))
    # Neighbours often share a level, and would wait on each other's store in a single histogram.
    lanes = np.zeros((4, LEVELS), np.uint32)
    for box in range(len(corners)):
        image, top, left = corners[box, 0], corners[box, 1], corners[box, 2]
        for row in range(top, top + height):
            pixels = images[image, row, left : left + width]
            for group in range(width // 4):
                for lane in range(4):
                    lanes[lane, pixels[np.uint64(4 * group + lane)]] += 1
            for index in range(width - width % 4, width):
                lanes[0, pixels[index]] += 1
        for lane in range(4):
            for level in range(LEVELS):
                histograms[box, level] += lanes[lane, level]
                lanes[lane, level] = 0
    return histograms
