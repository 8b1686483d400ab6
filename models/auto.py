"""Opening a model of any format, while importing only the libraries that the format needs."""

import os
from os import PathLike
from pathlib import Path

from ..core.errors import DepthcueError
from .formats import checkpoint_file_of, is_transformers_model, onnx_file_of
from .interface import DepthModel


def open_model(name: str | PathLike[str], device: str | None = None) -> DepthModel:
    """Open a run, an ONNX file from `export`, or a transformers depth model by name or folder."""
    path = Path(name)
    if file := onnx_file_of(path):
        from .onnx.runtime import OnnxModel

        return OnnxModel(file, device)
    if is_transformers_model(name):
        from .transformers_model import TransformersModel

        return TransformersModel(os.fspath(name), device)
    if path.is_file() and not checkpoint_file_of(path):
        raise DepthcueError(
            f"{path} is a file, but neither an ONNX file nor a PyTorch checkpoint.",
            "Name a run's folder, a .onnx file or a transformers model. The model comes first.",
        )
    from .saving import load_model

    return load_model(path, device)
