"""The built-in city: procedural streets, rendered on the CPU, behind an UnrealCV socket."""

from .engine.faults import Faults
from .engine.server import CityServer
from .renderer import Rendering, render
from .scene import City
from .view import View
from .weather import Weather

__all__ = ["City", "CityServer", "Faults", "Rendering", "View", "Weather", "render"]
