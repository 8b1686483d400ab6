"""Checks that an engine's images and depth are correct."""
