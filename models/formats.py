"""Detecting a model's format from its name or files, without importing torch."""

import re
from os import PathLike
from pathlib import Path

SETTINGS_FILE = "run.json"
ONNX_FILE = "model.onnx"  # in the run that calibrating an ONNX file gives
_TORCH_STARTS = b"PK", b"\x80\x02"  # a zip archive, or before PyTorch 1.6 a pickle


def onnx_file_of(path: Path) -> Path | None:
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        return path
    is_calibrated_file = (path / SETTINGS_FILE).is_file() and (path / ONNX_FILE).is_file()
    has_weights = any(path.glob("*.safetensors"))  # a run may have been exported into its folder
    return path / ONNX_FILE if is_calibrated_file and not has_weights else None


def checkpoint_file_of(path: Path) -> Path | None:
    """A file from `torch.save`, or the one in a folder of BTS's, where it is called `model`."""
    is_run = (path / SETTINGS_FILE).exists()
    file = path / "model" if path.is_dir() and not is_run else path
    if not file.is_file():
        return None
    with file.open("rb") as opened:
        return file if opened.read(2) in _TORCH_STARTS else None


def is_transformers_model(name: str | PathLike[str]) -> bool:
    """A folder with its configuration, or a name on the hub. A mistyped run is neither."""
    path = Path(name)
    if path.exists():
        return (path / "config.json").is_file() and not (path / SETTINGS_FILE).exists()
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix())) and not path.parent.exists()
