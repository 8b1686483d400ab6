"""Folders as public data sets and camera tools lay them out, built from their descriptions."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.datasets.importers.cameras.intrinsics import CameraFile

CAMERA = Intrinsics(32, 32, 31.5, 23.5)
K = [[32, 0, 31.5], [0, 32, 23.5], [0, 0, 1]]
NAMED = {"fx": 32, "fy": 32, "cx": 31.5, "cy": 23.5}


@pytest.fixture
def pairs(walk):
    def files(image="rgb/{}.png", depth="depth/{}.png", units=1000, first=0):
        found = {}
        for k, each in enumerate(walk, first):
            found[image.format(k)] = each.rgb
            found[depth.format(k)] = np.rint(each.depth * units).astype(np.uint16)
        return found

    return files


def has_depth_of(frames, walk):
    return np.allclose([each.depth for each in frames], [each.depth for each in walk], atol=1e-3)


def has_poses(frames, poses):
    return np.allclose([each.pose for each in frames], poses)


def test_tum_names_its_camera_and_so_its_unit(save, load, walk, pairs):
    title = "# file: 'rgbd_dataset_freiburg3_long_office_household.bag'\n"
    lists = {
        f"{kind}.txt": title + "".join(f"{100 + k}.5 {kind}/{k}.png\n" for k in range(4))
        for kind in ("rgb", "depth")
    }
    frames = load(save(pairs(units=5000) | lists)).frames()
    assert has_depth_of(frames, walk) and frames[0].intrinsics.fx == pytest.approx(53.54)


def test_replica_keeps_its_camera_and_unit_above_its_rooms(save, load, walk, pairs, texts_read):
    files = pairs("room0/results/frame{:06}.png", "room0/results/depth{:06}.png", 6553.5)
    files["room0/traj.txt"] = [each.pose.ravel() for each in walk]
    files["cam_params.json"] = json.dumps({"camera": NAMED | {"w": 64, "h": 48, "scale": 6553.5}})
    frames = load(save(files) / "room0").frames()
    assert has_depth_of(frames, walk) and has_poses(frames, [each.pose for each in walk])
    assert frames[0].intrinsics == CAMERA
    assert texts_read["cam_params.json"] == texts_read["traj.txt"] == 1


def test_icl_nuim_has_y_up_and_no_pose_for_its_first_frame(save, load, walk, pairs):
    mirrored = [np.diag([1, -1, 1, 1]) @ each.pose @ np.diag([1, -1, 1, 1]) for each in walk]
    rows = [
        [k, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        for k, pose in enumerate(mirrored)
    ]
    table = "\n".join(" ".join(map(str, row)) for row in rows[1:])
    files = pairs() | {"livingRoom2.gt.freiburg": table, "K.txt": "32 -32 31.5 23.5"}
    first, *others = load(save(files), depth_scale=1000).frames()
    assert first.pose is None and has_poses(others, [each.pose for each in walk[1:]])


def test_redwood_is_paired_by_its_microseconds(save, load, walk):
    files = {f"rgb/{k + 1:07}-{k * 33516:012}.png": each.rgb for k, each in enumerate(walk)}
    files |= {f"depth/{k + 2:07}-{k * 33516 + 9:012}.png": walk[k].millimetres for k in range(4)}
    assert has_depth_of(load(save(files), depth_scale=1000).frames(), walk)


def test_scannets_scans_of_one_room_are_one_scene(save, load, walk):
    info = (
        "m_calibrationColorIntrinsic = 32 0 31.5 0 0 32 23.5 0 0 0 1 0 0 0 0 1\nm_depthShift = 1000"
    )
    files = {}
    for k, each in enumerate(walk[:2]):
        own = {"frame-0.color.png": each.rgb, "frame-0.depth.pgm": each.millimetres}
        files |= {f"scene0007_0{k}/{n}": v for n, v in (own | {"_info.txt": info}).items()}
    frames = load(save(files)).frames()
    assert len(frames.scenes) == 1 and has_depth_of(frames, walk[:2])
    assert frames[1].intrinsics == CAMERA


def test_seven_scenes_lists_settle_the_splits(save, load, recording):
    files = {"TrainSplit.txt": "sequence2\r\n", "TestSplit.txt": "sequence1\r\nsequence3\r\n"}
    for k in 1, 2, 3:
        names = f"seq-0{k}/frame-000000.color.png", f"seq-0{k}/frame-000000.depth.png"
        files |= dict(zip(names, recording("a", [k]).values(), strict=True))
    dataset = load(save(files), depth_scale=1000)
    assert [each.id.split("/")[1] for each in dataset.frames("test")] == ["seq-01", "seq-03"]


def test_realsenses_aligned_depth_and_colour_camera_are_taken(save, load, walk, pairs):
    files = pairs(units=700) | pairs(depth="aligned_depth_to_color/{}.png", units=10_000)
    cameras = {"depth": NAMED | {"fx": 20}, "color": NAMED, "depth_scale": 0.0001}
    frames = load(save(files | {"intrinsics.json": json.dumps(cameras)})).frames()
    assert has_depth_of(frames, walk) and frames[0].intrinsics == CAMERA


def test_masks_of_objects_and_smaller_copies_are_no_images(save, load, walk, pairs):
    listed = [{"file_path": f"images/{k}.png"} for k in range(4)]
    files = pairs("images/{}.png") | {"transforms.json": json.dumps({"frames": listed})}
    files |= {"images_2/0.png": walk[0].rgb[::2, ::2], "mask_visib/0_7.png": walk[0].rgb}
    assert len(load(save(files), depth_scale=1000).frames()) == 4


def test_a_folder_named_valid_holds_images(save, load, walk):
    assert load(save({"train/a.png": walk[0].rgb, "valid/b.png": walk[1].rgb})).frames("val")


def test_arrays_of_poses_in_millimetres_that_begin_before_the_frames(save, load, walk, view, pairs):
    poses = np.array([view(k).pose for k in (5, 0, 1, 2, 3, 4)])
    poses[:, :3, 3] *= 1000
    files = pairs(first=1) | {"poses.npy": poses, "K.npy": np.array(K)}
    assert has_poses(load(save(files), depth_scale=1000).frames(), [each.pose for each in walk])


def test_depth_that_cannot_be_read_is_not_passed_over(save, load, walk):
    with pytest.raises(DepthcueError, match=r"0\.depth seems to hold depth"):
        load(save({"0.png": walk[0].rgb, "0.depth": "1.5 1.5"}))


def test_a_sensors_stray_values_are_holes(save, load, walk):
    values = walk[0].millimetres.copy()
    values[:2] = 64_000
    (frame,) = load(save({"rgb.png": walk[0].rgb, "depth.png": values}), depth_scale=1000).frames()
    assert not frame.depth[:2].any() and frame.depth[2:].all()


@pytest.mark.parametrize(
    ("name", "text", "units"),
    [
        ("camera.yaml", "DepthMapFactor: 5000.0", 5000),
        ("camera.json", '{"depth_units": 0.0010000000474974513}', 1000),
        ("scene_camera.json", '{"0": {"depth_scale": 0.1}}', 10_000),
        ("camera.json", '{"depthUnits": 100}', None),  # micrometres
        ("camera.json", '{"scale": 0.001}', None),
        ("camera.json", '{"depth_scale": 1000, "depth_shift": 5000}', None),
        ("rgb.txt", "1.5 rgb/0.png", None),
    ],
)
def test_only_a_clear_unit_is_read(tmp_path, name, text, units):
    (tmp_path / name).write_text(text)
    assert CameraFile(tmp_path / name).depth_units == units


def test_a_camera_is_scaled_only_from_a_size_that_it_states(tmp_path):
    text = "k:\n" + "".join(f"- {number}\n" for number in (40, 0, 39.5, 0, 40, 29.5, 0, 0, 1))
    (path := tmp_path / "camera_info.yaml").write_text(text)
    with pytest.raises(DepthcueError, match="not for images of 64x48"):
        CameraFile(path).spec.for_image((48, 64), None)
    path.write_text(f"height: 60\nwidth: 80\n{text}")
    assert CameraFile(path).spec.for_image((48, 64), None) == CAMERA
