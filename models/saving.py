"""The file with which a run ends."""

from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.settings import build, look_up
from ..core.tensor_files import prefixed, read_tensors, under
from ..cues.catalogue import describe_cue, restore_cue
from ..cues.inputs import Inputs
from .base import DepthNetwork, DepthRange
from .catalogue import ARCHITECTURES
from .live import Live, LiveCues, LiveNetwork
from .model import Model, Optics

MODEL_FILE, LIVE_FILE, ENCODER_FILE = (f"{k}.safetensors" for k in ("model", "live", "encoder"))
# What each holds, which command makes it, and which takes it.
_RESULTS = {
    MODEL_FILE: ("a depth network", "train", "train --from"),
    LIVE_FILE: ("live cues", "cues fit live", "train --live"),
    ENCODER_FILE: ("a pretrained encoder", "pretrain", "train --encoder-from"),
}
SETTINGS_FILE = "run.json"


def describe_model(model: Model) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors, inputs = describe_inputs(model.inputs)
    live = model.network.live
    description = {
        "model": model.architecture.name,
        "architecture": asdict(model.architecture),
        **inputs,
        "live_network": describe_live(live.network) if live else None,
        "depth": asdict(model.depth),
        "optics": asdict(model.optics),
        "learned_from": model.learned_from,
        "chosen_on": model.chosen_on,
    }
    return prefixed("network", model.network.state_dict()) | tensors, description


def load_model(run: str | PathLike[str], device: str | None = None) -> Model:
    """The result of a finished run. It needs nothing of the data set that it was trained on."""
    tensors, saved = read_result(Path(run), MODEL_FILE)
    inputs, depth = restore_inputs(tensors, saved), DepthRange(**saved["depth"])
    architecture = build(look_up(ARCHITECTURES, saved["model"], "model"), saved["architecture"])
    optics = Optics(**{**saved["optics"], "frame": tuple(saved["optics"]["frame"])})
    live = None
    if inputs.live:
        live = LiveCues(restore_live(saved["live_network"]), inputs.live, optics.height)
    network = DepthNetwork(architecture, inputs.layout, depth, live)
    network.load_state_dict(under("network", tensors))
    network.to(pick_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    scenes = saved["learned_from"], saved["chosen_on"]
    return Model(architecture, inputs, depth, optics, network, *scenes)


def describe_inputs(inputs: Inputs) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors = {
        f"cue.{cue.letter}.{name}": torch.tensor(array)
        for cue in inputs.cues
        for name, array in (cue.fit.arrays if cue.fit else {}).items()
    }
    cues = [describe_cue(cue) for cue in inputs.cues]
    return tensors, {"image": inputs.image, "cues": cues, "live": inputs.live}


def restore_inputs(tensors: Mapping[str, Tensor], saved: Mapping[str, Any]) -> Inputs:
    cues = []
    for cue in saved["cues"]:
        arrays = under(f"cue.{cue['letter']}", tensors)
        cues.append(restore_cue(cue, {name: array.numpy() for name, array in arrays.items()}))
    return Inputs(saved["image"], cues, saved.get("live", ""))


def describe_live(network: LiveNetwork) -> dict[str, Any]:
    return {"settings": asdict(network.settings), "height": network.height}


def restore_live(saved: Mapping[str, Any]) -> LiveNetwork:
    """Without its weights."""
    return LiveNetwork(build(Live, saved["settings"]), saved["height"])


def read_result(run: Path, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The file of that name, with which one kind of training ends."""
    if (run / name).is_file():
        return read_tensors(run / name)
    what, command, _ = _RESULTS[name]
    for other, (found, _, use) in _RESULTS.items():
        if (run / other).is_file():
            raise DepthcueError(f"{run} holds {found}, not {what}.", f"Give it to `{use}`.")
    if (run / SETTINGS_FILE).is_file():
        raise DepthcueError(
            f"The run in {run} has not finished.",
            f"Run its `depthcue {command}` command again: it goes on where it stopped.",
        )
    raise DepthcueError(
        f"There is no run in {run}.", f"Name the folder that `depthcue {command} --out` made."
    )
