"""Known layouts, on files that are built from their descriptions, and on real ones."""

import json
from dataclasses import astuple
from itertools import pairwise

import cv2
import h5py
import numpy as np
import OpenEXR
import pytest
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from depthcue.capture.shots import Viewpoint
from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics, project, transform, unproject
from depthcue.core.video import write_video
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_layout


def write_hdf5(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["dataset"] = values


def write_exr(path, header, layers):
    channels = {
        f"{layer}.{name}".lstrip("."): np.ascontiguousarray(
            np.atleast_3d(values)[..., k % values[0, 0].size]
        )
        for layer, values in layers.items()
        for k, name in enumerate("RGB")
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    OpenEXR.File(header, channels).write(str(path))


def rotated(millimetres):
    return (millimetres << 3) | (millimetres >> 13)


def test_unreals_own_frames_reproject_onto_each_other(sample_data, tmp_path):
    """In depth and in colour, and far better than if the depth were radial."""
    import_layout("tartanair", sample_data / "rgbd/tartanair2", tmp_path / "set")
    frames = open_dataset(tmp_path / "set").frames()

    def errors(one, other, lengths=1):
        points = unproject(one.depth / lengths, one.intrinsics)
        points = transform(points, np.linalg.inv(other.pose) @ one.pose)
        pixels = np.rint(project(points, one.intrinsics))
        seen = ((pixels >= 0) & (pixels < 640)).all(axis=-1)
        columns, rows = pixels[seen].astype(int).T
        depth = np.abs((other.depth / lengths)[rows, columns] / points[seen, 2] - 1)
        colour = np.abs(other.rgb[rows, columns] - one.rgb[seen].astype(int))
        return np.median(depth), colour.mean()

    lengths = np.linalg.norm(unproject(np.ones((640, 640)), frames[0].intrinsics), axis=-1)
    for one, other in pairwise(frames):
        depth, colour = errors(one, other)
        unmoved = np.abs(other.rgb - one.rgb.astype(int))[np.isfinite(one.depth)].mean()
        assert depth < 0.002 and depth < errors(one, other, lengths)[0] / 3
        assert colour < unmoved / 2
    assert np.isinf(frames[0].depth[0]).any() and frames[0].intrinsics.fx == 320


def test_tartanair_1_holds_out_whole_environments(save, load, view):
    for k, folder in enumerate(["office/Easy/P000", "office/Hard/P001", "ocean/Easy/P000"]):
        depth = np.where(np.indices((48, 64))[0] < 4, np.float32(10000), view(0).depth)
        files = {
            "image_left/000001_left.png": view(k).rgb,
            "depth_left/000001_left_depth.npy": depth,
        }
        files["pose_left.txt"] = [[0, 0, 0, 0, 0, 0, 1], [1, 2, 3, 0, 0, 0, 1]]
        root = save({f"{folder}/{name}": values for name, values in files.items()})
    dataset = load(root)
    assert sorted(len(dataset.frames(split)) for split in dataset.splits) == [1, 2]
    frame = dataset.frames()[0]
    assert np.isinf(frame.depth[:4]).all() and np.array_equal(frame.depth[4:], view(0).depth[4:])
    assert transform(np.array([0.1, 0.2, 5]), frame.pose) == pytest.approx([6, 2.1, 3.2])


def test_sun_rgbd_with_its_official_split(save, load, walk):
    millimetres = walk[0].millimetres.copy()
    millimetres[0] = 9000
    for k, folder in enumerate(["kv2/kinect2data/a", "kv2/kinect2data/b", "xtion/sun3ddata/x/y/c"]):
        files = {"image/1.jpg": walk[k].rgb, "depth/2.png": rotated(millimetres)}
        files |= {"fullres/1.jpg": walk[k].rgb, "intrinsics.txt": "40 0 32 0 40 24 0 0 1"}
        root = save({f"{folder}/{name}": values for name, values in files.items()})
    listed = ["/n/fs/SUNRGBD/kv2/kinect2data/b/", "/n/fs/SUNRGBD/xtion/sun3ddata/x/y/c"]
    savemat(root / "allsplit.mat", {"alltrain": np.array(listed, object)})
    dataset = load(root, depth_scale=1000)
    (frame,) = dataset.frames("test")
    assert len(dataset.frames("train")) == 2 and frame.id == "sunrgbd/kv2/kinect2data/a"
    assert not frame.depth[0].any() and np.allclose(frame.depth[1:], millimetres[1:] / 1000)
    assert frame.intrinsics.fx == 40


def test_without_that_split_nyus_frames_are_kept_out_of_test(save, load, walk):
    for k, folder in enumerate(["kv1/NYUdata/NYU0003", "kv1/b3dodata/img_0001"]):
        files = {"image/1.jpg": walk[k].rgb, "depth/1.png": rotated(walk[k].millimetres)}
        root = save({f"{folder}/{name}": values for name, values in files.items()})
    assert load(root).frames("test").scenes == {"sunrgbd/kv1/b3dodata"}


def test_sun_rgbds_real_depth_is_never_eight_times_too_far(load, sample_data):
    folder = sample_data / "rgbd/sunrgbd"
    (frame,) = load(folder, depth_scale=1000).frames()
    assert np.allclose(
        frame.depth, cv2.imread(folder / "img_0063/depth/img_0063_abs.png", -1) / 8000
    )
    with pytest.raises(DepthcueError, match="--encoding sunrgbd"):
        load(folder / "img_0063/image", depth=folder / "img_0063/depth", depth_scale=1000)


def test_a_known_layout_does_not_hide_another_recording(save, load, walk, recording):
    files = {"s/image/1.jpg": walk[0].rgb, "s/depth/1.png": rotated(walk[0].millimetres)}
    root = save(files | {"s/depth_bfx/1.png": walk[0].millimetres} | recording("a", [1]))
    with pytest.raises(DepthcueError, match=r"SUN RGB-D .* and other depth"):
        load(root, depth_scale=1000)


@pytest.mark.parametrize("shift", [0, 0.2])
def test_hypersim_with_a_tilted_lens(save, load, view, walk, shift):
    tilt = Rotation.from_euler("x", shift).as_matrix()
    from_uv = tilt @ [[0.9, 0, 0], [0, 0.675, shift], [0, 0, -1]]
    rows, columns = np.indices((48, 64))
    uv = np.dstack([(columns + 0.5) / 32 - 1, 1 - (rows + 0.5) / 24, np.ones((48, 64))])
    rays, poses = uv @ from_uv.T, np.array([each.pose for each in walk]) @ np.diag([1, -1, -1, 1])
    names = ",".join(f"M_cam_from_uv_{row}{column}" for row in range(3) for column in range(3))
    table = f"scene_name,settings_units_info_meters_scale,{names}\nai_001_001,0.0254,"
    splits = "scene_name,split_partition_name\nai_001_001,test\nai_001_001,\n"
    scene = save({"metadata_images_split_scene_v1.csv": splits}) / "ai_001_001"
    for k, pose in enumerate(poses):
        files = f"{scene}/images/scene_cam_00_{{}}_hdf5/frame.{k:04}.{{}}.hdf5"
        write_hdf5(scene / files.format("geometry", "depth_meters"), view(k, pose, rays).distance)
        write_hdf5(scene / files.format("final", "color"), np.full((48, 64, 3), 7, np.float16))
    write_hdf5(scene / "_detail/cam_00/camera_keyframe_positions.hdf5", poses[:, :3, 3] / 0.0254)
    write_hdf5(scene / "_detail/cam_00/camera_keyframe_orientations.hdf5", poses[:, :3, :3])
    with pytest.raises(DepthcueError, match=r"metadata_camera_parameters\.csv"):
        load(scene)
    table += ",".join(map(str, from_uv.ravel()))
    if shift:  # as a spreadsheet saves it, with a title, semicolons and decimal commas
        table = "Cameras\r\n" + table.replace(",", ";").replace(".", ",") + "\r\n;;\r\n"
    save({"metadata_camera_parameters.csv": table})
    frame = load(scene).frames("test")[2]
    points = transform(unproject(frame.depth, frame.intrinsics), frame.pose)
    assert np.allclose(np.abs(points / [3, 2, 4]).max(axis=-1), 1, atol=1e-4)  # on the walls
    assert (frame.rgb == 204).all()  # 0.8


def test_diode(save, load, walk):
    name = "val/indoors/scene_00019/scan_00183/00019_00183_indoors_000_010"
    depth, mask = cv2.resize(walk[0].depth, (1024, 768)), np.indices((768, 1024))[0] > 99
    files = {".png": cv2.resize(walk[0].rgb, (1024, 768)), "_depth.npy": depth[..., None]}
    files["_depth_mask.npy"] = mask.astype(np.float32)
    (frame,) = load(save({name + end: values for end, values in files.items()})).frames("test")
    assert np.array_equal(frame.depth, depth * mask) and frame.scene == "diode/scene_00019"
    assert astuple(frame.intrinsics) == (886.81, 927.06, 512, 384)


def test_ibims(save, load, walk):
    rows, columns = np.indices((48, 64)).astype(np.uint8)
    files = {"rgb/lab_01.png": walk[0].rgb, "depth/lab_01.png": np.full((48, 64), 6554, np.uint16)}
    files |= {"mask_invalid/lab_01.png": rows, "mask_transp/lab_01.png": columns}
    (frame,) = load(save(files | {"calib/lab_01.txt": "55.9,55.8,32.1,24.2"})).frames("test")
    assert np.allclose(frame.depth, 5 * (rows > 0) * (columns > 0), rtol=1e-3)
    assert frame.intrinsics.fy == 55.8


def test_movie_render_queue(load, view, tmp_path):
    shots = [Viewpoint((0.3 * k, -0.2 * k, 0.5), 5 + 3 * k, 20 + 9 * k, 4 * k) for k in range(3)]
    for k, shot in enumerate(shots):
        numbers = [*np.multiply(shot.position, 100), shot.pitch, shot.yaw, shot.roll, 90]
        names = [*(f"curPos/{axis}" for axis in "xyz"), "curRot/pitch", "curRot/yaw", "curRot/roll"]
        header = {
            f"unreal/camera/{n}": str(x)
            for n, x in zip([*names, "FinalImage/fov"], numbers, strict=True)
        }
        depth = (view(k, shot.pose).depth * 100).astype(np.float16)
        depth[0] = 65504
        layers = {"": np.full((48, 64, 3), [0.214, 0, 3], np.float16)}
        layers["FinalImageMovieRenderQueue_WorldDepth"] = depth
        write_exr(tmp_path / f"renders/Shot2.{k:04}.exr", header, layers)
    frames = load(tmp_path / "renders").frames()
    assert np.allclose([each.pose for each in frames], [each.pose for each in shots])
    assert np.allclose(frames[2].depth[1:], view(2, shots[2].pose).depth[1:], rtol=1e-3)
    assert np.isinf(frames[2].depth[0]).all() and frames[2].intrinsics.fx == pytest.approx(32)
    assert frames[0].rgb[0, 0].tolist() == [127, 0, 255]  # sRGB's middle grey is 0.214


def test_movie_render_queue_with_several_cameras_or_colour_apart(save, load, walk):
    def flat(value):
        return np.full((48, 64), value, np.float32)

    depth = "FinalImageMovieRenderQueue_WorldDepth"
    root = save({"A.FinalImage.0001.png": walk[0].rgb, "A.Normals.0001.png": walk[1].rgb})
    write_exr(root / f"A.{depth}.0001.exr", {}, {"": flat(100)})
    layers = {
        "": flat(0),
        f"{depth}_L": flat(200),
        "FinalImage_R": flat(1),
        f"{depth}_R": flat(300),
    }
    write_exr(root / "B.0001.exr", {}, layers)
    found = {each.id: (each.depth.mean(), each.rgb.mean()) for each in load(root).frames()}
    apart = {"mine/A/0001": (1, walk[0].rgb.mean())}
    assert found == apart | {"mine/B/L/0001": (2, 0), "mine/B/R/0001": (3, 255)}


@pytest.mark.parametrize(("kind", "values"), [(1, "depth"), (2, "distance")])
def test_airsim(save, load, walk, kind, values):
    log = "VehicleName\tTimeStamp\tImageFile\n"
    for k, each in enumerate(walk):
        image = f"img_Car_0_0_{1700000000000000000 + k * 10**8}.png"
        depth = (
            f"img_Car_0_{kind}_{1700000000090000000 + k * 10**8}.pfm"  # nearer to the next image
        )
        root = save({f"images/{image}": each.rgb})
        (root / "images" / depth).write_bytes(b"Pf\n64 48\n-1\n" + getattr(each, values).tobytes())
        log += f"Car\t{k}\t{image};{depth}\n"
    frames = load(save({"airsim_rec.txt": log}), fov=90).frames()
    assert np.allclose([each.depth for each in frames], [each.depth for each in walk])


def test_carla(depthcue, save, walk):
    packed = np.rint(walk[0].depth.astype(float) / 1000 * (2**24 - 1)).astype(int)
    packed[0] = 2**24 - 1
    raw = np.dstack([packed % 256, packed // 256 % 256, packed // 65536]).astype(np.uint8)
    root = save({"rgb/1.png": walk[0].rgb, "depth/1.png": raw})
    assert "--encoding carla" in depthcue("dataset", "import", "folder", root, "set").err
    assert depthcue("dataset", "import", "carla", root, "set", "--fov", 90).code == 0
    (frame,) = open_dataset("set").frames()
    assert np.isinf(frame.depth[0]).all() and np.allclose(
        frame.depth[1:], walk[0].depth[1:], atol=1e-4
    )
    save({"depth/1.png": raw[..., [1, 1, 1]]})
    assert "8 of the 24 bits" in depthcue("dataset", "import", "carla", root, "other").err


def test_stray_scanner(save, load, walk):
    lines = ["timestamp, frame, x, y, z, qx, qy, qz, qw"]
    for k, each in enumerate(walk):
        numbers = [*each.pose[:3, 3], *Rotation.from_matrix(each.pose[:3, :3]).as_quat()]
        lines.append(", ".join(map(str, [k / 60, f"{k:06}", *numbers])))
        confidence = np.minimum(np.indices((48, 64))[0], 2).astype(np.uint8)
        save({f"depth/{k:06}.png": each.millimetres, f"confidence/{k:06}.png": confidence})
    matrix = "960.0, 0.0, 959.5\n0.0, 960.0, 719.5\n0.0, 0.0, 1.0"
    root = save({"odometry.csv": "\n".join(lines), "camera_matrix.csv": matrix})
    write_video(root / "rgb.mp4", [np.full((48, 64, 3), 60 * k, np.uint8) for k in range(4)], 60)
    frame = load(root).frames()[2]
    assert astuple(frame.intrinsics) == pytest.approx(astuple(walk[2].camera))
    assert abs(frame.rgb.mean() - 120) < 5 and np.allclose(frame.pose, walk[2].pose)
    assert not frame.depth[0].any() and np.allclose(frame.depth[1:], walk[2].depth[1:], atol=1e-3)


def test_record3d(save, load, walk, texts_read):
    turned = [each.pose @ np.diag([1, -1, -1, 1]) for each in walk]
    poses = [[*Rotation.from_matrix(each[:3, :3]).as_quat(), *each[:3, 3]] for each in turned]
    metadata = {"w": 128, "h": 96, "K": [64, 0, 0, 0, 64, 0, 63.5, 47.5, 1], "poses": poses}
    root = save({"metadata.json": json.dumps(metadata)})
    for k, each in enumerate(walk):
        save({f"rgb/{k}.jpg": each.rgb})
        write_exr(root / f"depth/{k}.exr", {}, {"": each.depth})
    frame = load(root).frames()[2]
    assert frame.intrinsics == Intrinsics(32, 32, 31.5, 23.5) and np.allclose(
        frame.pose, walk[2].pose
    )
    assert np.array_equal(frame.depth, walk[2].depth) and texts_read["metadata.json"] == 1


def test_polycam(save, load, walk):
    for k, each in enumerate(walk):
        turned = each.pose @ np.diag([1, -1, -1, 1])
        camera = {f"t_{r}{c}": turned[r, c] for r in range(3) for c in range(4)}
        camera |= {"fx": 32, "fy": 32, "cx": 31.5, "cy": 23.5}
        depth = np.where(np.indices((48, 64))[0], each.millimetres, np.uint16(6000))
        files = {"images/{}.jpg": each.rgb, "corrected_images/{}.jpg": each.rgb}
        files |= {"depth/{}.png": depth, "cameras/{}.json": json.dumps(camera)}
        root = save({f"keyframes/{n.format(51234567890 + k)}": v for n, v in files.items()})
    frames = load(root).frames()
    assert len(frames) == 4 and np.allclose(frames[2].pose, walk[2].pose)
    assert frames[2].intrinsics.fx == 32 and not frames[2].depth[0].any()
