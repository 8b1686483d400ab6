"""UnrealCV's commands, with its replies and error strings."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....core.arrays import Rgb
from . import encodings
from .level import MAX_ACTORS, Actor, Level
from .sensors import Sensor

PROJECT = "depthcue"
_MAX_SIDE = 4096
_ARGUMENTS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "[uint]": (r"\d{1,10}", int),
    "[float]": (r"[-+]?(?:\d{0,30}\.\d+|\d{1,30})", lambda text: float(np.float32(text))),
    "[str]": (r"[^ ]+", str),
}
_INVALID, _NO_SENSOR = "Argument Invalid", "Invalid sensor id"
_WEATHER_CALLS = {
    ("HeightFogComponent0", "SetFogDensity"): "fog",
    ("Sky", "SetOvercast"): "overcast",
    ("Sky", "SetGlare"): "glare",
}


class CommandError(Exception):
    """A command failed. The client gets "error", followed by this message."""


@dataclass(frozen=True)
class Command:
    template: str
    pattern: re.Pattern[str]
    parsers: list[Callable[[str], Any]]
    handler: Callable[..., str | bytes | None]


_COMMANDS: list[Command] = []


def execute(level: Level, request: str) -> bytes:
    """The body of the reply."""
    try:
        reply = _dispatch(level, request) or "ok"
    except CommandError as error:
        reply = f"error {error}"
    return reply.encode() if isinstance(reply, str) else reply


def _dispatch(level: Level, request: str) -> str | bytes | None:
    if level.faults.before_play and not request.startswith("vget /unrealcv/"):
        if request == "vget /cameras":
            return None
        raise CommandError(_NO_SENSOR if "/camera/" in request else "No player controller")
    for known in _COMMANDS:
        if match := known.pattern.fullmatch(request):
            texts = zip(known.parsers, match.groups(), strict=True)
            return known.handler(level, *(parse(text) for parse, text in texts))
    raise _no_handler(request)


def _no_handler(request: str) -> CommandError:
    return CommandError(f"No handler found for URI '{request}'")


def command[Handler: Callable[..., str | bytes | None]](
    *templates: str,
) -> Callable[[Handler], Handler]:
    """Bind a handler. The first template to match the whole request wins."""

    def bind(handler: Handler) -> Handler:
        for template in templates:
            pattern = re.sub(r"\[\w+]", lambda slot: f"({_ARGUMENTS[slot[0]][0]})", template)
            parsers = [_ARGUMENTS[slot][1] for slot in re.findall(r"\[\w+]", template)]
            _COMMANDS.append(Command(template, re.compile(pattern), parsers, handler))
        return handler

    return bind


def _camera(level: Level, index: int, error: str = _NO_SENSOR) -> Sensor:
    if index >= len(level.cameras) or level.cameras[index].destroyed_at:
        raise CommandError(error)
    return level.cameras[index]


def _actor(level: Level, name: str) -> Actor:
    if name not in level.actors or level.actors[name].kind in level.faults.not_actors:
        raise CommandError("Cannot find object")
    return level.actors[name]


def _encoder(file_format: str) -> Callable[[Rgb], bytes]:
    """Return the encoder for a format. A file name is refused, so that nothing is written."""
    if file_format not in ("png", "bmp"):
        raise CommandError(f"Invalid filename type, filename {file_format}")
    return encodings.png if file_format == "png" else encodings.bmp


def _numbers(values: Any, decimals: int = 3) -> str:
    return " ".join(f"{value:.{decimals}f}" for value in values)


@command("vget /camera/[uint]/lit [str]")
def _lit(level: Level, index: int, file_format: str) -> bytes:
    """Capture the colour image, as png or bmp"""
    return level.captures.lit(_camera(level, index), _encoder(file_format))


@command("vget /camera/[uint]/depth [str]")
def _depth(level: Level, index: int, file_format: str) -> bytes:
    """Capture planar depth in centimetres, as npy"""
    camera = _camera(level, index)
    if file_format != "npy":
        raise CommandError(f"Invalid filename type, filename {file_format}")
    return level.captures.depth(camera)


@command("vget /camera/[uint]/object_mask [str]")
def _mask(level: Level, index: int, file_format: str) -> bytes:
    """Capture each actor in its own colour, as png or bmp"""
    camera = _camera(level, index)
    return _encoder(file_format)(level.captures.mask(camera))


@command("vget /camera/[uint]/normal [str]")
def _normal(level: Level, index: int, file_format: str) -> bytes:
    """Capture world normals, as png or bmp"""
    camera = _camera(level, index)
    return _encoder(file_format)(level.captures.normals(camera))


@command("vget /camera/[uint]/location")
def _camera_location(level: Level, index: int) -> str:
    """Get x, y and z"""
    return _numbers(_camera(level, index).view.location)


@command("vget /camera/[uint]/rotation")
def _camera_rotation(level: Level, index: int) -> str:
    """Get pitch, yaw and roll"""
    return _numbers(_camera(level, index).view.rotation)


@command("vset /camera/[uint]/location [float] [float] [float]")
def _move_camera(level: Level, index: int, x: float, y: float, z: float) -> None:
    """Set x, y and z; for camera 0, those of the player's origin"""
    sensor = _camera(level, index)
    actor = level.pawn if index == 0 else sensor.actor
    level.move(actor, (x, y, z), actor.rotation)


