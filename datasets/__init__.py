"""The store and its importers."""
