"""The city's models, and how they are laid out along its streets."""
