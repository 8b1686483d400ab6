"""Scores beyond the per-pixel metrics: edges, temporal consistency and the thesis's own."""
