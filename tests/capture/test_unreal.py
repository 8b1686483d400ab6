"""Unreal's quirks, as the city imitates them. Each must give correct data or a clear error."""

import time
import tomllib

import numpy as np
import pytest

from depthcue.capture import check, record
from depthcue.capture.city import City, CityServer, Faults, View, Weather, render
from depthcue.capture.conditions.fog import visibility
from depthcue.capture.presets import plan_text
from depthcue.capture.shots import Shot
from depthcue.capture.unrealcv.connection import Connection
from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset, read_instances

AS_IT_IS = [{"name": "day"}]
LONG_STEPS = [{"name": "avenue", "waypoints": [[160, 100], [160, 130]], "spacing": 10}]
FOG = "vbp HeightFogComponent0 SetFogDensity"


@pytest.fixture
def recorded(engine, small_plan, tmp_path):
    """Records four frames, 10 m apart, in the level's own light."""

    def run(report=lambda _: None, name="city.zarr", **settings):
        defaults = {"paths": LONG_STEPS, "conditions": AS_IT_IS, "yaws": [0]}
        record(small_plan(**defaults | settings), tmp_path / name, [engine.address], report)
        return open_dataset(tmp_path / name).frames()

    return run


def unreal(*names):
    """The camera's commands and those conditions, as `capture plan --level plain` writes them."""
    written = tomllib.loads(plan_text("thesis", "plain"))
    return {
        "camera": {"commands": written["camera"]["commands"]},
        "conditions": [each for each in written["conditions"] if each["name"] in names],
        "every_condition": True,
    }


def truth(engine, frame):
    view = View((16000, 10000 + 1000 * frame.row, 170), (0, 90, 0), frame.depth.shape)
    return render(engine.level.city, view, Weather())


def assert_true(engine, frames):
    assert len(frames) == 4
    for frame in frames:
        rgb, depth, _ = truth(engine, frame)
        assert np.array_equal(frame.rgb, rgb)
        assert np.allclose(frame.depth[depth < 255], depth[depth < 255], rtol=2**-11, atol=1 / 512)


def test_a_run_follows_a_check_and_outlives_the_collection_of_its_camera(
    engine, small_plan, recorded
):
    check(small_plan(conditions=AS_IT_IS), [engine.address])
    _, destroyed = engine.level.cameras  # it is still listed

    def let_a_minute_pass(status):
        if status.done == 1:
            destroyed.destroyed_at -= 60

    assert_true(engine, recorded(let_a_minute_pass))
    assert destroyed not in engine.level.cameras


def test_when_ids_shift_another_camera_is_not_taken_for_ours(engine, small_plan, recorded):
    with Connection(engine.address) as connection:
        connection.ask("vset", "/cameras/spawn")
    (other,) = engine.level.cameras[1:]
    before = other.view
    check(small_plan(conditions=AS_IT_IS), [engine.address])
    frames = recorded(lambda status: "Checking" in status.text and engine.level.collect_garbage())
    assert_true(engine, frames)
    assert other.view == before


@pytest.mark.parametrize(("is_linear", "stops"), [(False, -7), (True, 0)])
def test_the_exposure_is_found_in_either_unit(engine, recorded, is_linear, stops):
    engine.faults = Faults(linear_brightness=is_linear)
    day, night = recorded(**unreal("day", "night")).sequences
    assert day.info.origin["exposure"] == pytest.approx(stops, abs=1)
    assert night.info.origin["exposure"] == pytest.approx(stops + 5, abs=1.5)
    assert 90 < day.table.read("rgb", 0).mean() < 150
    assert 25 < night.table.read("rgb", 0).mean() < 70


def test_a_white_picture_is_refused(recorded):
    with pytest.raises(DepthcueError, match="overexposed"):
        recorded(camera={"commands": ["vset /camera/{camera}/exposure_bias 4"]})


def test_exposure_does_not_fake_a_night_that_did_not_fall(recorded):
    settings = unreal("day", "night")
    settings["conditions"][1]["commands"] = ["vbp Sky SetOvercast 1"]
    with pytest.raises(DepthcueError, match="does not look like night"):
        recorded(**settings)


def test_exposure_does_not_make_day_of_a_night_that_an_earlier_run_left(engine, recorded):
    settings = unreal("day", "night")
    settings["conditions"][1]["permanent"] = True
    engine.faults = Faults(lasting_night=True)
    recorded(**settings)
    with pytest.raises(DepthcueError, match="an earlier run left the level in night"):
        recorded(name="second.zarr", **settings)


@pytest.mark.parametrize("is_deaf", [False, True])
@pytest.mark.parametrize("is_late", [False, True])
def test_no_capture_belongs_to_the_pose_before(engine, recorded, is_late, is_deaf):
    """Occlusion queries are on by default, and a deaf engine keeps them on."""
    engine.faults = Faults(previous_capture=is_late, deaf_to_settings=is_deaf)
    assert_true(engine, recorded())
    assert engine.level.occlusion_queries


def test_the_stock_plugin_is_enough_for_landscape_and_late_actors(engine, recorded):
    engine.faults = Faults(not_actors=("Road", "Ground"), late_actors=("Car", "Building"))
    assert_true(engine, recorded())