@command("vset /camera/[uint]/rotation [float] [float] [float]")
def _turn_camera(level: Level, index: int, pitch: float, yaw: float, roll: float) -> None:
    """Set pitch, yaw and roll"""
    actor = _camera(level, index).actor
    level.move(actor, actor.location, (pitch, yaw, roll))


@command("vget /camera/[uint]/fov")
def _fov(level: Level, index: int) -> str:
    """Get the horizontal field of view"""
    return f"{_camera(level, index, _INVALID).view.fov:f}"


@command("vset /camera/[uint]/fov [float]")
def _set_fov(level: Level, index: int, degrees: float) -> None:
    """Set the horizontal field of view"""
    camera = _camera(level, index, _INVALID)
    if not 1 <= degrees <= 179:
        raise CommandError(_INVALID)
    camera.view = replace(camera.view, fov=degrees)


@command("vget /camera/[uint]/size")
def _size(level: Level, index: int) -> str:
    """Get width and height"""
    return _numbers(_camera(level, index, _INVALID).view.size[::-1], decimals=0)


@command("vset /camera/[uint]/size [uint] [uint]")
def _set_size(level: Level, index: int, width: int, height: int) -> None:
    """Set width and height"""
    camera = _camera(level, index, _INVALID)
    if min(width, height) < 1 or max(width, height) > _MAX_SIDE:
        raise CommandError(_INVALID)
    camera.view = replace(camera.view, size=(height, width))


@command(
    "vset /camera/[uint]/illumination [str]",
    "vset /camera/[uint]/reflection [str]",
    "vset /camera/[uint]/exposure_method [str]",
    "vset /camera/[uint]/motion_blur [float] [float] [float] [uint]",
)
def _render_setting(level: Level, index: int, *values: object) -> None:
    """Accepted, without effect"""
    _camera(level, index, _INVALID)


@command("vset /camera/[uint]/auto_brightness [float] [float]")
def _set_brightness(level: Level, index: int, lowest: float, highest: float) -> None:
    """Pin the exposure with two equal values of EV100"""
    _camera(level, index, _INVALID).pinned_brightness = lowest if lowest == highest else None


@command("vset /camera/[uint]/exposure_bias [float]")
def _set_exposure_bias(level: Level, index: int, stops: float) -> None:
    """Brighten the image by this many stops"""
    _camera(level, index, _INVALID).exposure_bias = stops


@command("vset /camera/[uint]/use_fast_capture [uint]")
def _set_fast_capture(level: Level, index: int, is_on: int) -> None:
    """Exists only in builds whose images are one capture late"""
    if not level.faults.previous_capture:
        raise _no_handler(f"vset /camera/{index}/use_fast_capture {is_on}")
    if not level.faults.deaf_to_settings:
        _camera(level, index, _INVALID).fast_capture = bool(is_on)


@command("vget /cameras")
def _cameras(level: Level) -> str:
    """List the sensors, in the order of their ids"""
    return "".join(f"{camera.name} " for camera in level.cameras)


@command("vset /cameras/spawn")
def _spawn_camera(level: Level) -> str:
    """Spawn a camera"""
    return level.spawn_camera()


@command("vget /objects")
def _objects(level: Level) -> str:
    """List the actors"""
    unlisted = level.faults.not_actors
    return "".join(f"{name} " for name, actor in level.actors.items() if actor.kind not in unlisted)


@command("vset /objects/spawn_cube [str]", "vset /objects/spawn_cube")
def _spawn_cube(level: Level, name: str | None = None) -> str:
    """Spawn a cube of 100 cm at the origin"""
    if len(level.city.actors) >= MAX_ACTORS:
        raise CommandError(_INVALID)
    return level.spawn_cube(name)


@command("vget /object/[str]/uclass_name")
def _class_name(level: Level, name: str) -> str:
    """Get the class"""
    actor = _actor(level, name)
    is_plain = level.faults.plain_classes and actor.number is not None
    return "StaticMeshActor" if is_plain else actor.kind


@command("vget /object/[str]/bounds")
def _bounds(level: Level, name: str) -> str:
    """Get the low and high corners of the box along the world's axes"""
    return _numbers(level.bounds(_actor(level, name)), decimals=2)


