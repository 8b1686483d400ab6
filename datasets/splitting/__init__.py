"""Making the training, validation and test splits."""
