"""Training: recipes, data loading, losses, the training loop and the tasks that it runs."""

from .data.dataset import DepthDataset
from .recipe import Recipe, live_recipe, make_recipe, pretraining_recipe
from .tasks.depth import train
from .tasks.live import fit_live
from .tasks.pretraining import pretrain

__all__ = [
    "DepthDataset",
    "Recipe",
    "fit_live",
    "live_recipe",
    "make_recipe",
    "pretrain",
    "pretraining_recipe",
    "train",
]
