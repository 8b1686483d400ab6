"""Encoders and layers that several networks share."""
