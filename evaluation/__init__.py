"""Metrics, protocols, comparisons, cue scores and pictures."""

from .comparison import compare
from .metrics import score
from .scoring import Rules, evaluate

__all__ = ["Rules", "compare", "evaluate", "score"]
