"""Whole frames to the columns that their bursts carry."""

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.reference import Fit, ReceiverImage
from rfprint.signals.wifi.frames import read_frames
from rfprint.signals.wifi.mac import Borne
from rfprint.support.arrays import Array
from rfprint.support.threads import map_batches


def read_columns(
    rows: Bursts, headers: Array, image: ReceiverImage | None = None
) -> dict[str, Array]:
    """What synchronised rows' frames bear and show. ``image`` is that of their one stream."""
    if not len(rows):
        return {}
    parts = map_batches(lambda part: read_frames(rows[part], headers[part]), len(rows), batch=64)
    borne = np.array([frame for frames, _ in parts for frame in frames], object)
    fit = Fit(*map(np.concatenate, zip(*(fit for _, fit in parts), strict=True)))
    if image:
        image.refine(fit)
    columns = dict(zip(Borne._fields, borne.T, strict=True))
    return columns | {"mode": headers["name"], "measured": fit.measured}
