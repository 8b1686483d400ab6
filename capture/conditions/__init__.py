"""Light and fog: setting them, exposing for them, and seeing that they took."""

from .looks import Look, Looks
from .switch import ConditionSwitch

__all__ = ["ConditionSwitch", "Look", "Looks"]
