"""Capture plans: their settings, their files, and the passes that they expand to."""
