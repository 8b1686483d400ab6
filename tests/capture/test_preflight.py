"""No fault of an engine may end up as a data set."""

import pytest

from depthcue.capture import check, city_plan, record
from depthcue.capture.city import Faults
from depthcue.core.errors import DepthcueError


def test_a_sound_engine_passes_every_check(engine, small_plan):
    outcomes = {found.check: found.outcome for found in check(small_plan(), [engine.address])}
    checks = "engine pictures day fog night units planar reprojection coverage"
    assert outcomes == dict.fromkeys(checks.split(), "passed")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"constant_depth": True}, "Depth is constant"),
        ({"radial_depth": True}, "Depth is radial"),
        ({"depth_scale": 0.01}, "not in centimetres"),
        ({"depth_scale": 0.9}, "not in centimetres"),
        ({"depth_scale": 10}, "not in centimetres"),
        ({"depth_scale": 1e6}, "all sky"),
        ({"blind_depth": True}, "(?s)^The plugin needs a patch.*bIgnoreTransparentObjects"),
        ({"stuck_camera": True}, "camera is stuck"),
        ({"deaf_to_weather": True}, "commands for fog changed nothing"),
        ({"lasting_night": True}, "does not look like day"),
    ],
)
def test_a_fault_is_named_and_nothing_is_stored(engine, small_plan, tmp_path, fault, message):
    engine.faults = Faults(**fault)
    with pytest.raises(DepthcueError, match=message):
        record(small_plan(), tmp_path / "city.zarr", [engine.address])
    assert not (tmp_path / "city.zarr").exists()


def test_a_waived_check_is_reported(engine, small_plan, tmp_path):
    engine.faults = Faults(blind_depth=True)
    plan = small_plan(waive=["coverage"], conditions=[{"name": "day"}], yaws=[0])
    summary = record(plan, tmp_path / "city.zarr", [engine.address])
    assert summary.frames == 41
    assert "Depth is missing objects" in summary.waived[0]


def test_a_check_does_not_set_what_cannot_be_undone(engine, small_plan):
    engine.faults = Faults(lasting_night=True)
    day, _, night = small_plan().conditions
    plan = small_plan(conditions=[day, night.model_copy(update={"permanent": True})])
    findings = check(plan, [engine.address])
    assert (findings[-1].check, findings[-1].outcome) == ("night", "postponed")
    assert engine.level.weather.sun[0] < 0


def test_an_actor_that_the_level_lacks_is_named(engine, small_plan):
    night = {"name": "night", "commands": ["vbp {BP_nightmode_C} Set_nightTime"]}
    with pytest.raises(DepthcueError, match="no actor of that class"):
        check(small_plan(conditions=[night]), [engine.address])


def test_a_later_path_that_never_leaves_a_wall_is_caught(engine, small_plan):
    x, y, _ = engine.level.bounds(engine.level.actors["Building_0"]).reshape(2, 3).mean(0) / 100
    paths = [*small_plan().paths, {"name": "indoors", "waypoints": [[x, y], [x + 2, y]]}]
    with pytest.raises(DepthcueError, match="waypoints of indoors"):
        check(small_plan(paths=paths), [engine.address])


def test_depth_that_lacks_only_the_traffic_is_caught(engine, small_plan):
    engine.faults = Faults(late_actors=("Car", "Bus", "Truck", "Person"), deaf_to_settings=True)
    with pytest.raises(DepthcueError, match="Depth is missing objects"):
        check(small_plan(paths=city_plan().paths[:3]), [engine.address])
