"""From stored frames to augmented batches."""
