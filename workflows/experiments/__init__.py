"""Grids of runs, and their reports."""

from .grids import Grid, load_grid, preset_names
from .running import run_experiment

__all__ = ["Grid", "load_grid", "preset_names", "run_experiment"]
