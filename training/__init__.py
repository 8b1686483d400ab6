"""Recipes, batches, losses and the loop."""

from .live import fit_live
from .pretraining import pretrain
from .recipes import Recipe, live_recipe, make_recipe, pretraining_recipe
from .runs import train

__all__ = [
    "Recipe",
    "fit_live",
    "live_recipe",
    "make_recipe",
    "pretrain",
    "pretraining_recipe",
    "train",
]
