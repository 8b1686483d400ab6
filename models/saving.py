"""Saving and loading a run's result: one safetensors file with weights and a JSON description."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.settings import look_up, restore_settings, settings_of
from ..core.tensor_files import (
    DamagedFileError,
    add_prefix,
    read_tensors,
    strip_prefix,
    write_tensors,
)
from ..cues.catalogue import describe_cue, restore_cue
from ..cues.inputs import Inputs
from ..datasets.leaks import UsedFrames
from .architectures.live import Live, LiveCues, LiveNetwork
from .base import Architecture, DepthNetwork, DepthRange
from .catalogue import ARCHITECTURES
from .formats import SETTINGS_FILE as SETTINGS_FILE
from .formats import checkpoint_file_of, is_transformers_model, onnx_file_of
from .model import Model
from .official import load_checkpoint, read_checkpoint
from .preprocessing import Preprocessing

MODEL_FILE, LIVE_FILE, ENCODER_FILE = (f"{k}.safetensors" for k in ("model", "live", "encoder"))
# For error messages: each file's contents, the command that writes it, and the one that uses it.
_RESULTS = {
    MODEL_FILE: ("a depth network", "train", "train --from"),
    LIVE_FILE: ("live cues", "cues fit live", "train --live"),
    ENCODER_FILE: ("a pretrained encoder", "pretrain", "train --encoder-from"),
}
CHECKPOINT_FILES = "checkpoint.safetensors", "checkpoint-before.safetensors"


def describe_model(model: Model) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and JSON data that are saved beside the network's weights."""
    tensors, inputs = describe_inputs(model.inputs)
    live = model.network.live
    description = {
        "model": model.architecture.name,
        "architecture": settings_of(model.architecture),
        **inputs,
        "live_network": describe_live(live.network) if live else None,
        "depth": asdict(model.depth),
        "optics": asdict(model.preprocessing),
        "learned_from": model.learned_from.to_plain(),
        "chosen_on": model.chosen_on.to_plain(),
    }
    return tensors, description


def save_model(model: Model, run: Path) -> None:
    """Write the model into the run folder."""
    tensors, description = describe_model(model)
    weights = add_prefix("network", model.network.state_dict())
    write_tensors(run / MODEL_FILE, weights | tensors, description)


