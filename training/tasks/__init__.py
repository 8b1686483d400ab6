"""What can be trained. Each task is a network, a loss, a validation and a way to save."""
