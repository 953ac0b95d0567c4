"""Metric learning: a loss that shapes an embedding, and the layer that names devices from one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rfprint.methods.discriminants import class_means
from rfprint.support.arrays import Array

# Cosines lie within 1 of zero, so unscaled they could never make one of many devices likely.
_SCALE = 16.0
_MARGIN = 0.2  # by which a burst's cosine to its own device should beat all others


class NearestMean(nn.Module):
    """A logit for each training device: the scaled cosine to its mean embedding."""

    means: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.in_features, self.out_features = width, classes
        self.register_buffer("means", torch.zeros(classes, width))

    def fit(self, embeddings: Array, labels: Array) -> None:
        directions = functional.normalize(torch.as_tensor(embeddings)).numpy()
        self.means.copy_(torch.as_tensor(class_means(directions, labels)))

    def forward(self, embeddings: Tensor) -> Tensor:
        return _SCALE * _cosines(embeddings, self.means)


class CosineMargin(nn.Module):
    """The additive-margin softmax loss (CosFace), with a learned direction for each device.

    Unlike a loss on pairs or triplets, it needs no two bursts of one device in a batch.
    """

    def __init__(self, width: int, balance: Tensor) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.randn(len(balance), width) / width**0.5)
        self.balance = balance

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        margins = _MARGIN * functional.one_hot(labels, len(self.balance))
        logits = _SCALE * (_cosines(embeddings, self.directions) - margins)
        return functional.cross_entropy(logits, labels, self.balance)


def _cosines(rows: Tensor, others: Tensor) -> Tensor:
    return functional.normalize(rows) @ functional.normalize(others).T
