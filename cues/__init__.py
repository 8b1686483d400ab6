"""Depth cues."""
