"""Depth metrics, benchmark protocols, model comparisons, cue scores and visualisations."""

from .comparison import compare
from .metrics import score
from .scoring import ScoringOptions, evaluate

__all__ = ["ScoringOptions", "compare", "evaluate", "score"]
