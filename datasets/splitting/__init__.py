"""Training, validation and test splits, and the checks for leaks between them."""
