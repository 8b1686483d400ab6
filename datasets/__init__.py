"""Data sets: their storage in Zarr, their importers and their splits."""

from .frames import Frame, Frames
from .instances import read_instances
from .store import Dataset, open_dataset

__all__ = ["Dataset", "Frame", "Frames", "open_dataset", "read_instances"]
