"""Detecting a model's format from its name or files, without importing torch."""

import re
from os import PathLike
from pathlib import Path

SETTINGS_FILE = "run.json"
ONNX_FILE = "model.onnx"  # the result of calibrating an ONNX file, inside its run folder
_TORCH_MAGIC_BYTES = b"PK", b"\x80\x02"  # a zip archive, or before PyTorch 1.6 a pickle


def onnx_file_of(path: Path) -> Path | None:
    """Return the ONNX file that the path refers to, or None if it is another kind of model."""
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        return path
    is_calibrated_file = (path / SETTINGS_FILE).is_file() and (path / ONNX_FILE).is_file()
    has_weights = any(path.glob("*.safetensors"))  # a run may have been exported into its folder
    return path / ONNX_FILE if is_calibrated_file and not has_weights else None


def checkpoint_file_of(path: Path) -> Path | None:
    """Return the `torch.save` file that the path refers to, or None if there is none.

    The official BTS downloads are folders in which that file is called `model`.
    """
    is_run = (path / SETTINGS_FILE).exists()
    file = path / "model" if path.is_dir() and not is_run else path
    if not file.is_file():
        return None
    with file.open("rb") as opened:
        return file if opened.read(2) in _TORCH_MAGIC_BYTES else None


def is_transformers_model(name: str | PathLike[str]) -> bool:
    """Whether this is a transformers folder or a Hub name, and not a (mistyped) run folder."""
    path = Path(name)
    if path.exists():
        return (path / "config.json").is_file() and not (path / SETTINGS_FILE).exists()
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix())) and not path.parent.exists()
