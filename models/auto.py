"""Opening a model of any format, while importing only the libraries that the format needs."""

import os
from os import PathLike
from pathlib import Path

from ..core.errors import DepthcueError
from .formats import checkpoint_file_of, is_transformers_model, onnx_file_of
from .interface import DepthModel


def open_model(name: str | PathLike[str], device: str | None = None) -> DepthModel:
    """Open any supported model for prediction.

    Args:
        name: A run folder, an ONNX file from `depthcue export`, a transformers depth model's name
            or folder, or an official BTS or AdaBins checkpoint.
        device: A torch device such as "cuda:1". The default is the best one available.
    """
    path = Path(name)
    if file := onnx_file_of(path):
        from .onnx.runtime import OnnxModel

        return OnnxModel(file, device)
    if is_transformers_model(name):
        from .transformers_model import TransformersModel

        return TransformersModel(os.fspath(name), device)
    if path.is_file() and not checkpoint_file_of(path):
        raise DepthcueError(
            f"{path} is neither an ONNX file nor a PyTorch checkpoint.",
            "Pass a run folder, a .onnx file or a transformers model. On the command line, the "
            "model is the first argument.",
        )
    from .saving import load_model

    return load_model(path, device)
