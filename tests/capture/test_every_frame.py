"""Faults that begin after the first checks have passed are caught frame by frame."""

from itertools import permutations

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthcue.capture import record
from depthcue.capture.checks.frame_pairs import Thumbnail, check_frame_pair
from depthcue.capture.city import City, Faults, View, Weather, render
from depthcue.capture.shots import Viewpoint
from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.core.images import read_rgb
from depthcue.datasets import open_dataset

SIZE, FRAMES = (90, 160), 10


def view_at(y):
    return View((16000, 100 * y, 170), (0, 90, 0), SIZE)


@pytest.fixture
def recorded(engine, small_plan, tmp_path):
    """Records ten frames. `begin` spoils the engine once the first has been taken."""

    def run(begin=lambda: None, spacing=4):
        ends = [[160, 100], [160, 100 + spacing * (FRAMES - 1)]]
        plan = small_plan(
            {"height": SIZE[0], "width": SIZE[1]},
            paths=[{"name": "avenue", "waypoints": ends, "spacing": spacing}],
            conditions=[{"name": "day"}],
            yaws=[0],
        )
        summary = record(plan, tmp_path, [engine.address], lambda it: it.done == 1 and begin())
        for frame in open_dataset(tmp_path).frames():
            rgb, depth, _ = render(engine.level.city, view_at(100 + spacing * frame.row), Weather())
            assert np.array_equal(frame.rgb, rgb)
            assert np.allclose(frame.depth[depth < 255], depth[depth < 255], rtol=1e-3, atol=0.002)
        return summary

    return run


def test_nothing_is_taken_again_from_a_sound_engine(recorded):
    summary = recorded()
    assert (summary.frames, summary.retaken, summary.rejected) == (FRAMES, 0, 0)


def test_pictures_that_begin_to_lag_are_taken_again(engine, recorded):
    summary = recorded(lambda: setattr(engine.faults, "previous_capture", True))
    assert (summary.frames, summary.rejected) == (FRAMES, 0)
    assert 0 < summary.retaken <= 4  # after those, a capture is thrown away before each frame


def test_depth_that_begins_to_lack_what_was_hidden_is_taken_again(engine, recorded):
    summary = recorded(lambda: setattr(engine.level, "occlusion_queries", True), spacing=10)
    assert summary.frames == FRAMES and summary.retaken and not summary.rejected


@pytest.mark.parametrize("spacing", [4, 30])
def test_depth_that_stays_blind_stops_the_recording(engine, recorded, tmp_path, spacing):
    with pytest.raises(DepthcueError, match=r"^The plugin needs a patch.*in 4 frames of avenue"):
        recorded(lambda: setattr(engine, "faults", Faults(blind_depth=True)), spacing)
    assert not any(path.stat().st_size > 10_000 for path in tmp_path.rglob("*"))  # no shard


def test_a_car_is_missed_in_depth_but_may_drive_off():
    city, lens = City(), Intrinsics.from_fov(SIZE, 90)
    car = city.kinds.index("Car")
    city.move(car, (160, 108, 0), (0, 90, 0))
    first, whole, gone = (
        render(scene, view_at(y), Weather())
        for scene, y in [(city, 100), (city, 101), (city.without([car]), 101)]
    )

    def is_doubted(rgb, depth):
        poses = [Viewpoint((160, y, 1.7), yaw=90).pose for y in (100, 101)]
        before = Thumbnail.from_frame(first.rgb, first.depth, lens, poses[0])
        return check_frame_pair(
            before, Thumbnail.from_frame(rgb, depth, lens, poses[1])
        ).current_is_suspect

    assert is_doubted(whole.rgb, gone.depth)
    assert not is_doubted(whole.rgb, whole.depth) and not is_doubted(gone.rgb, gone.depth)


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_real_unreal_frames_pass_only_with_their_own_depth(sample_data, order):
    folder, frames = sample_data / "rgbd/tartanair2/P000", []
    for number, row in enumerate(np.loadtxt(folder / "pose_lcam_front.txt")):
        pose = np.eye(4)  # TartanAir's cameras look along X, with Y to the right and Z down
        pose[:3] = np.column_stack([Rotation.from_quat(row[3:]).as_matrix()[:, [1, 2, 0]], row[:3]])
        rgb = read_rgb(folder / f"image_lcam_front/{number:06}_lcam_front.png")
        file = folder / f"depth_lcam_front/{order[number]:06}_lcam_front_depth.png"
        depth = cv2.imread(str(file), cv2.IMREAD_UNCHANGED).view("<f4")[..., 0]
        frames.append(Thumbnail.from_frame(rgb, depth, Intrinsics.from_fov(depth.shape, 90), pose))
    doubted = set()
    for number, pair in enumerate(zip([None, *frames], frames, strict=False)):
        found = check_frame_pair(*pair)
        signs = found.previous_is_suspect, found.current_is_suspect or found.is_displaced
        doubted |= {n for n, is_doubted in enumerate(signs, number - 1) if is_doubted}
    swapped = {number for number in range(3) if order[number] != number}
    assert swapped <= doubted and bool(swapped) == bool(doubted)
