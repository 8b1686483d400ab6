"""The settings of a capture plan, in metres and degrees. docs/capture.md lists them."""

import re
from collections import Counter
from itertools import combinations
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    model_validator,
)

from ...core.arrays import Array, Size
from ...core.geometry import Intrinsics
from . import commands as plan_commands
from . import polylines

EYE_HEIGHT = 1.7
MAX_FRAMES = 10_000_000
MAX_WAYPOINTS = 5_000

Varying = float | tuple[float, float]  # a number, or a range to draw one from


def _name(text: str) -> str:
    if not re.fullmatch(r"[^\W_][\w-]{0,39}", text):
        raise ValueError("a name must be at most 40 letters, digits, '-' and '_'")
    return text


def _command(text: str) -> str:
    words = text.split()  # the server accepts single spaces only
    if len(words) < 2 or words[0] not in ("vset", "vbp", "vrun"):
        raise ValueError("a command must be vset, vbp or vrun, followed by its arguments")
    plan_commands.check_ranges(text)
    return " ".join(words)


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _default_z(value: Any) -> Any:
    return (*value, 0) if isinstance(value, list | tuple) and len(value) == 2 else value


def _distinct(values: Any) -> Any:
    labels = (f"{each:g}" if isinstance(each, float) else each.name.lower() for each in values)
    for label, count in Counter(labels).items():
        if count > 1:
            raise ValueError(f"{label} appears {count} times")
    return values


def _number_or_range(lowest: float, highest: float | None = None) -> BeforeValidator:
    number = TypeAdapter[float](Annotated[float, Field(ge=lowest, le=highest, allow_inf_nan=False)])

    def check(value: Any) -> Varying:
        if not isinstance(value, list | tuple):
            return number.validate_python(value)
        ends = [number.validate_python(end) for end in value]
        if len(ends) != 2 or ends[0] > ends[1]:
            raise ValueError("a range is [low, high], with the lower number first")
        return ends[0], ends[1]

    return BeforeValidator(check)


def value_in_range(value: Varying, share: float = 0.5) -> float:
    """Return a number unchanged, or the value `share` of the way through a (low, high) range."""
    return value[0] + share * (value[1] - value[0]) if isinstance(value, tuple) else value


Distinct = AfterValidator(_distinct)
Name = Annotated[str, AfterValidator(_name)]
Command = Annotated[str, AfterValidator(_command)]
Split = Annotated[Literal["train", "val", "test"], BeforeValidator(_lower_case)]
Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]
Waypoint = Annotated[tuple[Coordinate, Coordinate, Coordinate], BeforeValidator(_default_z)]
Yaw = Annotated[float, AfterValidator(lambda degrees: round(degrees, 2) % 360)]
Yaws = Annotated[tuple[Yaw, ...], Field(min_length=1, max_length=360), Distinct]
Waivable = Literal["units", "planar", "reprojection", "coverage", "masks"]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )


class Camera(_Section):
    """The plan's `[camera]` section. Sizes are in pixels, and angles in degrees."""

    width: int = Field(default=853, ge=32, le=4096)
    height: int = Field(default=480, ge=32, le=4096)
    fov: Annotated[Varying, _number_or_range(10, 150)] = 90  # horizontal; drawn once per pass
    pitch: Annotated[Varying, _number_or_range(-90, 90)] = 0
    roll: Annotated[Varying, _number_or_range(-180, 180)] = 0
    settle: int = Field(default=2, ge=0, le=100)  # captures to discard before each frame
    commands: tuple[Command, ...] = ()  # sent once; {camera} stands for its id

    @property
    def size(self) -> Size:
        return self.height, self.width

    @property
    def intrinsics(self) -> Intrinsics:
        """The intrinsics. For a range of `fov` this is its middle, so use `Pass.camera` first."""
        return Intrinsics.from_fov(self.size, value_in_range(self.fov))

    @model_validator(mode="after")
    def _has_fixed_commands(self) -> Self:
        if plan_commands.have_ranges(self.commands):
            raise ValueError("its commands are sent once, so they cannot hold a range")
        return self


