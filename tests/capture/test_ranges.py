"""A camera that is drawn from ranges, and the plan that uses one."""

from collections import Counter

import numpy as np
import pytest

from depthcue.capture import check, load_plan, record, street_plan
from depthcue.capture.city import CityServer, Faults, View, Weather, render
from depthcue.capture.planning.passes import list_passes
from depthcue.capture.presets import plan_text
from depthcue.capture.storage import CaptureState
from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import transform, unproject
from depthcue.datasets import open_dataset

CAMERA = {"fov": [50, 100], "pitch": [-12, 3], "roll": [-8, 8]}
AVENUE = {"name": "avenue", "waypoints": [[160, 100], [160, 140]], "height": [1.2, 2.4]}


@pytest.fixture(scope="module")
def plan(small_plan):
    return small_plan(CAMERA, paths=[AVENUE], yaws=(0, 5, 180))


@pytest.fixture(scope="module")
def frames(plan, tmp_path_factory):
    location = tmp_path_factory.mktemp("ranges")
    record(plan, location)
    return open_dataset(location).frames()


def test_stored_cameras_put_the_road_at_height_zero(frames):
    for frame in frames:
        points = transform(unproject(frame.depth, frame.sequence.info.intrinsics), frame.pose)
        lane = points[(np.abs(points[..., 0] - 160) < 1) & (frame.depth < 15)]
        lane = lane[lane[:, 2] < 2.9]  # crowns may reach over it
        assert len(lane) > 20 and np.abs(lane[:, 2]).max() < 0.005


def test_the_lens_varies_by_sequence_and_the_pose_by_frame(frames):
    fovs = {np.degrees(2 * np.arctan(48 / s.info.intrinsics.fx)) for s in frames.sequences}
    assert len(fovs) == 3 and 50 <= min(fovs) < max(fovs) <= 100
    right, down, forward, height = np.array([frame.pose[2] for frame in frames]).T
    pitch, roll = np.degrees([np.arcsin(forward), np.arctan2(-right, -down)])
    for drawn, (low, high) in (height, (1.2, 2.4)), (pitch, (-12, 3)), (roll, (-8, 8)):
        shares = (drawn - low) / (high - low)
        assert -1e-3 < shares.min() < 0.1 and 0.9 < shares.max() < 1.001
    assert np.abs(np.corrcoef([height, pitch, roll]) - np.eye(3)).max() < 0.3


def test_draws_are_the_same_after_a_resume_on_two_engines(engine, plan, frames, tmp_path):
    with pytest.raises(ZeroDivisionError):
        record(plan, tmp_path, [engine.address], lambda status: status.done == 76 and 1 / 0)
    with CityServer() as second:
        assert 0 < record(plan, tmp_path, [second.address, engine.address]).recorded < 2 * 41
    for one, other in zip(frames, open_dataset(tmp_path).frames(), strict=True):
        assert one.sequence.info == other.sequence.info
        assert np.array_equal(one.pose, other.pose) and np.array_equal(one.depth, other.depth)


def test_each_pass_draws_its_own_sun(engine, small_plan, tmp_path):
    sun = "vset /object/{DirectionalLight}/rotation [-60, -25] [0,360] 0"
    path = {"name": "avenue", "waypoints": [[160, 100], [160, 101]]}
    plan = small_plan(paths=[path], conditions=[{"name": "day", "commands": [sun]}])
    record(plan, tmp_path, [engine.address])
    suns = set()
    for sequence in open_dataset(tmp_path).frames().sequences:
        pitch, yaw, _ = map(float, sequence.info.origin["drawn"][0].split()[2:])
        view = View((16000, 10000, 170), (0, 90 + int(sequence.info.name[-7:-4]), 0), (54, 96))
        rgb = render(engine.level.city, view, Weather((pitch, yaw, 0))).rgb
        assert np.abs(sequence.table.read("rgb", 0) - rgb.astype(int)).mean() < 0.1
        assert -60 <= pitch <= -25
        suns.add(yaw)
    assert len(suns) == 3
    engine.faults = Faults(deaf_to_weather=True)
    with pytest.raises(DepthcueError, match="ranges in the commands for day change nothing"):
        check(plan, [engine.address])


def test_another_seed_draws_other_values(plan):
    first, other = (
        list_passes(plan.model_copy(update={"seed": seed, "every_condition": True}))[0]
        for seed in (0, 1)
    )
    assert first.name == other.name and first.camera(plan.camera) != other.camera(plan.camera)


def test_plain_numbers_keep_their_origin(small_plan, tmp_path):
    """As the release before ranges stored it."""
    progress = CaptureState(str(tmp_path), small_plan(), "level")
    origin = progress.origin(progress.passes[0])
    assert origin["paths"] == "f0c6d6c59804"
    assert [origin["camera"][key] for key in CAMERA] == [90, 0, 0]


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ({"fov": [90, 60]}, "camera fov: a range is .low, high."),
        ({"roll": [1, 2, 3]}, "camera roll: a range is"),
        ({"pitch": []}, "camera pitch: a range is"),
        ({"fov": [60, 170]}, "camera fov: .* 150 .it is 170"),
        ({"fov": "60-90"}, "camera fov: .*number"),
        ({"pitch": [0, float("nan")]}, "camera pitch: "),
    ],
)
def test_a_wrong_range_is_named(small_plan, camera, message):
    with pytest.raises(DepthcueError, match=message):
        small_plan(camera)


def test_the_street_plan_is_varied_and_mostly_looks_ahead_by_day():
    plan, frames = street_plan(), Counter()
    for each in list_passes(plan):
        frames[each.path.split] += each.path.steps
    # A frame every 21 m: 8 avenues of 480 m and 14 streets of 240 m at three yaws, and the two
    # held-out paths of 360 m at six.
    assert frames["train"] == 3 * (8 * (480 // 21 + 1) + 14 * (240 // 21 + 1))
    assert frames["val"] == frames["test"] == 6 * (360 // 21 + 1)
    training = [each for each in list_passes(plan) if each.path.split == "train"]
    fovs = [each.camera(plan.camera).fov for each in training]
    assert np.histogram(fovs, 4, (55, 95))[0].min() >= 8
    assert np.mean([min(each.yaw, 360 - each.yaw) <= 15 for each in training]) > 0.6
    assert 0 < np.mean([each.condition.name in ("night", "haze") for each in training]) < 0.15


def test_the_street_plan_passes_its_checks():
    plan = street_plan((54, 96))
    assert {each.outcome for each in check(plan.model_copy(update={"paths": plan.paths[:1]}))} == {
        "passed"
    }


@pytest.mark.parametrize("level", ["city", "plain", "city-sample"])
def test_the_street_preset_is_the_street_plan(tmp_path, level):
    (tmp_path / "plan.toml").write_text(text := plan_text("street", level))
    plan = load_plan(tmp_path / "plan.toml")
    assert plan.paths == street_plan().paths
    assert (plan == street_plan()) == ("vbp Sky" in text) == (level == "city")
