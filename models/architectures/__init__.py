"""Each network, with its settings and its training recipes."""
