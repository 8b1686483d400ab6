"""Training, validation and test splits, and the checks that keep them apart."""
