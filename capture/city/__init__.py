"""The built-in city."""
