"""The Gabor image, the entropy map and a training step, beside plain implementations."""

import warnings

import numpy as np
import scipy.fft
import torch
from fft_conv_pytorch import FFTConv2d
from skimage.filters import rank
from torch import nn

from benchmarks.harness import DATA, Row, race
from rfprint import load
from rfprint.features import entropy_map, gabor_image
from rfprint.features.gabor import gabor_window
from rfprint.methods import make_method
from rfprint.methods.networks.architectures import TILE_FILTERS
from rfprint.methods.networks.training import ROUND_BURSTS
from rfprint.simulation import Fleet

LENGTH, TILE, DEVICES = 320, 140, 8


def run():
    bursts = Fleet("wifi", devices=DEVICES).bursts(sessions=[0], count=8, snr_db=14)
    method = make_method("gabor", preset="paper", epochs=1, ensemble=1, accelerator="cpu").fit(
        bursts
    )
    waveforms = method.waveforms(bursts)
    yield image_row(waveforms)
    yield entropy_row("a 14 dB preamble", waveforms, target=100)
    yield entropy_row(
        "noise", np.random.default_rng(0).standard_normal((4, 2 * LENGTH)).view(complex)
    )
    if (DATA / "wifi" / "air").is_dir():
        recorded = load(DATA / "wifi" / "air", rate=20e6, device="air")
        yield entropy_row("a recorded preamble", method.waveforms(recorded))
    yield from training_rows(method, bursts)


def image_row(waveforms):
    window = gabor_window(LENGTH)
    shifted = [np.roll(window, shift - LENGTH // 2) for shift in range(LENGTH)]
    # Alternating signs put zero frequency in the middle at no cost.
    windows = (shifted * (-1.0) ** np.arange(LENGTH)).astype(np.complex64)

    def plain(fft):
        images = np.empty((len(waveforms), LENGTH, LENGTH), np.uint8)
        for waveform, image in zip(waveforms, images, strict=True):
            power = np.abs(fft(windows * waveform))
            power *= power
            power -= power.min()
            power *= 255 / power.max()
            np.rint(power, out=power)
            image[:] = power
        return images.swapaxes(1, 2)

    peers = {
        "scipy.fft": lambda: plain(lambda rows: scipy.fft.fft(rows, overwrite_x=True)),
        "torch.fft": lambda: plain(lambda rows: torch.fft.fft(torch.from_numpy(rows)).numpy()),
    }
    for peer in peers.values():
        errors = np.abs(peer().astype(int) - gabor_image(waveforms))
        assert errors.max() <= 1 and errors.mean() < 1e-3
    ours, *theirs = race(lambda: gabor_image(waveforms), *peers.values(), rounds=30)
    each_us = 1e6 / len(waveforms)
    others = (f"{name} {s * each_us:.0f} µs" for name, s in zip(peers, theirs, strict=True))
    detail = f"{ours * each_us:.0f} µs; {', '.join(others)}; batches of {len(waveforms)}"
    return Row("Gabor image against the fastest plain FFT", min(theirs) / ours, "×", 4, detail)


def entropy_row(what, waveforms, target=None):
    images = gabor_image(waveforms[:: len(waveforms) // 4])

    def peer():
        return np.array([rank.entropy(image, np.ones((TILE, TILE), bool)) for image in images])

    inner = slice(TILE // 2, LENGTH - TILE // 2 + 1)
    np.testing.assert_allclose(entropy_map(images, TILE), peer()[:, inner, inner], atol=1e-6)
    ours, theirs = np.array(race(lambda: entropy_map(images, TILE), peer)) / len(images)
    detail = f"{ours * 1e3:.2f} ms; peer {theirs * 1e3:.0f} ms, for 3.1 times the positions"
    return Row(f"Entropy map of {what}, against scikit-image", theirs / ours, "×", target, detail)


def plain_twin(network, convolution):
    """The same network and weights, from stock layers."""
    layers = []
    for block, filters in zip(network[:-1], TILE_FILTERS, strict=True):
        layer = convolution(block.convolution.in_channels, filters, 35, padding=17, bias=False)
        layer.load_state_dict(block.convolution.state_dict())
        layers += [layer, nn.BatchNorm2d(filters), nn.ReLU(), nn.MaxPool2d(2)]
    head = nn.Linear(network[-1].in_features, DEVICES)
    head.load_state_dict(network[-1].state_dict())
    return nn.Sequential(*layers, nn.Flatten(), head)


def training_rows(method, bursts):
    warnings.filterwarnings("ignore", module="fft_conv_pytorch")
    examples = method.examples(bursts, np.zeros(len(bursts), int))
    rng, rows = np.random.default_rng(0), np.arange(ROUND_BURSTS) % len(bursts)

    def prepare():
        return method.prepare(examples.batch(rows, rng)).tensor(slice(None))

    prepared = prepare()
    tiles, labels = prepared[: method.batch_size], torch.arange(method.batch_size) % DEVICES

    def stepper(network):
        optimizer = torch.optim.Adam(network.parameters(), fused=True)

        def step():
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(tiles), labels)
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    network = method.build()
    twins = plain_twin(network, nn.Conv2d), plain_twin(network, FFTConv2d)
    step, *peers = map(stepper, (network, *twins))
    np.testing.assert_allclose([peer() for peer in peers], step(), rtol=1e-3)
    contests = ("torch.nn.Conv2d", 40, 2), ("fft-conv-pytorch", 10, 7)
    for peer, (name, target, rounds) in zip(peers, contests, strict=True):
        # Three steps in a row, as in training: the first finds the caches full of the peer's data.
        ours, theirs = race(lambda: [step() for _ in range(3)], peer, rounds=rounds, budget_s=10)
        ours, theirs = ours / 3 / len(tiles), theirs / len(tiles)
        detail = f"{ours * 1e3:.1f} ms a tile; peer {theirs * 1e3:.0f} ms; batches of {len(tiles)}"
        yield Row(f"Training step against {name}", theirs / ours, "×", target, detail)

    preparing, stepping = race(prepare, step)
    share = preparing / len(prepared) / (stepping / len(tiles))
    detail = f"noise, image and tile choice: {preparing / len(prepared) * 1e6:.0f} µs a tile"
    yield Row("Preparing a batch, beside training on it", 100 * share, "%", 20, detail, True)
