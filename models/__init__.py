"""Networks, saved models and prediction."""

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
    """These are imported when first used, so that an ONNX file does not wait for torch."""
    if name not in _NEEDING_TORCH:
        raise AttributeError(name)
    return getattr(import_module(_NEEDING_TORCH[name], __name__), name)
