"""What the recorder stores, against the city's own geometry."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from depthcue.capture import record
from depthcue.capture.city import CityServer, Faults, View, Weather, render
from depthcue.capture.rig import open_rigs
from depthcue.capture.shots import Viewpoint
from depthcue.capture.unrealcv.connection import Connection
from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import project, transform, unproject
from depthcue.datasets import open_dataset, read_instances

AS_IT_IS = [{"name": "day"}]
SHORT = [{"name": "short", "waypoints": [[160, 100], [160, 103]]}]


@pytest.fixture
def recorded(engine, small_plan, tmp_path):
    """Records four frames in the level's own light, unless the settings say otherwise."""

    def run(name="city.zarr", **settings):
        defaults = {"paths": SHORT, "conditions": AS_IT_IS, "yaws": [0]}
        record(small_plan(**defaults | settings), tmp_path / name, [engine.address])
        return open_dataset(tmp_path / name).frames()

    return run


def test_without_an_engine_the_city_is_recorded_into_splits(small_plan, tmp_path):
    paths = [
        {"name": name, "split": name, "waypoints": [[x, 100], [x, 102]]}
        for name, x in [("train", 80), ("val", 240), ("test", 400)]
    ]
    summary = record(small_plan(paths=paths), tmp_path / "city.zarr")
    assert summary.splits == {"train": 9, "val": 9, "test": 9}
    for split in summary.splits:
        frames = open_dataset(tmp_path / "city.zarr").frames(split)
        assert frames.scenes == {f"BuiltInCity_0/{split}"}
        conditions = Counter(frame.sequence.info.condition for frame in frames)
        assert conditions == {"day": 3, "fog": 3, "night": 3}


def test_frames_are_what_the_engine_rendered(engine, recorded):
    frame = recorded(yaws=[20])[2]
    view = View(location=(16000, 10200, 170), rotation=(0, 110, 0), size=(54, 96), fov=90)
    truth = render(engine.level.city, view, Weather())
    assert np.array_equal(frame.rgb, truth.rgb)
    near = truth.depth < 255
    assert np.allclose(frame.depth[near], truth.depth[near], rtol=2**-11, atol=1 / 512)
    assert np.isinf(frame.depth[truth.depth > 257]).all() and not near.all()


@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (-20, 0), (10, 25)])
def test_neighbouring_frames_reproject_onto_each_other(recorded, pitch, roll):
    camera = {"width": 320, "height": 180, "pitch": pitch, "roll": roll, "fov": 80}
    first, second = recorded(camera=camera, yaws=[35])[:2]
    points = transform(unproject(second.depth, second.intrinsics), second.pose)
    assert np.nanpercentile(points[..., 2], 1) == pytest.approx(0, abs=0.02)  # the road
    points = transform(points, np.linalg.inv(first.pose))
    pixels = np.rint(project(points, first.intrinsics))
    seen = ((pixels >= 0) & (pixels < (320, 180))).all(axis=-1)
    columns, rows = pixels[seen].astype(int).T
    assert seen.mean() > 0.4
    assert np.median(np.abs(first.depth[rows, columns] / points[seen][:, 2] - 1)) < 0.005
    here, there = first.rgb[rows, columns], second.rgb[seen]
    exposure = np.median(here) / np.median(there)  # the city brightens dark pictures
    assert np.median(np.abs(here - exposure * there)) < 4


def test_settling_captures_are_thrown_away(engine, recorded):
    settled = recorded("settled.zarr")
    engine.faults = Faults(settling_captures=3)
    for frame, truth in zip(recorded(camera={"settle": 3}), settled, strict=True):
        assert np.array_equal(frame.rgb, truth.rgb)


def test_frames_inside_a_wall_are_left_out_and_counted(engine, small_plan, tmp_path):
    path = {"name": "through", "waypoints": [[160, 20], [240, 20]], "spacing": 2}
    plan = small_plan(paths=[path], conditions=AS_IT_IS, yaws=[0])
    summary = record(plan, tmp_path / "city.zarr", [engine.address])
    eyes = [View(location=(16000 + 200 * row, 2000, 170)).eye for row in range(41)]
    inside = {row for row, eye in enumerate(eyes) if engine.level.city.enclosing(eye) is not None}
    kept = {frame.row for frame in open_dataset(tmp_path / "city.zarr").frames()}
    assert inside and not inside & kept and {0, 40} <= kept
    assert summary.left_out == 41 - len(kept)


@pytest.mark.parametrize("fails", [False, True])
def test_the_engine_is_left_as_it_was_found(engine, recorded, small_plan, fails):
    level = engine.level
    with Connection(engine.address) as connection:
        connection.ask_all(["vset /object/DirectionalLight_0/rotation -33 7 0"])
        connection.ask("vset", "/action/game/pause")
    before = list(level.actors), level.pawn.location, level.weather, level.paused
    conditions = small_plan().conditions
    if fails:
        engine.faults = Faults(radial_depth=True)
        with pytest.raises(DepthcueError, match="radial"):
            recorded(conditions=conditions)
    else:
        recorded(conditions=conditions)
    assert (list(level.actors), level.pawn.location, level.weather, level.paused) == before


def test_a_camera_left_by_a_killed_run_is_not_taken_for_ours(engine, recorded):
    alone = recorded("alone.zarr")
    with Connection(engine.address) as connection:
        connection.ask_all(["vset /cameras/spawn"] * 2)
    assert np.array_equal(recorded()[3].rgb, alone[3].rgb)


def test_instances_come_with_class_and_dimensions(engine, recorded):
    frame = recorded(instances=True)[0]
    mask, objects = read_instances(frame)
    view = View(location=(16000, 10000, 170), rotation=(0, 90, 0), size=(54, 96), fov=90)
    truth = render(engine.level.city, view, Weather()).instances
    numbers = [engine.level.actors[each.name].number for each in objects]
    assert np.array_equal(np.array([-1, *numbers])[mask], truth)
    car = next(each for each in objects if each.kind == "Car")
    assert 3 < max(car.size) < 6 and 1 < car.size[2] < 2.5


def test_mask_colours_may_be_off_by_one(engine, small_plan):
    plan = small_plan()
    with open_rigs(plan, [engine.address], lambda _: None) as (rig,):
        rig.registry.refresh()
        shot = rig.take(Viewpoint((160, 100, 1.7), yaw=90), masks=True)
        noise = np.random.default_rng(0).integers(-1, 2, shot.mask.shape)
        noisy = replace(shot, mask=(shot.mask + noise).clip(0, 255).astype(np.uint8))
        (exact, _), (found, _) = rig.registry.label([shot, noisy], plan.camera.intrinsics)
    assert exact.max() > 20 and np.array_equal(found, exact)


def test_engines_with_different_levels_are_refused(engine, small_plan, tmp_path):
    with CityServer(seed=1) as other, pytest.raises(DepthcueError, match="different levels"):
        record(small_plan(), tmp_path / "city.zarr", [engine.address, other.address])
