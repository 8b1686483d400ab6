"""What can be scored: a model of any kind, or a folder of saved predictions."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.arrays import Array, Estimate
from ..core.depth_files import DEPTH_SUFFIXES, PNG_UNITS, read_depth_file
from ..core.errors import DepthcueError
from ..core.files import files_under
from ..core.text import read_text
from ..cues.storage import CueReader
from ..datasets import Frame, Frames
from ..datasets.importers.folders.names import split_words
from ..datasets.splitting.leaks import UsedFrames
from ..models.interface import DepthModel, ModelInput
from .protocols import Protocol
from .saved_maps import fit_to_frame

_NAME_WORDS = {"depth", "pred", "prediction", "disp", "sync", "rgb", "colors", "image"}
_KITTI_FOLDERS = re.compile("image_02|proj_depth|groundtruth")  # the left camera goes unsaid


@dataclass(frozen=True)
class Predictor:
    """`estimates` gives a map of each frame, or of the protocol's window in it."""

    name: str
    estimates: Callable[[Sequence[Frame]], Iterator[Estimate]]
    inputs: str = "I"
    flip: bool = False
    alignment: str = "none"  # the one that it needs, if it is known not to give metres
    is_depth: bool = False  # its values are known to be depth; others' files may hold disparity
    learned_from: UsedFrames = field(default_factory=UsedFrames)
    chosen_on: UsedFrames = field(default_factory=UsedFrames)
    recipe: str | None = None  # runs with the same one differ only in their seed
    seed: int | None = None

    def estimate(self, frame: Frame) -> Estimate:
        return next(self.estimates([frame]))

    def for_alignment(self, alignment: str) -> Predictor:
        """The alignment `disparity` takes inverse depth."""

        def inverted(frames: Sequence[Frame]) -> Iterator[Estimate]:
            return (Estimate(1 / depth.clip(1e-9), peak) for depth, peak in self.estimates(frames))

        is_wrong_form = self.is_depth and alignment == "disparity"
        return replace(self, estimates=inverted, is_depth=False) if is_wrong_form else self


def from_model(
    name: str, model: DepthModel, cues: CueReader, protocol: Protocol, flip: bool = False
) -> Predictor:
    def read(frame: Frame) -> ModelInput:
        window = protocol.input_window(frame.sequence.info.size)
        return ModelInput(frame.rgb, frame.focal, cues(frame), window)

    def estimates(frames: Sequence[Frame]) -> Iterator[Estimate]:
        with ThreadPoolExecutor(model.batch_size) as readers:
            shots = readers.map(read, frames, buffersize=2 * model.batch_size)
            for shot, (depth, peak) in model.stream(shots, flip):
                yield Estimate(protocol.pad_prediction(depth, shot.rgb.shape[:2]), peak)

    card = model.card
    if card.unfinished_at is not None:
        name += f" (unfinished, step {card.unfinished_at})"
    alignment = {"relative depth": "median", "relative disparity": "disparity"}.get(card.output)
    return Predictor(
        name, estimates, card.inputs, flip, alignment or "none", True, *model.seen_frames()
    )


def from_folder(
    folder: Path, frames: Frames, protocol: Protocol, depth_scale: float | None
) -> Predictor:
    """Floats are metres, and `predict`'s files are known. Other whole numbers need their scale."""
    files = _match_files(folder, frames)

    def estimate(frame: Frame) -> Estimate:
        path = files[frame.id]
        values, record = read_depth_file(path), _record_of(path)
        usual = PNG_UNITS if path.name.endswith(".depth.png") else int(values.dtype.kind == "f")
        if not (scale := depth_scale or record.get("units_per_metre", usual)):
            raise DepthcueError(
                f"The unit of {path} is not known: it holds {values.min()} to {values.max()}.",
                "Give its units per metre as --depth-scale: 256 for KITTI, 1000 for NYU.",
            )
        depth = np.divide(values, scale, dtype=np.float32)
        if record:  # there, 0 stands for what is too far for the file
            depth[values == 0] = np.iinfo(np.uint16).max / scale
        return _estimate(fit_to_frame(depth, frame.sequence.info.size, protocol, path))

    first = _record_of(next(iter(files.values())))
    alignment = "none" if first.get("is_metric", True) else "median"
    return Predictor(folder.name, partial(map, estimate), alignment=alignment, is_depth=bool(first))


def _record_of(depth_file: Path) -> dict[str, float]:
    """What `predict` wrote beside it. Others' files have no such record."""
    path = depth_file.with_suffix(".json")
    if not (path.name.endswith(".depth.json") and path.exists()):
        return {}
    try:
        record = json.loads(read_text(path))
        return {key: float(record[key]) for key in ("units_per_metre", "is_metric")}
    except ValueError, KeyError, TypeError:
        raise DepthcueError(
            f"{path} does not give the unit of {depth_file.name}.",
            "Predict that image again, or move the record away and give --depth-scale.",
        ) from None


def _estimate(depth: Array) -> Estimate:
    return Estimate(depth, float(np.max(depth, where=np.isfinite(depth), initial=0)))


def _key(name: str) -> tuple[str | int, ...]:
    plain = split_words(_KITTI_FOLDERS.sub(" ", name))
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
