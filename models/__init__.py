"""Depth networks, and saving, loading and running them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .auto import open_model
from .interface import DepthModel

if TYPE_CHECKING:
    from .architectures.custom import load_network
    from .model import Model
    from .saving import load_model

__all__ = ["DepthModel", "Model", "load_model", "load_network", "open_model"]
_NEEDING_TORCH = {
    "load_network": ".architectures.custom",
    "Model": ".model",
    "load_model": ".saving",
}


def __getattr__(name: str) -> Any:
    """Import these names on first use, so that running an ONNX file does not import torch."""
    if name not in _NEEDING_TORCH:
        raise AttributeError(name)
    return getattr(import_module(_NEEDING_TORCH[name], __name__), name)
