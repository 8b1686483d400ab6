"""One module for each network, with its settings and its recipe presets."""
