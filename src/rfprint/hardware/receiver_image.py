"""Following a receiver's own image through the bursts of its stream."""

import numpy as np

from rfprint.hardware.normal_equations import RECEIVER_IMAGE_RMS
from rfprint.hardware.reference import AT_IMAGE, AT_RECEIVER, AT_SECOND, Fit
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_RECEIVER_IMAGE_STEP = 5e-4  # from burst to burst, as its gain control moves


class ReceiverImage:
    """Learns a receiver's image from each burst of its stream, for the good of those after it.

    A burst whose carrier lies near the capture's centre cannot tell the two images apart alone.
    """

    def __init__(self) -> None:
        self._state = np.array([0, RECEIVER_IMAGE_RMS**2], complex)

    def refine(self, fit: Fit) -> None:
        _follow_receiver(fit.values, fit.coupling, self._state)


@kernel
def _follow_receiver(values: Array, coupling: Array, state: Array) -> None:
    """One Kalman step a burst; then move its images to where all bursts so far put them."""
    for burst in range(len(values)):
        receiver = values[burst, AT_RECEIVER : AT_RECEIVER + 2]
        if not receiver[0, 1]:
            continue
        own, variance = complex(receiver[0, 0], receiver[1, 0]), 2 * np.float64(receiver[0, 1])
        earlier = state[1].real + _RECEIVER_IMAGE_STEP**2
        # The burst's own figure has the prior in it, which the state holds already.
        information = max(1 / variance - 1 / RECEIVER_IMAGE_RMS**2, 0.0)
        joint = 1 / (1 / earlier + information)
        mean = joint * (state[0] / earlier + own / variance)
        state[0], state[1] = mean, joint
        receiver[0, 0], receiver[1, 0], receiver[:, 1] = mean.real, mean.imag, joint / 2
        for chain, at in enumerate((AT_IMAGE, AT_SECOND)):
            image, moved = values[burst, at : at + 2], coupling[burst, chain] * (mean - own)
            gained = abs(coupling[burst, chain]) ** 2 * max(variance - joint, 0.0) / 2
            for part, shift in enumerate((moved.real, moved.imag)):
                image[part, 0] += shift
                image[part, 1] = max(image[part, 1] - gained, image[part, 1] / 1000)
