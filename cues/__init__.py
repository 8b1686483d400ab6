"""Depth cues: channels computed from RGB alone."""

from .base import Cue
from .extraction import extract_cues
from .storage import load_cue

__all__ = ["Cue", "extract_cues", "load_cue"]
