"""A trained network as an ONNX graph, with a JSON file on what must come before it."""

from __future__ import annotations

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from rfprint.methods.networks.inference import logits_and_features, vote
from rfprint.signals import family
from rfprint.support.errors import RfprintError, require_extra
from rfprint.support.files import FileKind, PathLike, replacing
from rfprint.support.json_values import json_value

if TYPE_CHECKING:
    from rfprint.methods.networks.base import NetworkMethod

_GRAPH = FileKind.starting("an ONNX file", rb"\x08.\x12")  # its version, then its producer
_DESCRIPTION = FileKind.starting("an ONNX file's description", rb'\{"onnx": ')


class _Verdict(nn.Module):
    """All members and their vote. If ``tiled``, the inputs are the tiles of one burst."""

    def __init__(self, networks: list[nn.Sequential], *, tiled: bool, embeds: bool) -> None:
        super().__init__()
        self.networks, self.tiled, self.embeds = nn.ModuleList(networks), tiled, embeds

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        found = [logits_and_features(network, inputs) for network in self.networks]
        logits = [each.mean(0, keepdim=True) if self.tiled else each for each, _ in found]
        scores = vote([each.log_softmax(1) for each in logits], xp=torch)
        return (scores, found[0][1]) if self.embeds else (scores,)


def write_onnx(method: NetworkMethod, networks: list[nn.Sequential], path: PathLike) -> Path:
    """Write ``path`` and, with ``.json`` added to its name, its description, which is returned."""
    require_extra("onnxscript", extra="onnx", purpose="exporting to ONNX")
    shape = method.prepare(np.zeros((1, method.length_), np.complex64)).values.shape[1:]
    graph = _Verdict(copy.deepcopy(networks), tiled=method.tiled, embeds=method.embeds).cpu().eval()
    outputs = ["scores", "embedding"][: 1 + method.embeds]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists what it does not need
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                graph,
                (torch.zeros(2, *shape),),
                input_names=["inputs"],
                output_names=outputs,
                dynamic_shapes=({0: "count"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise RfprintError(f"PyTorch cannot export {method.name} to ONNX: {cause:.200}") from error
    described = {
        "onnx": Path(path).name,
        "method": method.name,
        "devices": method.classes_,
        "inputs": ["tiles of one burst" if method.tiled else "bursts", *shape],
        "outputs": outputs,
        "steps": _steps(method),
        "signal": method.signal_,
        "sample_rate_hz": method.rate_,
        "window": method.window_,
        "samples": method.length_,
        "parameters": {
            name: method.chosen_.get(name, value)
            for name, value in method.get_params().items()
            if name not in method.not_stored
        },
        "scale": method.scale_,
        "mean": method.mean_,
    }
    beside = Path(f"{path}.json")
    with replacing(path, _GRAPH) as graph_file, replacing(beside, _DESCRIPTION) as text_file:
        program.save(graph_file, external_data=False)
        text_file.write_text(json.dumps(json_value(described)), encoding="utf-8")
    return beside


def _steps(method: NetworkMethod) -> list[str]:
    start, length = method.window_
    work, call = "Filter them and set their level and common phase", "condition"
    if method.equalize:
        work, call = "Make them independent of the channel", "equalized"
    steps = [
        f"Find the start and the carrier frequency offset of a {method.signal_} burst.",
        f"Remove DC and that offset, resample to {method.rate_:.10g} samples a second, and take "
        f"{length} samples from sample {start}.",
        f"{work}, as rfprint.signals.family({family(method.signal_).name!r}).{call} does.",
        f"Keep the {method.length_} FFT bins around zero frequency, and transform back."
        * (method.length_ != length),
        *method.input_steps(),
    ]
    return [step for step in steps if step]
