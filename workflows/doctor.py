"""Checking that this machine has what depthcue needs."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from ..core.errors import DepthcueError, first_line

_LIBRARIES = "depthcue", "torch", "transformers", "timm", "zarr", "distributed"


@dataclass(frozen=True)
class CheckResult:
    """One row of `depthcue doctor`. If `fix` is set, `found` describes a problem."""

    subject: str
    found: str
    fix: str | None = None


def run_checks(engine: str | None = None) -> Iterator[CheckResult]:
    """Check the libraries, the device, the pretrained models and the `engine` at HOST:PORT.

    An engine is contacted only if it is named, because on Linux it accepts just one TCP connection.
    """
    yield CheckResult("python", platform.python_version())
    yield from (CheckResult(name, version(name)) for name in _LIBRARIES)
    yield _attempt("opencv", _opencv)
    yield _attempt("device", _device)
    for purpose, name in _models().items():
        yield _attempt(purpose, partial(_model, name))
    if engine:
        yield _attempt("engine", partial(_engine, engine))


def _attempt(subject: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(subject, check())
    except DepthcueError as error:
        return CheckResult(subject, error.problem, error.fix)


def _opencv() -> str:
    import cv2  # if it cannot load, the command line says how to get its headless build

    return str(cv2.__version__)


def _device() -> str:
    import torch

    from ..core.devices import has_bfloat16, pick_device

    device = pick_device()
    if device.type == "cuda":
        return ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))
    precision = "bfloat16" if has_bfloat16(device) else "float32"
    return f"{device.type}, {torch.get_num_threads()} threads, {precision}"


def _models() -> dict[str, str]:
    from ..cues.objects.class_labels import SceneLabels
    from ..cues.relative_size import RelativeSize
    from ..cues.segmenters import DETECTOR, SAM
    from ..models.layers.encoders import EncoderArchitecture
    from ..models.layers.vit import SMALL_DINO

    return {
        "cue R (relative size)": RelativeSize.backbone,
        "object detector": DETECTOR,
        "object masks": SAM,
        "cue S (scene labels)": SceneLabels.segmenter,
        "class names": SceneLabels.text_encoder,
        "the default model": f"timm/{SMALL_DINO}",
        "other small models": f"timm/{EncoderArchitecture.encoder}",
    }


def _model(name: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")
    except OSError as error:
        raise DepthcueError(
            f"{name} cannot be downloaded: {first_line(error)[:80]}",
            "Check the connection to huggingface.co, or use a local folder that holds the model.",
        ) from None
    return name


def _engine(address: str) -> str:
    from ..capture.unrealcv.connection import Connection

    with Connection(address) as engine:
        version, level = engine.ask_all(["vget /unrealcv/version", "vget /level/name"])
    return f"UnrealCV {version}, level {level}"
