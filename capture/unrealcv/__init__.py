"""The UnrealCV client. No other part of the recorder deals with its protocol."""

from .camera import SpawnedCamera
from .connection import PATCH_ADVICE, UPDATE_ADVICE, Address, ConnectionLost, Listener
from .engine import Engine, open_engine
from .player import Player

__all__ = [
    "PATCH_ADVICE",
    "UPDATE_ADVICE",
    "Address",
    "ConnectionLost",
    "Engine",
    "Listener",
    "Player",
    "SpawnedCamera",
    "open_engine",
]
