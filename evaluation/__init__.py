"""Metrics, protocols and pictures."""

from .metrics import score
from .scoring import evaluate

__all__ = ["evaluate", "score"]
