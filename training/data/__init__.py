"""The data pipeline from stored frames to augmented batches."""