@command("vget /object/[str]/location")
def _location(level: Level, name: str) -> str:
    """Get x, y and z"""
    return _numbers(_actor(level, name).location)


@command("vget /object/[str]/rotation")
def _rotation(level: Level, name: str) -> str:
    """Get pitch, yaw and roll"""
    return _numbers(_actor(level, name).rotation)


@command("vset /object/[str]/location [float] [float] [float]")
def _move(level: Level, name: str, x: float, y: float, z: float) -> None:
    """Set x, y and z"""
    actor = _actor(level, name)
    level.move(actor, (x, y, z), actor.rotation)


@command("vset /object/[str]/rotation [float] [float] [float]")
def _turn(level: Level, name: str, pitch: float, yaw: float, roll: float) -> None:
    """Set pitch, yaw and roll"""
    actor = _actor(level, name)
    level.move(actor, actor.location, (pitch, yaw, roll))


@command("vget /object/[str]/color")
def _colour(level: Level, name: str) -> str:
    """Get the colour in masks; it is meaningless for an actor without one"""
    number = _actor(level, name).number
    if number is None or number in level.captures.uncoloured():
        number = 0
    return "(R={},G={},B={},A=255)".format(*level.mask_colours[number])


@command("vset /object/[str]/color [uint] [uint] [uint]")
def _set_colour(level: Level, name: str, *colour: int) -> None:
    """Set the colour in masks"""
    if (number := _actor(level, name).number) is not None:
        level.mask_colours[number] = [channel % 256 for channel in colour]
        level.coloured.add(number)


@command("vset /object/[str]/destroy")
def _destroy(level: Level, name: str) -> None:
    """Destroy an actor"""
    _actor(level, name)
    level.destroy(name)


@command("vset /action/game/pause")
def _pause(level: Level) -> None:
    """Pause the game"""
    level.paused = True


@command("vset /action/game/resume")
def _resume(level: Level) -> None:
    """Resume the game"""
    level.paused = False


@command("vget /action/game/is_paused")
def _is_paused(level: Level) -> str:
    """Get true or false"""
    return str(level.paused).lower()


@command(*("vbp" + " [str]" * count for count in range(2, 12)))
def _call(level: Level, name: str, function: str, argument: str = "", *_: str) -> str | None:
    """Call HeightFogComponent0 SetFogDensity, Sky SetOvercast or Sky SetGlare"""
    if name not in ("HeightFogComponent0", "Sky") and name not in level.actors:
        raise CommandError(f"Can not find actor with id '{name}'")
    if (name, function) not in _WEATHER_CALLS:
        raise CommandError(_INVALID)
    pattern, parse = _ARGUMENTS["[float]"]
    if not re.fullmatch(pattern, argument):
        return "{}"  # as in Unreal, the call is skipped without an error
    level.change_weather(
        replace(level.weather, **{_WEATHER_CALLS[name, function]: parse(argument)})
    )
    return None


@command(*("vrun" + " [str]" * count for count in range(2, 7)), "vcmd [str]")
def _console(level: Level, *words: str) -> None:
    """Run a console command; all but three are without effect"""
    match () if level.faults.deaf_to_settings else words:
        case "r.AllowOcclusionQueries", value:
            level.occlusion_queries = value != "0"
        case "set", "DepthCamSensor", "bIgnoreTransparentObjects", value:
            for sensor in level.cameras:
                sensor.wants_whole_scene = value == "true"
        case "BugItGo", x, y, z if all(
            re.fullmatch(_ARGUMENTS["[float]"][0], w) for w in (x, y, z)
        ):
            level.move(level.pawn, (float(x), float(y), float(z)), level.pawn.rotation)


@command("vrun [str]")
def _alias(level: Level, name: str) -> None:
    """Run an alias; there are none"""
    raise CommandError(f"Unrecognised alias '{name}'")


@command("vget /unrealcv/version")
def _version(level: Level) -> str:
    """Get the version of UnrealCV that is imitated"""
    return "1.0.1"


@command("vget /unrealcv/status")
def _status(level: Level) -> str:
    """Get the state of the server"""
    return f"Is Listening\nClient Connected\n{level.port}\n"


@command("vget /unrealcv/help")
def _help(level: Level) -> str:
    """List the commands"""
    return "".join(f"{known.template}\n{inspect.getdoc(known.handler)}\n" for known in _COMMANDS)


@command("vget /scene/name")
def _scene_name(level: Level) -> str:
    """Get the project's name"""
    return PROJECT


@command("vget /level/name")
def _level_name(level: Level) -> str:
    """Get the map's name"""
    return f"BuiltInCity_{level.city.seed}"
