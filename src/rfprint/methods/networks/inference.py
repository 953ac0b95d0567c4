"""Running networks over bursts, and turning tiles and members into one verdict a burst."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.threads import one_blas_thread, thread_count

_PIXELS_AT_ONCE = 2**19
# Keeps one overconfident burst from vetoing a pool.
_LEAST_PROBABILITY = 1e-6


class Inputs(NamedTuple):
    """What a network sees of some bursts: any number of inputs each, in arrays or tensors."""

    values: Any  # (inputs, channels, rows, columns): float32
    owners: Any  # (inputs,): the burst that each came from

    def tensor(self, chosen: Any) -> torch.Tensor:
        return torch.as_tensor(self.values)[chosen]


def choose_device(accelerator: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", str(accelerator)):
        raise RfprintError(f"unknown accelerator {accelerator!r}; choose auto, cpu, cuda or cuda:N")
    count = torch.cuda.device_count() if accelerator != "cpu" and torch.cuda.is_available() else 0
    device = torch.device(("cuda" if count else "cpu") if accelerator == "auto" else accelerator)
    if device.type == "cuda" and (device.index or 0) >= count:
        found = f"only cuda:0 to cuda:{count - 1}" if count else "no CUDA device"
        raise RfprintError(f"PyTorch finds {found} here; use --accelerator cpu or auto")
    return device


def array_module(device: torch.device) -> dict[str, Any]:
    """The keywords that have a batch prepared where its network is."""
    return {"xp": np, "device": "cpu"} if device.type == "cpu" else {"xp": torch, "device": device}


@contextmanager
def sharing_cores(jobs: int) -> Iterator[None]:
    """Divide the cores among ``jobs`` that run side by side.

    PyTorch's own threads get at most half: they spin while waiting for each other, which makes
    these small networks ten times slower as soon as another program wants a core.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, thread_count() // max(jobs, 2)))
    try:
        with one_blas_thread():
            yield
    finally:
        torch.set_num_threads(before)


def logits_and_features(network: Any, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """What leaves the last layer and what enters it, with maps averaged to a value a channel."""
    *body, head = network
    for layer in body:
        inputs = layer(inputs)
    return head(inputs), inputs.mean((2, 3)) if inputs.ndim == 4 else inputs


@torch.no_grad()
def assess(network: nn.Sequential, inputs: Inputs, bursts: int) -> tuple[Array, Array]:
    """Each burst's log-probabilities and last hidden features, as means over its inputs.

    A burst with no input gets NaN.
    """
    head = network.eval()[-1]
    total, *shape = inputs.values.shape
    step = max(1, _PIXELS_AT_ONCE // max(int(np.prod(shape)), 2**12))
    outputs = []
    for first in range(0, max(total, 1), step):
        hidden = inputs.tensor(slice(first, first + step))
        if not total:  # a blank gives the result its width
            hidden = hidden.new_zeros((1, *shape))
        outputs.append(torch.cat(logits_and_features(network, hidden), 1).cpu())
    owners = torch.as_tensor(inputs.owners).cpu()
    values = torch.cat(outputs)[:total].double()
    means = values.new_zeros((bursts, values.shape[1])).index_add_(0, owners, values)
    means /= torch.bincount(owners, minlength=bursts)[:, None]
    classes = int(head.out_features)  # type: ignore[arg-type]
    return means[:, :classes].log_softmax(1).numpy(), means[:, classes:].numpy()


def vote(log_probabilities: Sequence[Any], *, xp: Any = np) -> Any:
    """Members' (bursts, devices) log-probabilities as one, whose largest is their majority vote.

    It is the log of a device's share of the votes, where the members' mean probability counts as
    one more vote. That breaks a tie, and can never overturn a lead.
    """
    stacked = xp.stack(log_probabilities)
    shares = xp.exp(stacked).mean(0)
    if len(stacked) > 1:
        votes = (stacked.argmax(2)[..., None] == xp.arange(stacked.shape[2])).sum(0)
        shares = (votes + shares) / (len(stacked) + 1)
    return xp.log(shares + _LEAST_PROBABILITY)
