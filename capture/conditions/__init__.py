"""Setting light and fog, finding an exposure for them, and checking that they took effect."""

from .appearance import Appearance, Appearances
from .switch import ConditionSwitch

__all__ = ["Appearance", "Appearances", "ConditionSwitch"]