class Route(_Section):
    """One of the plan's `[[paths]]`. Lengths are in metres, on Unreal's axes."""

    name: Name
    waypoints: tuple[Waypoint, ...] = Field(min_length=2)  # on the ground
    split: Split = "train"
    spacing: float = Field(default=1, ge=0.05)
    height: Annotated[Varying, _number_or_range(0)] = EYE_HEIGHT  # above the waypoints
    yaws: Yaws | None = None  # in place of the plan's

    @property
    def line(self) -> Array:
        return np.array(self.waypoints)

    @property
    def steps(self) -> int:
        """The number of frames in one pass."""
        return int(polylines.length(self.line) / self.spacing + 1e-9) + 1

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if polylines.length(self.line) == 0:
            raise ValueError("its waypoints are all the same point")
        return self


class Condition(_Section):
    """A lighting and weather setting. Its commands must work whichever condition came before."""

    name: Name
    commands: tuple[Command, ...] = ()  # {ClassName} stands for the first actor of that class
    brightness: tuple[float, float] = (0, 255)  # the allowed range of the image's mean grey level
    permanent: bool = False  # only a restart of the level undoes it
    visibility: float | None = Field(default=None, ge=10, le=1000)  # metres, in its fog

    @model_validator(mode="after")
    def _has_valid_brightness(self) -> Self:
        if not 0 <= self.brightness[0] < self.brightness[1] <= 255:
            raise ValueError("brightness must be [lowest, highest], from 0 to 255")
        return self

    @model_validator(mode="after")
    def _has_fog_to_adjust(self) -> Self:
        if self.visibility and not plan_commands.fog_density(self.commands):
            raise ValueError(
                "`visibility` needs a command with one fog density above zero to adjust, "
                "such as `vbp HeightFogComponent0 SetFogDensity 0.05`"
            )
        return self


Conditions = Annotated[tuple[Condition, ...], Field(min_length=1, max_length=50), Distinct]


class Plan(_Section):
    """What to record. Each path is recorded once per yaw, and each such walk is one pass."""

    paths: Annotated[tuple[Route, ...], Field(min_length=1, max_length=200), Distinct]
    yaws: Yaws = (0,)  # degrees to the right of the path's direction
    camera: Camera = Camera()
    conditions: Conditions = (Condition(name="day"),)
    every_condition: bool = False  # otherwise each path and yaw gets one, by the seed
    seed: int = 0
    instances: bool = False  # also store which object each pixel shows
    separation: float = Field(default=20, ge=0)  # minimum distance between different splits' paths
    # frames are left out if a quarter of them is nearer
    clearance: float = Field(default=0.5, ge=0)
    wait: float = Field(default=5, ge=0, le=600)  # seconds, after a jump or a new condition
    timeout: float = Field(default=60, gt=0, le=3600)  # seconds for one reply
    waive: tuple[Waivable, ...] = ()  # checks whose failure is only reported

    @property
    def frame_count(self) -> int:
        repeats = len(self.conditions) if self.every_condition else 1
        return repeats * sum(path.steps * len(path.yaws or self.yaws) for path in self.paths)

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if sum(len(path.waypoints) for path in self.paths) > MAX_WAYPOINTS:
            raise ValueError(f"it has more than {MAX_WAYPOINTS:,} waypoints")
        if self.frame_count > MAX_FRAMES:
            raise ValueError(
                f"it has {self.frame_count:,} frames, and the limit is {MAX_FRAMES:,}; "
                "are the waypoints in metres?"
            )
        return self

    @model_validator(mode="after")
    def _keeps_splits_apart(self) -> Self:
        for one, other in combinations(self.paths, 2):
            if one.split == other.split:
                continue
            gap = polylines.gap(one.line, other.line)
            if gap < self.separation:
                raise ValueError(
                    f"the {other.split} path {other.name} comes within {gap:.1f} m of the "
                    f"{one.split} path {one.name}, so both would show the same place; "
                    f"move them {self.separation:g} m apart (`separation`)"
                )
        return self