@pytest.mark.parametrize(
    "fault", [{"not_actors": ("Road", "Ground")}, {"late_actors": ("Building",)}]
)
def test_where_the_patch_is_needed_the_error_says_so_first(engine, recorded, fault):
    engine.faults = Faults(deaf_to_settings=True, **fault)
    with pytest.raises(DepthcueError, match=r"(?s)^The plugin [\w ]+ patch.*bIgnoreTransparent"):
        recorded(**unreal("day", "fog"))


def test_masks_hold_late_actors_and_nothing_that_shows_through_others(engine, recorded):
    level = engine.level
    engine.faults = Faults(late_actors=("Car",), not_actors=("Building",), plain_classes=True)
    kinds = set()
    for frame in recorded(instances=True):
        mask, objects = read_instances(frame)
        found = np.array([-1, *(level.actors[each.name].number for each in objects)])[mask]
        true = truth(engine, frame).instances
        is_building = np.append(level.city.kinds, "")[true] == "Building"
        assert np.array_equal(found[~is_building], true[~is_building])
        assert (found[is_building] >= 0).mean() < 0.02  # where a building stands in another's box
        kinds |= {each.kind for each in objects}
    assert {"Car", "Road"} <= kinds and "StaticMeshActor" not in kinds


def test_a_car_that_drives_keeps_its_label(engine, recorded):
    car = engine.level.actors["Car_0"]
    engine.level.move(car, (16000, 14000, 0), (0, 90, 0))

    def drive(status):
        if status.done == 1:
            engine.level.move(car, (16000, 14600, 0), (0, 90, 0))

    mask, objects = read_instances(frame := recorded(drive, instances=True)[3])
    label = 1 + [each.name for each in objects].index("Car_0")
    assert np.array_equal(mask == label, truth(engine, frame).instances == car.number)


def test_empty_masks_are_refused(engine, recorded):
    engine.faults = Faults(not_actors=tuple(set(engine.level.city.kinds)))
    with pytest.raises(DepthcueError, match="masks are nearly empty"):
        recorded(instances=True)


@pytest.mark.parametrize("pawn", ["first", "second", "late"])
def test_any_pawn_comes_along_and_is_put_back(engine, recorded, pawn):
    level, places = engine.level, []
    engine.faults = Faults(late_pawn=pawn == "late")
    if pawn == "second":
        level.change_pawn("Drone")
    before = level.pawn.location
    assert_true(engine, recorded(lambda _: places.append(level.pawn.location)))
    assert places[-1] == pytest.approx((16000, 12500, 170))
    assert level.pawn.location == pytest.approx(before)


def test_before_play_the_error_says_to_press_it(engine, recorded):
    engine.faults = Faults(before_play=True)
    with pytest.raises(DepthcueError, match="Press Play") as raised:
        recorded()
    assert "Update" not in str(raised.value)


@pytest.mark.parametrize("metres", [80, 200, 500])
def test_visibility_is_measured_to_within_its_tolerance(metres):
    city, fog = City(), Weather(fog=np.sqrt(3 / metres / 15))  # e^-3 is 5%
    views = [View((16000, 10000, 170), (0, yaw, 0), (144, 256)) for yaw in (90, 270)]
    clear, foggy = (
        [Shot(None, *render(city, view, weather)[:2]) for view in views]
        for weather in (Weather(), fog)
    )
    assert 1 / 1.5 < visibility(clear, foggy) / metres < 1.5


@pytest.mark.parametrize("is_thin", [False, True])
def test_fog_is_made_as_thick_as_the_plan_says(engine, recorded, is_thin):
    engine.faults = Faults(thin_fog=is_thin)
    density = recorded(**unreal("day", "fog")).sequences[1].info.origin["fog_density"]
    assert 40 < 3 / engine.faults.drawn(Weather(fog=density)).extinction < 160


def test_fog_that_does_not_come_is_refused(engine, recorded):
    engine.faults = Faults(deaf_to_weather=True)
    with pytest.raises(DepthcueError, match="No fog density gives fog its visibility of 80 m"):
        recorded(**unreal("day", "fog"))


def test_a_black_night_is_refused_before_anything_is_stored(engine, recorded, tmp_path):
    engine.faults = Faults(no_lamps=True)
    with pytest.raises(DepthcueError, match=r"(?s)black in night.*lamps"):
        recorded(**unreal("day", "night"))
    assert not list(tmp_path.iterdir())


def test_the_levels_own_fog_comes_back(engine, small_plan):
    with Connection(engine.address) as connection:
        connection.ask_all([f"{FOG} 0.03"])
    check(small_plan(), [engine.address])
    assert engine.level.weather.fog == pytest.approx(0.03, rel=0.06)


def test_a_client_that_stalls_keeps_its_connection():
    with CityServer(patience=0.5) as server, Connection(server.address) as connection:
        connection.ask("vset", "/camera/0/size", 640, 480)
        connection.ask_all(["vget /camera/0/lit bmp"])
        sent = connection.send(["vget /camera/0/lit bmp"] * 16)  # more than a socket holds
        time.sleep(1)
        assert {len(reply) for reply in connection.receive(sent)} == {58 + 640 * 480 * 4}
