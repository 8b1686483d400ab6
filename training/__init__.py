"""Recipes, batches, losses and the loop."""

from .recipes import Recipe, make_recipe
from .runs import train

__all__ = ["Recipe", "make_recipe", "train"]
