"""Ready-made capture plans: as `Plan` objects for the built-in city, and as commented TOML."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from ..core.arrays import Size
from ..core.errors import DepthcueError
from ..core.settings import look_up
from ..core.text import read_text
from .planning.plan import EYE_HEIGHT, Plan
from .planning.plan_file import build_plan
from .planning.profiles import PROFILES, Profile, condition, varied_conditions


def _street(name: str, split: str, *waypoints: tuple[float, float]) -> dict[str, Any]:
    return {"name": name, "split": split, "waypoints": [[x, y, 0] for x, y in waypoints]}


# The city's streets lie every 80 m, from 0 to 480. The splits are two blocks from one another.
_AVENUES = [
    _street("first-avenue", "train", (80, 40), (80, 440)),
    _street("second-avenue", "train", (160, 440), (160, 40)),
    _street("third-avenue", "train", (240, 40), (240, 440)),
]
_STREETS = [
    _street("second-street", "train", (40, 160), (240, 160)),
    _street("fourth-street", "train", (240, 320), (40, 320)),
    _street("first-street", "train", (240, 80), (40, 80)),
    _street("fifth-street", "train", (40, 400), (240, 400)),
]
_VALIDATION = _street("market", "val", (400, 20), (400, 160), (460, 160))
_TEST = _street("harbour", "test", (460, 320), (400, 320), (400, 460))
# `compare` bootstraps over whole paths, and needs five of them for a confidence interval.
_TESTS = [
    _TEST,
    _street("woodside", "test", (480, 330), (480, 400)),
    _street("hillside", "test", (420, 400), (500, 400)),
    _street("old-town", "test", (480, 420), (480, 500)),
    _street("depot", "test", (400, 480), (470, 480)),
]

_STREET_SPACING = 21.0  # does not divide a block, so frames do not keep landing on crossings
_KEEP_RIGHT = 0.6  # metres from the centre line, which is within the free lane


def _drives() -> list[dict[str, Any]]:
    """Drive each training street in both directions, with two yaws ahead and one to the side."""
    lines = [(f"avenue-{k}", (80 * k, 0), (80 * k, 480)) for k in range(4)]
    lines += [(f"street-{k}", (0, 80 * k), (240, 80 * k)) for k in range(7)]
    yaws = zip(cycle([8, 352, 15, 345]), cycle([35, 300, 90, 325, 60, 270, 45]))
    paths = []
    for name, start, end in lines:
        for way, ends, side in ("out", (start, end), 1), ("back", (end, start), -1):
            right = side * _KEEP_RIGHT
            dx, dy = (-right, 0) if start[0] == end[0] else (0, right)
            path = _street(f"{name}-{way}", "train", *((x + dx, y + dy) for x, y in ends))
            paths.append({**path, "yaws": [0, *next(yaws)]})
    return [
        *paths,
        _street("market", "val", (400, -60), (400, 160), (540, 160)),
        _street("harbour", "test", (540, 320), (400, 320), (400, 540)),
    ]


@dataclass(frozen=True)
class _Preset:
    note: str
    spacing: float
    yaws: list[int]
    conditions: list[str] | None  # None means `varied_conditions`
    paths: list[dict[str, Any]]
    size: Size = (480, 853)
    camera: dict[str, object] = field(default_factory=lambda: {"fov": 90, "pitch": 0})
    height: float | list[float] = EYE_HEIGHT
    turning_sun: bool = False

    def paths_at(self, spacing: float) -> list[dict[str, Any]]:
        return [{**path, "spacing": spacing, "height": self.height} for path in self.paths]

    def conditions_on(self, profile: Profile) -> list[dict[str, object]]:
        if self.conditions is None:
            return varied_conditions(profile)
        return [condition(profile, name, turning_sun=self.turning_sun) for name in self.conditions]


_PRESETS = {
    "starter": _Preset(
        "A plan to start from.",
        spacing=4,
        yaws=[0, 60, 180, 315],
        conditions=["day", "fog", "night"],
        paths=[*_AVENUES[:2], _VALIDATION, *_TESTS],
        camera={"fov": [60, 100], "pitch": [-8, 5], "roll": [-3, 3]},
        height=[1.2, 2.0],
        turning_sun=True,
    ),
    "thesis": _Preset(
        "The thesis's camera, steps and counts of paths and yaws, with a validation path added.\n"
        "# Its waypoints were not published: its training paths were about 1.6 km each.",
        spacing=1,
        yaws=list(range(0, 360, 36)),
        conditions=["day", "haze", "fog", "night", "night-fog"],
        paths=[*_AVENUES, *_STREETS, _VALIDATION, {**_TEST, "yaws": list(range(0, 360, 45))}],
    ),
    "street": _Preset(
        "For learning the depth of real streets: many districts, cameras and kinds of daylight.",
        spacing=_STREET_SPACING,
        yaws=[0, 10, 45, 180, 190, 300],
        conditions=None,
        paths=_drives(),
        size=(252, 448),
        camera={"fov": [55, 95], "pitch": [-4, 3], "roll": [-2, 2]},
        height=[1.2, 2.0],
    ),
}

_TEMPLATE = """\
# {preset.note}
# Lengths are in metres, and angles in degrees. docs/capture.md lists every key.

