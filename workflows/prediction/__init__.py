"""Predicting depth files from photos and videos."""

from .files import PredictionRecord
from .job import PredictOptions, predict_files

__all__ = ["PredictOptions", "PredictionRecord", "predict_files"]
