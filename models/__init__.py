"""Networks, saved models and prediction."""

from .custom import load_network
from .model import Model
from .saving import load_model

__all__ = ["Model", "load_model", "load_network"]
