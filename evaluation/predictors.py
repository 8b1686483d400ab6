"""What can be scored: our runs, a folder of predictions, or a transformers depth model."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..core.arrays import Array, Estimate
from ..core.depth_files import DEPTH_SUFFIXES, PNG_UNITS, read_depth_file
from ..core.errors import DepthcueError
from ..core.files import files_under
from ..core.images import resize
from ..core.pretrained import load_weights, loading
from ..cues.storage import CueReader
from ..datasets import Frame, Frames
from ..datasets.importers.pairing import words
from .protocols import KB_SIZE, Protocol, kb_crop

if TYPE_CHECKING:  # scoring saved predictions does not wait for torch
    from ..models import Model

_NAME_WORDS = {"depth", "pred", "prediction", "disp", "sync", "rgb", "colors", "image"}
_KITTI_FOLDERS = re.compile("image_02|proj_depth|groundtruth")  # the left camera goes unsaid
_SAME_SHAPE = 0.05


@dataclass(frozen=True)
class Predictor:
    """`estimate` gives a map of the frame, or of the protocol's window in it."""

    name: str
    estimate: Callable[[Frame], Estimate]
    inputs: str = "I"
    flip: bool = False
    is_relative: bool = False  # it is known not to give metres
    alignment: str | None = None  # the one that makes up for that, where it is known
    learned_from: list[str] = field(default_factory=list)
    chosen_on: list[str] = field(default_factory=list)


def of_model(
    name: str, model: Model, cues: CueReader, protocol: Protocol, flip: bool = False
) -> Predictor:
    def estimate(frame: Frame) -> Estimate:
        window = protocol.window(frame.sequence.info.size)
        return model.estimate(frame.rgb, cues(frame), frame.focal, flip, window)

    if model.unfinished_at is not None:
        name += f" (unfinished, step {model.unfinished_at})"
    is_relative, scenes = not model.depth.is_metric, (model.learned_from, model.chosen_on)
    return Predictor(name, estimate, model.inputs.label, flip, is_relative, "median", *scenes)


def of_folder(folder: Path, frames: Frames, depth_scale: float | None) -> Predictor:
    """Floats are metres, and `predict`'s files are known. Other whole numbers need their scale."""
    files = _match_files(folder, frames)

    def estimate(frame: Frame) -> Estimate:
        path, size = files[frame.id], frame.sequence.info.size
        values = read_depth_file(path)
        is_ours = path.name.endswith(".depth.png")
        scale = depth_scale or (PNG_UNITS if is_ours else 1 if values.dtype.kind == "f" else None)
        if scale is None:
            raise DepthcueError(
                f"The unit of {path} is not known: it holds {values.min()} to {values.max()}.",
                "Give its units per metre as --depth-scale: 256 for KITTI, 1000 for NYU.",
            )
        depth = np.divide(values, scale, dtype=np.float32)
        if depth.shape == KB_SIZE != size and (window := kb_crop(size))[2:] == KB_SIZE:
            whole = np.zeros(size, np.float32)  # pasted back, as BTS does
            window.of(whole)[:] = depth
            depth = whole
        elif abs(depth.shape[1] / depth.shape[0] * size[0] / size[1] - 1) > _SAME_SHAPE:
            raise DepthcueError(
                f"{path} is {depth.shape[1]}x{depth.shape[0]}, so it is no view of all of "
                f"the {size[1]}x{size[0]} frame.",
                "Save predictions of whole frames, or of KITTI's 1216x352 crop.",
            )
        return _estimate(resize(depth, size))

    return Predictor(folder.name, estimate)


def of_transformers(name: str, flip: bool, device: str | None) -> Predictor:
    from ..core.devices import pick_device
    from ..models.released import gives_metres

    with loading(name, "name a folder that holds the model") as library:
        processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        network = load_weights(library.AutoModelForDepthEstimation, name)
    pipeline = library.pipeline(
        "depth-estimation", network, image_processor=processor, device=pick_device(device)
    )

    def predict(rgb: Array) -> Array:
        found = pipeline(Image.fromarray(rgb))["predicted_depth"]
        return resize(found.squeeze().float().cpu().numpy(), (rgb.shape[0], rgb.shape[1]))

    def estimate(frame: Frame) -> Estimate:
        rgb = frame.rgb
        return _estimate(
            (predict(rgb) + predict(rgb[:, ::-1])[:, ::-1]) / 2 if flip else predict(rgb)
        )

    # Depth Pro's network gives disparity, which its pipeline turns into metres.
    is_metric = gives_metres(network.config) or network.config.model_type == "depth_pro"
    return Predictor(name, estimate, flip=flip, is_relative=not is_metric)


def _estimate(depth: Array) -> Estimate:
    return Estimate(depth, float(np.max(depth, where=np.isfinite(depth), initial=0)))


def _key(name: str) -> tuple[str | int, ...]:
    plain = words(_KITTI_FOLDERS.sub(" ", name))
    return tuple(int(w) if w.isdecimal() else w for w in plain if w not in _NAME_WORDS)


def _match_files(folder: Path, frames: Frames) -> dict[str, Path]:
    """By the frame's id; else by that without its first part; else by a unique last part."""
    paths = [
        path
        for path in files_under(folder)
        if path.suffix.lower() in DEPTH_SUFFIXES and not path.name.endswith(".colour.png")
    ]
    root = os.path.abspath(folder)  # noqa: PTH100 - as `files_under` has it
    named = [(_key(str(path.relative_to(root).with_suffix(""))), path) for path in paths]
    forms = {
        frame.id: dict.fromkeys(_key(text) for text in (frame.id, "/".join(parts[1:]), parts[-1]))
        for frame in frames
        if (parts := frame.id.split("/"))
    }
    claims = Counter(key for keys in forms.values() for key in keys)
    offers, files, matched = Counter(key for key, _ in named), dict(named), {}
    for id_, keys in forms.items():
        key = next((key for key in keys if key in files and claims[key] == 1), None)
        if key is None or offers[key] > 1:
            amount = "several predictions" if key else "no prediction"
            raise DepthcueError(
                f"{folder} has {amount} for frame {id_}.",
                f"Save one, as {folder / id_}.npy or .png.",
            )
        matched[id_] = files[key]
    return matched
