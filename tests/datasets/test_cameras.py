"""Cameras and poses beside a recording. The expected ones are those that it was rendered with."""

import json
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.datasets.importers.cameras.parsing import read_camera, read_poses
from depthcue.evaluation.measures.temporal import reprojection_error

K = [[32, 0, 31.5], [0, 32, 23.5], [0, 0, 1]]
OPENGL = np.diag([1, -1, -1, 1])


def quaternion_row(pose, **order):
    return [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat(**order)]


@pytest.fixture
def frames_of(walk):
    def files(name="{}", depth=lambda each: each.millimetres):
        found = {f"rgb/{name.format(k)}.png": each.rgb for k, each in enumerate(walk)}
        return found | {f"depth/{name.format(k)}.png": depth(each) for k, each in enumerate(walk)}

    return files


@pytest.mark.parametrize(
    "text",
    [
        "525.5 526 319.5 239.5",
        "fx,fy,cx,cy\n525.5,526,319.5,239.5",
        "cy;note;cx;fx;fy\n239.5;mine;319.5;525.5;526",
        "cx = 319.5\ncy = 239.5\nFX = 525.5\nFY = 526",
        "[[525.5, 0, 319.5],\n [0, 526, 239.5],\n [0, 0, 1]]",
        "525,5;0;319,5\n0;526;239,5\n0;0;1",
        "525.5 0 319.5 0\n0 526 239.5 0\n0 0 1 0\n0 0 0 1",
        '{"width": 640, "fx": 525.5, "fy": 526, "ppx": 319.5, "ppy": 239.5}',
        '{"intrinsic_matrix": [525.5, 0, 0, 0, 526, 0, 319.5, 239.5, 1], "width": 640}',
        "camera_matrix:\n  rows: 3\n  cols: 3\n  data: [525.5, 0, 319.5, 0, 526, 239.5, 0, 0, 1]",
    ],
)
def test_the_forms_of_a_camera(tmp_path, text):
    (tmp_path / "K").write_text(text)
    assert read_camera(tmp_path / "K") == Intrinsics(525.5, 526, 319.5, 239.5)


