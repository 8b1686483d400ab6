"""How each kind of level changes its light and fog, as text that goes into a plan."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    note: str
    day: str
    night: str
    night_is_permanent: bool = False
    is_unreal: bool = True  # it streams, takes time to settle, and adapts its exposure
    camera: tuple[str, ...] = ()


_UNREAL_CAMERA = (
    "vset /camera/{camera}/illumination lumen",
    "vset /camera/{camera}/reflection lumen",
    "vset /camera/{camera}/auto_brightness 1 1",  # pins the exposure, which would cancel night
    "vset /camera/{camera}/motion_blur 0 0 0 0",
)
_SUN_UP = "vset /object/{DirectionalLight}/rotation -50 30 0"
_SUN_DOWN = "vset /object/{DirectionalLight}/rotation 30 30 0"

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

# Whether it is night, and the fog's density.
WEATHERS = {
    "day": (False, 0.0),
    "haze": (False, 0.02),
    "fog": (False, 0.05),
    "night": (True, 0.0),
    "night-fog": (True, 0.05),
}
_DAYLIGHT = 88  # mean grey level; the built-in city's nights stay below it, and its days above


def condition(profile: Profile, name: str) -> dict[str, object]:
    is_night, density = WEATHERS[name]
    light = profile.night if is_night else profile.day
    fog = f"vbp HeightFogComponent0 SetFogDensity {density:g}"  # last, since night may change it
    return {
        "name": name,
        "commands": [light, fog] if light else [fog],
        "brightness": [0, _DAYLIGHT] if is_night else [_DAYLIGHT, 255],
        **({"permanent": True} if is_night and profile.night_is_permanent else {}),
    }
