"""All that knows UnrealCV's protocol and commands. The recorder uses the three classes here."""

from .camera import SpawnedCamera
from .connection import PATCH, UPDATE, Address, ConnectionLost, Listener
from .engine import Engine, open_engine
from .player import Player

__all__ = [
    "PATCH",
    "UPDATE",
    "Address",
    "ConnectionLost",
    "Engine",
    "Listener",
    "Player",
    "SpawnedCamera",
    "open_engine",
]