yaws = {preset.yaws}  # each path is recorded once per yaw; 0 looks along the path
seed = 0  # assigns one condition to each pass; set every_condition = true to record all of them
instances = false  # also store object masks, classes and dimensions
wait = {wait}  # seconds to wait for the level to load after the camera jumps

[camera]
width = {preset.size[1]}
height = {preset.size[0]}
# fov is horizontal. fov, pitch, roll and a path's height may each be a range, [low, high].
{view}settle = {settle}  # captures to discard before each frame, so that the lighting converges
{camera}
# {profile.note}
# A condition's commands must work whichever condition was set before. {{ClassName}} stands for the
# first actor of that class. `brightness` is the range that the image's mean grey level must be in.
# A number in a command may be a range, [low, high], from which each pass draws one value.
{conditions}
# Waypoints are points on the ground: Unreal's X, Y and Z, divided by 100.
# To add a path by walking it: depthcue capture plan FILE --walk NAME --engine HOST:PORT
{paths}"""


def city_plan(
    size: Size = (144, 256),
    spacing: float = 8.0,
    yaws: Sequence[float] = (0, 60, 180, 315),
    **settings: Any,
) -> Plan:
    """Make a plan for 2 km of the built-in city, with every split by day, at night and in fog.

    The defaults give about 1,200 frames.

    Args:
        size: The images' (height, width).
        spacing: Metres between frames.
        yaws: The directions to record each path in, in degrees to the right of straight ahead.
        **settings: Replace top-level keys of the plan.
    """
    paths = [*_AVENUES, *_STREETS[:2], _VALIDATION, *_TESTS]
    conditions = [condition(PROFILES["city"], name) for name in ("day", "fog", "night")]
    defaults = {
        "camera": {"height": size[0], "width": size[1], "settle": 0},
        "paths": [{**path, "spacing": spacing} for path in paths],
        "yaws": tuple(yaws),
        "conditions": conditions,
        "every_condition": len(yaws) < len(conditions),
        "wait": 0,
    }
    return build_plan(defaults | settings)


def street_plan(
    size: Size = _PRESETS["street"].size, spacing: float = _STREET_SPACING, **settings: Any
) -> Plan:
    """Make a plan for the built-in city that suits training for real streets.

    The camera and the sun vary. The defaults give about 1,000 training frames, and about 100 each
    for validation and test. The arguments are as for `city_plan`.
    """
    preset = _PRESETS["street"]
    defaults = {
        "camera": {"height": size[0], "width": size[1], "settle": 0, **preset.camera},
        "paths": preset.paths_at(spacing),
        "yaws": preset.yaws,
        "conditions": preset.conditions_on(PROFILES["city"]),
        "wait": 0,
    }
    return build_plan(defaults | settings)


def plan_text(preset_name: str = "starter", level: str = "city", *, with_paths: bool = True) -> str:
    """Return a preset as the text of a plan file, with the commands for that kind of level."""
    preset, profile = look_up(_PRESETS, preset_name, "preset"), look_up(PROFILES, level, "level")
    paths = preset.paths_at(preset.spacing)
    listed = "# These are streets of the built-in city.\n" + toml_tables("paths", paths)
    return _TEMPLATE.format(
        preset=preset,
        profile=profile,
        view="".join(_toml_line(*item) for item in preset.camera.items()),
        wait=5 if profile.is_unreal else 0,
        settle=2 if profile.is_unreal else 0,
        camera=_toml_line("commands", list(profile.camera)) if profile.camera else "",
        conditions=toml_tables("conditions", preset.conditions_on(profile)),
        paths=listed if with_paths else "",
    )


def refuse_another_plan(file: Path, text: str) -> None:
    """Refuse to replace a plan file, but allow repeating the command that created it."""
    if not read_text(file).startswith(text):
        raise DepthcueError(
            f"{file} exists already, and --preset and --level apply only to a new file.",
            "Choose another name, or leave out those options.",
        )


def toml_tables(name: str, tables: Sequence[Mapping[str, object]]) -> str:
    """Format dictionaries as a TOML array of tables, each headed `[[name]]`."""
    bodies = ("".join(_toml_line(*item) for item in table.items()) for table in tables)
    return "\n".join(f"[[{name}]]\n{body}" for body in bodies)


def _toml_line(key: str, value: object) -> str:
    """JSON spells strings, numbers and lists as TOML does."""
    line = f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
    if len(line) > 80 and isinstance(value, list):
        return f"{key} = [\n" + "".join(f"  {json.dumps(item)},\n" for item in value) + "]\n"
    return line
