"""The built-in city: procedural streets, rendered on the CPU, behind an UnrealCV socket."""

from .faults import Faults
from .renderer import Picture, render
from .scene import City
from .server import CityServer
from .view import View
from .weather import Weather

__all__ = ["City", "CityServer", "Faults", "Picture", "View", "Weather", "render"]
