"""Networks, saved models and prediction."""

from .model import Model
from .saving import load_model

__all__ = ["Model", "load_model"]