@given(
    st.sampled_from([" ", "\t", ",", ", ", ";"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["", "# K", "My camera"]),
    st.sampled_from(["{}", "{:.18e}", '"{}"']),
    st.floats(50, 5000),
)
def test_a_camera_however_it_was_saved(tmp_path_factory, gap, newline, title, form, focal):
    rows = [[focal, 0.0, 319.5], [0.0, focal, 239.5], [0.0, 0.0, 1.0]]
    file = tmp_path_factory.getbasetemp() / "K.txt"
    lines = [title, *(gap.join(map(form.format, row)) for row in rows)]
    file.write_bytes(newline.join(lines).encode("utf-8-sig"))
    assert read_camera(file) == Intrinsics(focal, focal, 319.5, 239.5)


@pytest.mark.parametrize(
    "poses",
    [
        lambda poses: {"poses.txt": np.reshape(poses, (-1, 16))},
        lambda poses: {"traj.txt": np.reshape(poses, (-1, 4))},
        lambda poses: {"poses.txt": [each[:3].ravel() for each in [*poses, poses[0]]]},
        lambda poses: {f"pose/{k:04}.txt": each for k, each in enumerate(poses)},
        lambda poses: {"poses.txt": [(each @ OPENGL).ravel() for each in poses]},
        lambda poses: {"extrinsics.txt": [np.linalg.inv(each).ravel() for each in poses]},
        lambda poses: {"poses.txt": [[k, *quaternion_row(poses[k])] for k in (3, 1, 0, 2)]},
        lambda poses: {"poses.txt": [quaternion_row(each, scalar_first=True) for each in poses]},
    ],
)
def test_poses_come_out_in_our_convention(save, load, walk, frames_of, poses):
    root = save(frames_of() | {"K.txt": K} | poses([each.pose for each in walk]))
    frames = load(root, depth_scale=1000).frames()
    assert np.allclose([each.pose for each in frames], [each.pose for each in walk])
    assert frames[0].intrinsics == Intrinsics(32, 32, 31.5, 23.5)


def test_named_columns_may_stand_in_any_order_and_a_bad_first_row_is_no_title(tmp_path):
    (file := tmp_path / "poses.csv").write_text("qw,qx,qy,qz,x,y,z,time\n1,0,0,0,1,2,3,9.5")
    table = read_poses(file)
    assert (
        table.labels == [9.5]
        and table.poses[0][:3].tolist() == np.c_[np.eye(3), [1, 2, 3]].tolist()
    )
    file.write_text("1 2 n/a 0 0 0 1\n1 2 3 0 0 0 1")
    with pytest.raises(DepthcueError, match="n/a"):
        read_poses(file)


def test_poses_by_time_with_a_gap_in_tracking(save, load, walk, frames_of):
    rows = [[1700000000.003 + k / 10, *quaternion_row(walk[k].pose)] for k in (0, 1, 3)]
    root = save(frames_of("1700000000.{}00") | {"groundtruth.txt": rows})
    frames = load(root, depth_scale=1000, fov=90).frames()
    assert frames[2].pose is None and np.allclose(frames[3].pose, walk[3].pose)


def test_scannets_layout(save, load, walk, frames_of):
    files = frames_of(depth=lambda each: each.millimetres.repeat(2, 0).repeat(2, 1))
    files |= {f"pose/{k}.txt": each.pose for k, each in enumerate(walk)}
    files |= {"pose/1.txt": np.full((4, 4), -np.inf), "intrinsic/extrinsic_color.txt": np.eye(4)}
    of_depth = [[64, 0, 63.5, 0], [0, 64, 47.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    root = save(files | {"intrinsic/intrinsic_depth.txt": of_depth})
    frames = load(root, depth_scale=1000).frames()
    assert frames[0].intrinsics == Intrinsics(32, 32, 31.5, 23.5)
    assert [each.pose is None for each in frames] == [False, True, False, False]


@pytest.mark.parametrize(
    ("depth", "scale", "problem"),
    [
        (lambda each: each.millimetres * 5, 1000, "--depth-scale is about 5000, not 1000"),
        (lambda each: (each.distance * 1000).astype(np.uint16), 1000, "Pass --radial"),
    ],
)
def test_poses_expose_misread_depth(save, load, walk, frames_of, depth, scale, problem):
    poses = [each.pose.ravel() for each in walk]
    root = save(frames_of(depth=depth) | {"K.txt": K, "poses.txt": poses})
    with pytest.raises(DepthcueError, match=problem):
        load(root, depth_scale=scale)
    assert load(root, depth_scale=scale, poses=False).frames()[0].pose is None


def test_poses_of_other_frames_are_left_out(depthcue, save, load, walk, frames_of):
    root = save(
        frames_of() | {"K.txt": K, "poses.txt": [walk[k].pose.ravel() for k in (2, 0, 3, 1)]}
    )
    said = depthcue("dataset", "import", "folder", root, "set", "--depth-scale=1000").err
    assert "The poses of mine are left out" in said
    assert load(root, depth_scale=1000).frames()[0].pose is None


def test_a_camera_for_another_size_is_refused(save, load, frames_of):
    with pytest.raises(DepthcueError, match="not for images of 64x48"):
        load(save(frames_of() | {"K.txt": "525 525 319.5 239.5"}), depth_scale=1000)


def test_a_lens_that_refocuses_stays_in_few_sequences(save, load, recording):
    focals = np.linspace(50, 51, 20)
    cameras = {f"a/intrinsics/{k}.txt": f"{f} {f} 31.5 23.5" for k, f in enumerate(focals)}
    frames = load(save(recording("a", range(20)) | cameras), depth_scale=1000).frames()
    assert len(frames.sequences) < 8 and len(frames.scenes) == 1
    assert all(abs(f.intrinsics.fx / focals[int(f.id.split("/")[-1])] - 1) < 0.01 for f in frames)


def test_transforms_json(save, load, walk):
    files, listed = {}, []
    for k, each in enumerate(walk):
        files |= {f"a/{k}.png": each.rgb, f"b/{9 - k}.png": each.millimetres}
        pose = (each.pose @ OPENGL).tolist()
        listed.append(
            {"file_path": f"./a/{k}", "depth_file_path": f"b/{9 - k}.png", "transform_matrix": pose}
        )
    camera = {"fl_x": 64, "fl_y": 64, "cx": 63.5, "cy": 47.5, "w": 128, "h": 96}
    frames = load(
        save(files | {"transforms.json": json.dumps(camera | {"frames": listed})})
    ).frames()
    assert frames[0].intrinsics == Intrinsics(32, 32, 31.5, 23.5)
    assert np.allclose([each.pose for each in frames], [each.pose for each in walk])
    assert np.allclose([each.depth for each in frames], [each.depth for each in walk], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "count", "focal", "most_error"),
    [("hololens", 6, 495.568, 0.01), ("7scenes", 4, 585, 0.05), ("cameras", 3, 461.276, None)],
)
def test_real_recordings(load, sample_data, name, count, focal, most_error):
    frames = load(sample_data / "rgbd" / name, depth_scale=1000).frames("train")
    assert len(frames) == count and astuple(frames[0].intrinsics)[0] == pytest.approx(
        focal, abs=1e-3
    )
    if most_error:
        a, b = frames[0], frames[-1]
        assert reprojection_error(a.depth, a.pose, b.depth, b.pose, a.intrinsics) < most_error
