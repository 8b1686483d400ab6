"""Recording RGB and depth from Unreal Engine, or from the built-in city, through UnrealCV."""

from .engine_check import check, replay
from .planning.plan import Camera, Condition, Plan, Route
from .planning.plan_file import load_plan
from .presets import city_plan, street_plan
from .recorder import Summary, record

__all__ = [
    "Camera",
    "Condition",
    "Plan",
    "Route",
    "Summary",
    "check",
    "city_plan",
    "load_plan",
    "record",
    "replay",
    "street_plan",
]
