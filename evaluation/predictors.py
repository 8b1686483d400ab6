"""A common interface for everything that can be scored: models and folders of saved predictions."""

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
from ..datasets.leaks import UsedFrames
from ..models.interface import DepthModel, ModelInput
from .protocols import Protocol
from .saved_maps import fit_to_frame

_NAME_WORDS = {"depth", "pred", "prediction", "disp", "sync", "rgb", "colors", "image"}
_KITTI_FOLDERS = re.compile("image_02|proj_depth|groundtruth")  # file names usually omit these


@dataclass(frozen=True)
class Predictor:
    """A source of depth maps for a data set's frames, with what scoring needs to know about it.

    `estimates` yields one map for each frame. It covers the whole frame or the protocol's window.
    """

    name: str
    estimates: Callable[[Sequence[Frame]], Iterator[Estimate]]
    inputs: str = "I"
    flip: bool = False
    alignment: str = "none"  # the alignment that it needs if it does not predict metres
    is_depth: bool = False  # False for files from other tools, which may hold disparity
    learned_from: UsedFrames = field(default_factory=UsedFrames)
    chosen_on: UsedFrames = field(default_factory=UsedFrames)
    recipe: str | None = None  # a fingerprint shared by runs that differ only in their seed
    seed: int | None = None
    covered: Frames | None = None  # if it has depth for only some of the frames
    size_scores: dict[str, float] | None = None  # if familiar sizes have given it its scale

    def estimate(self, frame: Frame) -> Estimate:
        return next(self.estimates([frame]))

    def for_alignment(self, alignment: str) -> Predictor:
        """Return a predictor that outputs inverse depth if the alignment is "disparity"."""

        def inverted(frames: Sequence[Frame]) -> Iterator[Estimate]:
            return (Estimate(1 / depth.clip(1e-9), peak) for depth, peak in self.estimates(frames))

        is_wrong_form = self.is_depth and alignment == "disparity"
        return replace(self, estimates=inverted, is_depth=False) if is_wrong_form else self


def from_model(
    name: str, model: DepthModel, cues: CueReader, protocol: Protocol, flip: bool = False
) -> Predictor:
    """Wrap a model. `cues` reads each frame's stored cues, and `flip` turns on flip averaging."""

    def read(frame: Frame) -> ModelInput:
        window = protocol.input_window(frame.sequence.info.size)
        return ModelInput(frame.rgb, frame.focal, cues(frame), window)

    def estimates(frames: Sequence[Frame]) -> Iterator[Estimate]:
        with ThreadPoolExecutor(model.batch_size) as readers:
            items = readers.map(read, frames, buffersize=2 * model.batch_size)
            for item, (depth, peak) in model.stream(items, flip):
                yield Estimate(protocol.pad_prediction(depth, item.rgb.shape[:2]), peak)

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
    """Wrap a folder of saved depth maps, with one file for each of `frames`.

    `depth_scale` is the files' units per metre. Without it, floats are read as metres, files from
    `depthcue predict` use their recorded scale, and other integer files are refused.
    """
    files = _match_files(folder, frames)

    def estimate(frame: Frame) -> Estimate:
        path = files[frame.id]
        values, record = read_depth_file(path), _record_of(path)
        default_scale = (
            PNG_UNITS if path.name.endswith(".depth.png") else int(values.dtype.kind == "f")
        )
        if not (scale := depth_scale or record.get("units_per_metre", default_scale)):
            raise DepthcueError(
                f"The unit of {path} is unknown: it contains integers from {values.min()} to "
                f"{values.max()}.",
                "Pass the number of units per metre as --depth-scale, such as 256 for KITTI or "
                "1000 for NYU.",
            )
        depth = np.divide(values, scale, dtype=np.float32)
        if record:  # `predict` writes 0 for depth beyond the file's range
            depth[values == 0] = np.iinfo(np.uint16).max / scale
        return _estimate(fit_to_frame(depth, frame.sequence.info.size, protocol, path))

    first = _record_of(next(iter(files.values())))
    # With --metres-from-size, only some images of a folder may be in metres.
    is_metric = all(_record_of(path).get("is_metric", True) for path in files.values())
    alignment = "none" if is_metric else "median"
    return Predictor(folder.name, partial(map, estimate), alignment=alignment, is_depth=bool(first))


def _record_of(depth_file: Path) -> dict[str, float]:
    """Read the `.depth.json` that `predict` wrote beside the file, if there is one."""
    path = depth_file.with_suffix(".json")
    if not (path.name.endswith(".depth.json") and path.exists()):
        return {}
    try:
        record = json.loads(read_text(path))
        return {key: float(record[key]) for key in ("units_per_metre", "is_metric")}
    except ValueError, KeyError, TypeError:
        raise DepthcueError(
            f"{path} does not say which unit {depth_file.name} uses.",
            "Predict that image again, or remove the JSON file and pass --depth-scale.",
        ) from None


def _estimate(depth: Array) -> Estimate:
    return Estimate(depth, float(np.max(depth, where=np.isfinite(depth), initial=0)))


def _key(name: str) -> tuple[str | int, ...]:
    plain = split_words(_KITTI_FOLDERS.sub(" ", name))
    return tuple(int(w) if w.isdecimal() else w for w in plain if w not in _NAME_WORDS)


def _match_files(folder: Path, frames: Frames) -> dict[str, Path]:
    """Find each frame's file by its whole id, its id without the first part, or its last part."""
    paths = [
        path
        for path in files_under(folder)
        if path.suffix.lower() in DEPTH_SUFFIXES and not path.name.endswith(".colour.png")
    ]
    root = os.path.abspath(folder)  # noqa: PTH100 - as `files_under` has it
    named = [(_key(str(path.relative_to(root).with_suffix(""))), path) for path in paths]
    candidates = {
        frame.id: dict.fromkeys(_key(text) for text in (frame.id, "/".join(parts[1:]), parts[-1]))
        for frame in frames
        if (parts := frame.id.split("/"))
    }
    frames_per_key = Counter(key for keys in candidates.values() for key in keys)
    files_per_key, files, matched = Counter(key for key, _ in named), dict(named), {}
    for id_, keys in candidates.items():
        key = next((key for key in keys if key in files and frames_per_key[key] == 1), None)
        if key is None or files_per_key[key] > 1:
            amount = "several predictions" if key else "no prediction"
            raise DepthcueError(
                f"{folder} has {amount} for frame {id_}.",
                f"Each frame needs exactly one file, such as {folder / id_}.npy or .png.",
            )
        matched[id_] = files[key]
    return matched
