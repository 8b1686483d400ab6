"""The checkpoints that the authors of BTS and AdaBins released, as models of ours."""

from .checkpoints import load_checkpoint

__all__ = ["load_checkpoint"]
