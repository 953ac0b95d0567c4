"""The circular Gabor transform, and its grey image."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from rfprint.features.gabor_harmonics import grey, harmonic_images, harmonic_plan
from rfprint.support.arrays import Array
from rfprint.support.checks import as_rows, whole_number
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.threads import map_batches

IMAGES = ("power", "magnitude", "db")
WINDOW_WIDTH = 0.03
_DB_RANGE = 50  # below the peak; further down, a good capture holds only noise
MAX_PIXELS = 2**26
_WORKING_SAMPLES = 2**21
_CACHED_SAMPLES = 2**17  # that stay in a processor's cache from one step to the next


def gabor_window(length: int, *, width: float = WINDOW_WIDTH) -> Array:
    """A Gaussian of peak one, centred on ``length`` samples and ``length * sqrt(width)`` wide."""
    from_center = np.arange(length) - (length - 1) / 2
    return np.exp(-np.pi * from_center**2 / (width * length**2))


def gabor_transform(
    bursts: Any, *, hop: int = 1, width: float = WINDOW_WIDTH, bin_step: int = 1, xp: Any = np
) -> Any:
    """Gabor coefficients of (..., samples): complex (..., frequency, time).

    Column m has its window centred on sample ``m * hop``, wrapping round the ends. Rows run from
    the most negative frequency up, over every ``bin_step``-th FFT bin. ``width`` is the window's
    (see :func:`gabor_window`), and ``xp`` is NumPy or PyTorch.
    """
    bursts = _checked(bursts, hop, width, bin_step, xp)
    length, device = bursts.shape[-1], bursts.device
    fft = partial(scipy.fft.fft, overwrite_x=True) if xp is np else xp.fft.fft
    window = xp.asarray(gabor_window(length, width=width), dtype=bursts.dtype, device=device)
    twice = xp.concatenate([window, window])
    rolled = sliding_window_view(twice, length) if xp is np else twice.unfold(0, length, 1)
    bins = xp.asarray(frequency_bins(length, bin_step) % length, device=device)
    rolls = (length // 2 - xp.arange(0, length, hop, device=device)) % length
    at_once = max(1, _WORKING_SAMPLES // length)
    columns = [
        fft(bursts[..., None, :] * rolled[rolls[first : first + at_once]])[..., bins]
        for first in range(0, len(rolls), at_once)
    ]
    return (xp.concatenate(columns, axis=-2) if columns[1:] else columns[0]).swapaxes(-1, -2)


def gabor_image(
    bursts: Any,
    *,
    hop: int = 1,
    width: float = WINDOW_WIDTH,
    bin_step: int = 1,
    image: str = "power",
    xp: Any = np,
) -> Any:
    """:func:`gabor_transform` in grey levels from 0 to 255: uint8 (..., frequency, time).

    ``image`` shows its ``power``, its ``magnitude``, or the top 50 ``db``.
    Each image is scaled by its own least and greatest value; silence is all zero. Work is in
    single precision, so up to one pixel in a thousand is off by one grey level.
    """
    require_choice("image", image, IMAGES)
    bursts = _checked(bursts, hop, width, bin_step, xp)
    length = bursts.shape[-1]
    shape = image_shape(length, hop=hop, bin_step=bin_step)
    rows = bursts.reshape(-1, length)
    images = xp.empty((len(rows), *shape), dtype=xp.uint8, device=bursts.device)
    plan = (
        harmonic_plan(gabor_window, length, hop, width) if xp is np and image == "power" else None
    )
    kept_bins = slice(length // 2 % bin_step, None, bin_step)

    def fill(part: slice) -> None:
        # At a peak of one, single precision holds the power of any input.
        peak = xp.amax(abs(rows[part]), -1)[:, None]
        scaled = xp.asarray(rows[part] / (peak + (peak == 0)), dtype=xp.complex64)
        if plan is not None:
            harmonic_images(scaled, plan, kept_bins, images[part])
            return
        coefficients = gabor_transform(scaled, hop=hop, width=width, bin_step=bin_step, xp=xp)
        images[part] = grey(_shown(abs(coefficients), image, xp), xp=xp)

    working = _CACHED_SAMPLES if xp is np else _WORKING_SAMPLES
    batch = 64 if plan is not None else max(1, working // (length * shape[1]))
    map_batches(fill, len(rows), batch=batch)
    return images.reshape(*bursts.shape[:-1], *shape)


def _shown(magnitude: Any, image: str, xp: Any) -> Any:
    if image == "db":
        floor = xp.amax(magnitude, (-2, -1))[..., None, None] * 10 ** (-_DB_RANGE / 20) + 1e-30
        return xp.log(xp.maximum(magnitude, floor))
    return magnitude**2 if image == "power" else magnitude


def frequency_bins(length: int, bin_step: int = 1) -> Array:
    """The signed FFT bin of each row. Zero is always among them."""
    return np.arange(-(length // 2 // bin_step) * bin_step, (length + 1) // 2, bin_step)


def image_shape(length: int, *, hop: int = 1, bin_step: int = 1) -> tuple[int, int]:
    """The rows and columns that ``length`` samples give."""
    return len(frequency_bins(length, bin_step)), -(-length // hop)


def _checked(bursts: Any, hop: int, width: float, bin_step: int, xp: Any) -> Any:
    if xp is np:
        rows = as_rows(bursts)
        bursts = rows.astype(np.result_type(rows, np.complex64), copy=False).reshape(
            np.shape(bursts)
        )
    whole_number("hop", hop, 1)
    whole_number("bin_step", bin_step, 1)
    length = bursts.shape[-1]
    if not isinstance(width, Real) or not 0.01 / length**2 <= width < np.inf:
        raise RfprintError(f"a window width of {width!r} holds no sample; {WINDOW_WIDTH} is usual")
    height, columns = image_shape(length, hop=hop, bin_step=bin_step)
    if height * columns > MAX_PIXELS:
        raise RfprintError(
            f"a Gabor image of {height} x {columns} has more than {MAX_PIXELS} pixels; "
            "raise hop and bin_step, or take fewer samples"
        )
    return bursts
