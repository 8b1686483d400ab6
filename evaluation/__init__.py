"""Metrics, protocols, comparisons, cue scores and pictures."""

from .comparison import compare
from .metrics import score
from .scoring import ScoringOptions, evaluate

__all__ = ["ScoringOptions", "compare", "evaluate", "score"]
