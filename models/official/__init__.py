"""Loading the official checkpoints that the authors of BTS and AdaBins released."""

from .checkpoints import load_checkpoint, read_checkpoint

__all__ = ["load_checkpoint", "read_checkpoint"]
