"""The networks. Each is a sequence of layers whose last names the devices."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rfprint.methods.networks.embedding import NearestMean
from rfprint.methods.networks.fourier import FourierConv2d
from rfprint.methods.networks.pooling import normalize_and_pool

TILE_FILTERS = (8, 8, 16, 32)
_RESIDUAL_FILTERS, _SPANS, _EMBEDDING_WIDTH = (16, 32, 48, 64), 8, 64
# Dense layers are sized for this many samples; longer inputs are pooled down to it.
_DENSE_SAMPLES = 320
# On a GPU, up to this side a filter's taps cost less than a pixel's share of the FFTs.
_LARGEST_DIRECT = 7


class TileBlock(nn.Module):
    """A large convolution, batch norm, ReLU and, if ``pool``, 2 x 2 max pooling."""

    def __init__(self, inputs: int, outputs: int, filter_size: int, *, pool: bool) -> None:
        super().__init__()
        self.convolution = FourierConv2d(inputs, outputs, filter_size)
        self.norm = nn.BatchNorm2d(outputs)
        self.pool = pool
        self.direct = filter_size <= _LARGEST_DIRECT

    def forward(self, maps: Tensor) -> Tensor:
        exporting = torch.compiler.is_exporting()  # which knows only PyTorch's own operations
        if self.pool and maps.is_cpu and maps.dtype == torch.float32 and not exporting:
            shape = maps.shape[2], maps.shape[3]
            return normalize_and_pool(self.convolution.circular(maps), shape, self.norm)
        maps = self.norm(
            (self.convolution.direct if self.direct or exporting else self.convolution)(maps)
        )
        return (functional.max_pool2d(maps, 2) if self.pool else maps).relu()


def tile_network(shape: tuple[int, ...], classes: int, *, filter_size: int = 35) -> nn.Sequential:
    """The Gabor paper's four convolutions, for (layers, rows, columns). Tiny maps skip pooling."""
    channels, height, width = shape
    blocks = []
    for filters in TILE_FILTERS:
        pool = min(height, width) >= 4
        blocks.append(TileBlock(channels, filters, filter_size, pool=pool))
        channels, height, width = filters, height // (1 + pool), width // (1 + pool)
    return nn.Sequential(*blocks, _Head(channels * height * width, classes))


def scalogram_network(shape: tuple[int, ...], classes: int) -> nn.Sequential:
    """Four small convolutions for (1, scales, time), the first with a stride of two."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    for filters, size, stride in ((16, 5, 2), (16, 3, 1), (32, 3, 1), (32, 3, 1)):
        height, width = (-(-side // stride) for side in (height, width))
        pool = (1 + (height >= 4), 1 + (width >= 4))
        convolution = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(filters), nn.MaxPool2d(pool), nn.ReLU()]
        channels, height, width = filters, height // pool[0], width // pool[1]
    network = nn.Sequential(*layers, _Head(channels * height * width, classes))
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def oracle_network(shape: tuple[int, ...], classes: int) -> nn.Sequential:
    """The ORACLE network for (1, 2, samples), with same padding along time."""
    thinning = -(-shape[2] // _DENSE_SAMPLES)
    return nn.Sequential(
        nn.Conv2d(1, 50, (1, 7), padding=(0, 3)),
        nn.ReLU(),
        nn.Conv2d(50, 50, (2, 7), padding=(0, 3)),
        nn.ReLU(),
        nn.MaxPool2d((1, thinning)) if thinning > 1 else nn.Identity(),
        *_dense(50 * (shape[2] // thinning), 256, classes),
    ).apply(_glorot)


def wisig_network(shape: tuple[int, ...], classes: int) -> nn.Sequential:
    """The WiSig network for (1, samples, 2). A row too short to halve again is not pooled."""
    channels, length = shape[:2]
    layers: list[nn.Module] = []
    for filters, width, pool_width in ((8, 2, 1), (16, 2, 1), (16, 2, 2), (32, 1, 1)):
        pool = (min(2, length), pool_width)
        # An even filter pads on the right, as in Keras.
        layers += [nn.ZeroPad2d((0, width - 1, 1, 1)), nn.Conv2d(channels, filters, (3, width))]
        layers += [nn.ReLU(), nn.MaxPool2d(pool)]
        channels, length = filters, length // pool[0]
    layers += [nn.Conv2d(channels, 16, (3, 1), padding=(1, 0)), nn.ReLU()]
    return nn.Sequential(*layers, *_dense(16 * length, 100, classes)).apply(_glorot)


def residual_network(classes: int) -> nn.Sequential:
    """A 1-D ResNet from (1, 2, samples) to an embedding of unit length."""
    widths = _RESIDUAL_FILTERS
    return nn.Sequential(
        nn.Flatten(1, 2),
        nn.Conv1d(2, widths[0], 7, padding=3, bias=False),
        nn.BatchNorm1d(widths[0]),
        nn.ReLU(),
        *(_ResidualBlock(inputs, outputs) for inputs, outputs in pairwise(widths)),
        _Spans(),
        nn.Linear(_SPANS * widths[-1], _EMBEDDING_WIDTH),
        _UnitLength(),
        NearestMean(_EMBEDDING_WIDTH, classes),
    )


class _ResidualBlock(nn.Module):
    """Two convolutions beside a shortcut, at half the rate."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            nn.Conv1d(inputs, outputs, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm1d(outputs),
            nn.ReLU(),
            nn.Conv1d(outputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm1d(outputs),
        )
        self.shortcut = nn.Conv1d(inputs, outputs, 1, stride=2)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(self.path(maps) + self.shortcut(maps))


class _Spans(nn.Module):
    """Each channel's mean over a few spans of time. One mean would blur turn-on into the rest."""

    def forward(self, maps: Tensor) -> Tensor:
        edges = [maps.shape[2] * span // _SPANS for span in range(_SPANS + 1)]
        spans = [maps[..., first : max(last, first + 1)] for first, last in pairwise(edges)]
        return torch.cat([span.mean(2) for span in spans], 1)


class _UnitLength(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors)


class _Head(nn.Linear):
    """A dense layer over whole maps."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1))


def _dense(inputs: int, hidden: int, classes: int) -> list[nn.Module]:
    return [
        _Head(inputs, hidden),
        nn.ReLU(),
        nn.Linear(hidden, 80),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(80, classes),
    ]


def _glorot(layer: nn.Module) -> None:
    """Keras's starting weights, which these networks were designed with."""
    if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
