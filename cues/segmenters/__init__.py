"""Segmenters, which turn an image into a label map with class names."""

from itertools import product
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from ...core.pretrained import absolute_if_path, load_once, using_transformers
from ..model_paths import base_name, candidate_paths, is_local
from .base import Objects, Segmenter
from .supplied import FolderMasks, RecordedMasks

if TYPE_CHECKING:
    import torch

__all__ = [
    "DEFAULT",
    "DETECTOR",
    "FULL",
    "RECORDED",
    "SAM",
    "Objects",
    "Segmenter",
    "load_segmenter",
    "pinned_segmenter",
    "portable_name",
    "segmenter_paths",
    "split_task",
]

DEFAULT, FULL = "detr-sam-fast", "detr-sam"
RECORDED = "recorded"
DETECTOR, SAM = "facebook/detr-resnet-50", "facebook/sam2.1-hiera-tiny"
_FOLDER = "masks:"
_TASKS = "instance", "panoptic", "semantic"
_ANY_TASK = "any"  # the first of panoptic, instance and semantic that the model supports


def pinned_segmenter(name: str) -> str:
    """Normalise a segmenter's name, and make its paths absolute."""
    if name.lower() in (DEFAULT, FULL, RECORDED, "mask-rcnn"):
        return name.lower()
    if name.startswith(_FOLDER):
        return _FOLDER + absolute_if_path(name.removeprefix(_FOLDER))
    asked, model = split_task(name)
    model = (
        absolute_if_path(model)
        if Path(model).exists()
        else "+".join(map(absolute_if_path, model.split("+")))
    )
    task = asked or _task_of(PureWindowsPath(model).name)  # parent folders are ignored
    return model if task == _task_of(model) else f"{task or _ANY_TASK}:{model}"


def portable_name(name: str) -> str:
    """Return a segmenter's name without its parent folders, so that it can be moved.

    The folders' own names stay, because the weights' hash omits class names and preprocessing.
    """
    if name.startswith(_FOLDER) or not any(map(is_local, parts := split_task(name)[1].split("+"))):
        return name
    return f"{_task_of(name) or 'local'}:{'+'.join(map(base_name, parts))}"


def segmenter_paths(name: str) -> list[str]:
    """List where a model may be now. A "+" either joins a detector and a SAM or is in a path."""
    pairs = ["+".join(pair) for pair in product(*map(candidate_paths, name.split("+", 1)))]
    return list(dict.fromkeys(pairs + (candidate_paths(name) if is_local(name) else [])))


def load_segmenter(
    name: str,
    confidence: float | None,
    is_semantic: bool,
    device: str | None = None,
    place: str | None = None,
) -> Segmenter:
    """Load a segmenter.

    Args:
        name: A value of `--segmenter`; see docs/cues.md.
        confidence: The detection threshold, or None for the segmenter's default.
        is_semantic: Return one region for each class, instead of separate objects.
        device: A torch device. The default is the best one available.
        place: Where the network is now, if it has moved.
    """
    if name == RECORDED:
        return RecordedMasks()
    if name.startswith(_FOLDER):
        return FolderMasks(Path(name.removeprefix(_FOLDER)))
    from ...core.devices import pick_device

    model = split_task(place or name)[1]
    return _load_network(model, confidence, is_semantic, _task_of(name), pick_device(device))


def split_task(name: str) -> tuple[str | None, str]:
    """Split a name such as `instance:MODEL` into its task, if it has one, and its model."""
    task, colon, model = name.partition(":")
    return (task.lower(), model) if colon and task.lower() in (*_TASKS, _ANY_TASK) else (None, name)


def _task_of(name: str) -> str | None:
    """Infer the task from the name, which is the only place where Mask2Former states it.

    Stored cues rely on the whole name being searched, so `pinned_segmenter` adds a task prefix
    wherever a parent folder would mislead.
    """
    text = split_task(name)[0] or name.lower()
    return next((task for task in _TASKS if task in text), None)


@load_once
def _load_network(
    name: str, confidence: float | None, is_semantic: bool, task: str | None, device: torch.device
) -> Segmenter:
    from .detector_sam import DetectorWithSam  # here, since they import torch
    from .whole import MaskRcnn, TransformersSegmenter

    if name == "mask-rcnn":
        return MaskRcnn(confidence or 0.5, device)
    model, _, sam = (name, "", "") if Path(name).exists() else name.partition("+")
    model = DETECTOR if model in (DEFAULT, FULL) else model
    flag = "--set S.segmenter=" if is_semantic else "--segmenter "
    with using_transformers(
        name, f"name another: {flag}FOLDER, masks:FOLDER or {DEFAULT}"
    ) as library:
        config = library.AutoConfig.from_pretrained(model, trust_remote_code=False)
        architecture = (config.architectures or [""])[0]
        if name == DEFAULT:
            from .fast import FastDetrWithSam

            return FastDetrWithSam(library, model, SAM, confidence or 0.6, device)
        if architecture.endswith("ForObjectDetection"):
            return DetectorWithSam(library, model, sam or SAM, confidence or 0.7, device)
        if not architecture.endswith("Segmentation"):
            raise ValueError("it is neither a detector nor a segmentation model.")
        task = "semantic" if is_semantic else task
        return TransformersSegmenter(library, model, architecture, confidence or 0.5, task, device)
