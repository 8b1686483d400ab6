"""Depth cues: extra input channels that are computed from the RGB image alone."""

from .base import Cue
from .catalogue import configure_cues
from .extraction import extract_cues
from .plugins import load_plugin
from .storage import load_cue

__all__ = ["Cue", "configure_cues", "extract_cues", "load_cue", "load_plugin"]
