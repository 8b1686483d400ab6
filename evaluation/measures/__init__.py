"""Measures beyond the per-pixel metrics: edges, temporal consistency and those of the thesis."""