def load_model(run: str | PathLike[str], device: str | None = None) -> Model:
    """Load a trained model. The data sets that it was trained on are not needed.

    Args:
        run: A run folder, or an official BTS or AdaBins checkpoint. An unfinished run gives its
            latest checkpoint.
        device: A torch device such as "cuda:1". The default is the best one available.
    """
    if file := checkpoint_file_of(Path(run)):
        return load_checkpoint(file, device)
    tensors, saved = read_result(Path(run), MODEL_FILE)
    inputs, depth = restore_inputs(tensors, saved), DepthRange(**saved["depth"])
    architecture = restore_architecture(saved)
    preprocessing = Preprocessing.restored(saved["optics"])
    live = None
    if inputs.live:
        live = LiveCues(restore_live(saved["live_network"]), inputs.live, preprocessing.height)
    network = DepthNetwork(architecture, inputs.layout, depth, live)
    try:
        network.load_state_dict(strip_prefix("network", tensors))
    except RuntimeError as error:
        raise DepthcueError(
            f"The weights in {run} do not match the network's code: {str(error)[:300]}",
            "Use the same code and library versions that the run was trained with.",
        ) from None
    inputs = replace(inputs, cues=[cue.on(device) for cue in inputs.cues])
    network.to(pick_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    seen = restore_seen(saved["learned_from"], run), restore_seen(saved["chosen_on"], run)
    return Model(
        architecture, inputs, depth, preprocessing, network, *seen, saved.get("unfinished_at")
    )


def stored_architecture(run: Path) -> Architecture:
    """Read a run's or checkpoint's architecture, without building the network."""
    if file := checkpoint_file_of(run):
        return read_checkpoint(file)[0]
    return restore_architecture(read_result(run, MODEL_FILE)[1])


def restore_architecture(saved: Mapping[str, Any]) -> Architecture:
    """Rebuild an architecture from a saved description."""
    return restore_settings(look_up(ARCHITECTURES, saved["model"], "model"), saved["architecture"])


def restore_seen(record: Any, run: str | PathLike[str]) -> UsedFrames:
    """Rebuild the record of the frames that a run has seen.

    A run of format 1 saved only scene names, so their fingerprints are read from its data set.
    """
    dataset = None
    with suppress(OSError, ValueError, KeyError, TypeError):  # run.json is optional
        dataset = str(json.loads(Path(run, SETTINGS_FILE).read_bytes())["dataset"])
    return UsedFrames.from_plain(record, dataset)


def describe_inputs(inputs: Inputs) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the fitted arrays and the JSON description of a network's cues."""
    tensors = {
        f"cue.{cue.letter}.{name}": torch.tensor(array)
        for cue in inputs.cues
        for name, array in (cue.fit.arrays if cue.fit else {}).items()
    }
    cues = [describe_cue(cue) for cue in inputs.cues]
    return tensors, {"image": inputs.image, "cues": cues, "live": inputs.live}


def restore_inputs(tensors: Mapping[str, Tensor], saved: Mapping[str, Any]) -> Inputs:
    """The inverse of `describe_inputs`."""
    cues = []
    for cue in saved["cues"]:
        arrays = strip_prefix(f"cue.{cue['letter']}", tensors)
        cues.append(restore_cue(cue, {name: array.numpy() for name, array in arrays.items()}))
    return Inputs(saved["image"], cues, saved.get("live", ""))


def describe_live(network: LiveNetwork) -> dict[str, Any]:
    """Return what `restore_live` needs to build this network again."""
    return {"settings": asdict(network.settings), "height": network.height}


def restore_live(saved: Mapping[str, Any]) -> LiveNetwork:
    """Build a live-cue network from its description, with random weights."""
    return LiveNetwork(restore_settings(Live, saved["settings"]), saved["height"])


def load_live(folder: str | PathLike[str]) -> tuple[LiveNetwork, UsedFrames]:
    """Load the network that `cues fit live` saved, and the frames that it was trained on."""
    tensors, saved = read_result(Path(folder), LIVE_FILE)
    network = restore_live(saved)
    network.load_state_dict(tensors)
    return network, restore_seen(saved["learned_from"], folder)


def read_result(run: Path, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the description in a run's result file `name`.

    If the run is unfinished or being extended, they come from its latest checkpoint.
    """
    if run.exists() and is_transformers_model(run):
        raise DepthcueError(
            f"{run} contains a transformers model, not a run.",
            "Turn it into a run with `calibrate` or `train --from`. In Python, load it with "
            "open_model.",
        )
    if onnx_file_of(run):
        raise DepthcueError(
            f"{run} is an ONNX model, which can predict but cannot be trained or exported.",
            "Pass the run that it was exported from. In Python, load it with open_model.",
        )
    if (run / name).is_file():
        newer = _unfinished_result(run, name) if _is_being_extended(run) else None
        return newer or read_tensors(run / name)
    what, command, _ = _RESULTS[name]
    for other, (found, _, use) in _RESULTS.items():
        if (run / other).is_file():
            raise DepthcueError(
                f"{run} contains {found}, not {what}.", f"Use it with `depthcue {use}` instead."
            )
    if unfinished := _unfinished_result(run, name):
        return unfinished
    if (run / SETTINGS_FILE).is_file():
        raise DepthcueError(
            f"The run in {run} has not finished, and has no usable checkpoint yet.",
            f"Repeat its `depthcue {command}` command to resume training.",
        )
    raise DepthcueError(
        f"There is no run in {run}.",
        f"Pass the folder that you gave to `depthcue {command}` as --out.",
    )


def _is_being_extended(run: Path) -> bool:
    with suppress(OSError, ValueError, AttributeError):  # run.json is optional
        return bool(json.loads((run / SETTINGS_FILE).read_bytes()).get("extending"))
    return False


def _unfinished_result(run: Path, name: str) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    for path in filter(Path.is_file, (run / each for each in CHECKPOINT_FILES)):
        with suppress(DamagedFileError, FileNotFoundError):  # the run may be replacing it right now
            tensors, saved = read_tensors(path)
            if saved.get("result_file") == name:
                weights = strip_prefix("modules.network", tensors) | strip_prefix("best", tensors)
                kept = {saved["weights_prefix"] + key: each for key, each in weights.items()}
                description = saved["result"] | {"unfinished_at": saved["step"]}
                return kept | strip_prefix("result", tensors), description
    return None
