"""From photos and videos to depth files."""

from .files import Predicted
from .job import PredictOptions, predict_files

__all__ = ["PredictOptions", "Predicted", "predict_files"]
