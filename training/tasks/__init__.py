"""The things that can be trained. Each task combines a network, its data and its loss."""
