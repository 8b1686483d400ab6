"""Finding a frame's objects. Each segmenter gives a label map with class names."""

from pathlib import Path

from ...core.pretrained import loading, once, pinned
from .base import Objects, Segmenter
from .supplied import FolderMasks, RecordedMasks

__all__ = [
    "DEFAULT",
    "DETECTOR",
    "RECORDED",
    "SAM",
    "Objects",
    "Segmenter",
    "load_segmenter",
    "pinned_segmenter",
]

DEFAULT = "detr-sam"
RECORDED = "recorded"
DETECTOR, SAM = "facebook/detr-resnet-50", "facebook/sam2.1-hiera-tiny"
_FOLDER = "masks:"


def pinned_segmenter(name: str) -> str:
    """One spelling for each, with absolute paths."""
    if name.lower() in (DEFAULT, RECORDED, "mask-rcnn"):
        return name.lower()
    if name.startswith(_FOLDER):
        return _FOLDER + pinned(name.removeprefix(_FOLDER))
    return pinned(name) if Path(name).exists() else "+".join(map(pinned, name.split("+")))


def load_segmenter(name: str, confidence: float | None, is_semantic: bool) -> Segmenter:
    """`detr-sam`, `mask-rcnn`, `recorded`, `masks:FOLDER`, `MODEL` or `DETECTOR+SAM`."""
    if name == RECORDED:
        return RecordedMasks()
    if name.startswith(_FOLDER):
        return FolderMasks(Path(name.removeprefix(_FOLDER)))
    return _load_network(name, confidence, is_semantic)


@once
def _load_network(name: str, confidence: float | None, is_semantic: bool) -> Segmenter:
    from .detector_sam import DetectorWithSam  # here, since they import torch
    from .whole import MaskRcnn, TransformersSegmenter

    if name == "mask-rcnn":
        return MaskRcnn(confidence or 0.5)
    model, _, sam = (name, "", "") if Path(name).exists() else name.partition("+")
    model = DETECTOR if model == DEFAULT else model
    flag = "--set S.segmenter=" if is_semantic else "--segmenter "
    with loading(name, f"name another: {flag}FOLDER, masks:FOLDER or {DEFAULT}") as library:
        config = library.AutoConfig.from_pretrained(model, trust_remote_code=False)
        architecture = (config.architectures or [""])[0]
        if architecture.endswith("ForObjectDetection"):
            return DetectorWithSam(library, model, sam or SAM, confidence or 0.7)
        if not architecture.endswith("Segmentation"):
            raise ValueError("it is neither a detector nor a segmentation model.")
        return TransformersSegmenter(library, model, architecture, confidence or 0.5, is_semantic)
