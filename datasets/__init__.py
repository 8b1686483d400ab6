"""The store and its importers."""

from .frames import Frame, Frames
from .store import Dataset, open_dataset

__all__ = ["Dataset", "Frame", "Frames", "open_dataset"]
