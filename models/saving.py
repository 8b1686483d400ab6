"""A model as one safetensors file: tensors and plain data, so opening it runs no code."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.files import replacing
from ..core.settings import build, look_up
from ..cues.catalogue import describe_cue, restore_cue
from ..cues.inputs import Inputs
from .adabins import AdaBins
from .base import Architecture, DepthNetwork, DepthRange
from .binsformer import BinsFormer
from .bts import Bts
from .model import Model, Optics
from .pix2pix import Pix2pix

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
SETTINGS_FILE = "run.json"
ARCHITECTURES: dict[str, type[Architecture]] = {
    kind.name: kind for kind in (Pix2pix, Bts, AdaBins, BinsFormer)
}


def save_model(model: Model, run: Path) -> None:
    tensors = prefixed("network", model.network.state_dict())
    for cue in model.inputs.cues:
        arrays = cue.fit.arrays if cue.fit else {}
        tensors |= prefixed(f"cue.{cue.letter}", {k: torch.tensor(v) for k, v in arrays.items()})
    description = {
        "model": model.architecture.name,
        "architecture": asdict(model.architecture),
        "image": model.inputs.image,
        "cues": [describe_cue(cue) for cue in model.inputs.cues],
        "depth": asdict(model.depth),
        "optics": asdict(model.optics),
        "learned_from": model.learned_from,
        "chosen_on": model.chosen_on,
    }
    write_tensors(run / MODEL_FILE, tensors, description)


def load_model(run: str | PathLike[str], device: str | None = None) -> Model:
    """The result of a finished run. It needs nothing of the data set that it was trained on."""
    run = Path(run)
    if not (run / MODEL_FILE).is_file():
        if (run / SETTINGS_FILE).is_file():
            raise DepthcueError(
                f"The run in {run} has not finished.",
                "Run its `depthcue train` command again: it goes on where it stopped.",
            )
        raise DepthcueError(
            f"There is no run in {run}.", "Name the folder that `depthcue train --out` made."
        )
    tensors, saved = read_tensors(run / MODEL_FILE)
    cues = []
    for cue in saved["cues"]:
        arrays = under(f"cue.{cue['letter']}", tensors)
        cues.append(restore_cue(cue, {name: array.numpy() for name, array in arrays.items()}))
    inputs, depth = Inputs(saved["image"], cues), DepthRange(**saved["depth"])
    architecture = build(look_up(ARCHITECTURES, saved["model"], "model"), saved["architecture"])
    network = DepthNetwork(architecture, inputs.layout, depth)
    network.load_state_dict(under("network", tensors))
    network.to(pick_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    scenes = saved["learned_from"], saved["chosen_on"]
    optics = Optics(**{**saved["optics"], "frame": tuple(saved["optics"]["frame"])})
    return Model(architecture, inputs, depth, optics, network, *scenes)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], data: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"depthcue": json.dumps({"format_version": FORMAT_VERSION, **data})}
    with replacing(path) as scratch:
        scratch.write_bytes(save(plain, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            data = json.loads((file.metadata() or {})["depthcue"])
            # Copied, since Windows cannot replace a file that is still mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except (SafetensorError, KeyError, ValueError):
        raise DepthcueError(
            f"{path} is damaged, or was not written by depthcue.",
            "Restore it from a copy, or delete it and run `depthcue train` again.",
        ) from None
    if data["format_version"] > FORMAT_VERSION:
        raise DepthcueError(
            f"{path} has format version {data['format_version']}; "
            f"this depthcue reads up to version {FORMAT_VERSION}.",
            "Upgrade depthcue.",
        )
    return tensors, data


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {k.removeprefix(start): v for k, v in tensors.items() if k.startswith(start)}
