import copy

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from torch.nn import functional  # noqa: E402

from rfprint.methods.networks.architectures import (  # noqa: E402
    TileBlock,
    tile_network,
    wisig_network,
)
from rfprint.methods.networks.fourier import FourierConv2d  # noqa: E402

SIZES = {
    "height": st.integers(2, 30),
    "width": st.integers(2, 30),
    "channels": st.integers(1, 3),
    "size": st.integers(1, 36),
}
torch.set_num_threads(1)  # more only wait on each other when tests run side by side
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


def values_and_gradients(outputs, *wanted):
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    return outputs, *torch.autograd.grad((outputs * weights).sum(), wanted)


@given(first_layer=st.booleans(), **SIZES)
@example(first_layer=True, height=40, width=41, channels=1, size=35)
@example(first_layer=False, height=17, width=1, channels=1, size=35)
@example(first_layer=False, height=8, width=8, channels=2, size=3)  # an odd FFT length
def test_fourier_convolution_equals_the_direct_one(first_layer, height, width, channels, size):
    torch.manual_seed(0)
    layer = FourierConv2d(channels, 2, size).double()
    maps = torch.randn(2, channels, height, width).double().requires_grad_(not first_layer)
    wanted = [layer.weight] if first_layer else [layer.weight, maps]
    torch.testing.assert_close(
        values_and_gradients(layer(maps), *wanted),
        values_and_gradients(functional.conv2d(maps, layer.weight, padding="same"), *wanted),
        atol=1e-10,
        rtol=0,
    )


@given(training=st.booleans(), **SIZES)
def test_a_block_equals_the_plain_layers(training, height, width, channels, size):
    torch.manual_seed(0)
    block = TileBlock(channels, 4, 2 + size // 4, pool=True).train(training)
    block.norm.weight.data = torch.tensor([1.0, -0.7, 0.3, -2.0])
    block.norm.bias.data.normal_()
    plain = copy.deepcopy(block)
    maps = torch.randn(3, channels, height, width, requires_grad=True)
    expected = functional.max_pool2d(plain.norm(plain.convolution.direct(maps)).relu(), 2)
    torch.testing.assert_close(
        (*values_and_gradients(block(maps), maps, *block.parameters()), block.norm.running_var),
        (*values_and_gradients(expected, maps, *plain.parameters()), plain.norm.running_var),
        atol=1e-3,
        rtol=1e-3,
    )
    torch.testing.assert_close(block.norm.running_mean, plain.norm.running_mean)


@pytest.mark.parametrize("direct", [False, True])
def test_the_layers_that_a_gpu_takes_agree_with_the_cpus(direct):
    torch.manual_seed(0)
    network, tiles = tile_network((3, 20, 22), 3, filter_size=9), torch.rand(4, 3, 20, 22)
    expected = network(tiles)
    for block in network[:-1]:
        block.direct = direct
    torch.testing.assert_close(
        network.double()(tiles.double()).float(), expected, atol=1e-4, rtol=0
    )


def test_the_networks_have_their_published_sizes():
    filters = [p.shape for p in tile_network((1, 140, 140), 8).parameters() if p.ndim == 4]
    assert filters == [(8, 1, 35, 35), (8, 8, 35, 35), (16, 8, 35, 35), (32, 16, 35, 35)]
    assert sum(p.numel() for p in wisig_network((1, 256, 2), 6).parameters()) == 39_778
