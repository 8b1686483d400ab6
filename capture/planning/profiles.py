"""The commands that set light and fog in each kind of level, for writing into a plan."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    """A kind of level: its commands for day, for night and for the camera."""

    note: str
    day: str
    night: str
    night_is_permanent: bool = False
    is_unreal: bool = True  # if so, it loads gradually, needs to settle, and adapts its exposure
    camera: tuple[str, ...] = ()


_UNREAL_CAMERA = (
    "vset /camera/{camera}/illumination lumen",
    "vset /camera/{camera}/reflection lumen",
    # Automatic exposure would brighten the night, so the recorder finds a fixed one.
    "vset /camera/{camera}/auto_brightness 1 1",
    "vset /camera/{camera}/motion_blur 0 0 0 0",
)
_SUN = "vset /object/{{DirectionalLight}}/rotation {} {} 0"
_SUN_UP, _SUN_DOWN = _SUN.format(-50, 30), _SUN.format(30, 30)
_SUN_ANYWHERE = _SUN.format("[-65, -25]", "[0, 360]")
_FOG = "vbp HeightFogComponent0 SetFogDensity {:g}"

PROFILES = {
    "city": Profile("For the built-in city.", _SUN_UP, _SUN_DOWN, is_unreal=False),
    "plain": Profile(
        "UNVERIFIED on Unreal. The level needs a movable DirectionalLight and a height fog.",
        _SUN_UP,
        _SUN_DOWN,
        camera=_UNREAL_CAMERA,
    ),
    "city-sample": Profile(
        "UNVERIFIED on Unreal. City Sample starts by day, and has no known way back from night.",
        day="",
        night="vbp {BP_nightmode_C} Set_nightTime",
        night_is_permanent=True,
        camera=_UNREAL_CAMERA,
    ),
}

# Whether it is night, the fog's density, and the metres of visibility that it leaves in the city.
_WEATHERS = {
    "day": (False, 0.0, None),
    "haze": (False, 0.02, 500),
    "fog": (False, 0.05, 80),
    "night": (True, 0.0, None),
    "night-fog": (True, 0.05, 80),
}
_DAYLIGHT = 88  # mean grey level; the built-in city's nights stay below it, and its days above

# The sun's height and its light's yaw, in degrees; then overcast and glare, from 0 to 1.
_SKIES = {
    "day": (50, 30, 0, 0),
    "morning": (32, 115, 0, 0.9),
    "overcast": (45, 160, 1, 0.4),
    "noon": (62, 200, 0, 0.7),
    "low-sun": (14, 250, 0, 0.4),
    "afternoon": (38, 305, 0, 1),
    "thin-cloud": (42, 75, 0.6, 0.6),
    "forenoon": (46, 165, 0, 1),
    "evening": (24, 345, 0, 0.7),
    "midday": (55, 275, 0, 0.4),
    "grey": (35, 225, 1, 0),
    "early": (27, 55, 0, 0.8),
}
_DARKEST_DAY = 50  # the lowest mean grey level of those days


def varied_conditions(profile: Profile) -> list[dict[str, object]]:
    """Return days with the sun in all directions, if the level allows, then haze and night."""
    if profile.day != _SUN_UP:
        return [condition(profile, name) for name in ("day", "haze", "night")]

    def sky(overcast: float, glare: float) -> list[str]:
        own = [f"vbp Sky SetOvercast {overcast}", f"vbp Sky SetGlare {glare}"]
        return [] if profile.is_unreal else own

    days: list[dict[str, object]] = [
        {
            "name": name,
            "commands": [_SUN.format(-height, yaw), _FOG.format(0), *sky(overcast, glare)],
            "brightness": [_DARKEST_DAY, 255],
        }
        for name, (height, yaw, overcast, glare) in _SKIES.items()
        if not (profile.is_unreal and overcast)
    ]
    return days + [condition(profile, name, *sky(0, 0)) for name in ("haze", "night")]


def condition(
    profile: Profile, name: str, *further_commands: str, turning_sun: bool = False
) -> dict[str, object]:
    """Return the plan's table for "day", "haze", "fog", "night" or "night-fog"."""
    is_night, density, visibility = _WEATHERS[name]
    light = profile.night if is_night else profile.day
    if turning_sun and light == _SUN_UP and not density:
        light = _SUN_ANYWHERE
    fog = _FOG.format(density)  # after the light, since night may change it
    return {
        "name": name,
        "commands": ([light, fog] if light else [fog]) + list(further_commands),
        "brightness": [0, _DAYLIGHT] if is_night else [_DAYLIGHT, 255],
        **({"visibility": visibility} if visibility and profile.is_unreal else {}),
        **({"permanent": True} if is_night and profile.night_is_permanent else {}),
    }
