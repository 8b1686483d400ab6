"""A user's own folders: pairs, masks, holes and sky, and the scenes and splits that they form."""

import os
import shutil
import sys

import cv2
import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.core.video import Video, write_video


def folders(dataset, split):
    return {frame.id.rsplit("/", 2)[0] for frame in dataset.frames(split)}


def with_top(value, values):
    return np.where(np.arange(len(values))[:, None] < 8, values.dtype.type(value), values)


def test_split_folders_may_be_imported_one_by_one(save, load, recording):
    root = save(recording("train/a", [0]) | recording("test/b", [1]) | recording("test/c", [2]))
    for part in "train", "test/b", "test/c":
        dataset = load(root / part, depth_scale=1000)
    assert [folders(dataset, split) for split in ("train", "test")] == [{"train/a"}, {"b", "c"}]


def test_only_a_whole_name_settles_a_split(save, load, recording):
    names = "train/test track", "test/train_station", "Val set/x"
    root = save({k: v for n, name in enumerate(names) for k, v in recording(name, [n]).items()})
    dataset = load(root, depth_scale=1000)
    assert [folders(dataset, s) for s in ("train", "test", "val")] == [{f"mine/{n}"} for n in names]


def test_names_that_only_mention_a_split_settle_none(save, load, recording):
    root = save(recording("test track", [0]) | recording("test bench", [1]))
    assert len(load(root, depth_scale=1000).frames("train")) == 1


@pytest.mark.parametrize(
    "cameras",
    [("w/left", "w/right"), ("cam0/w", "cam1/w"), ("w_left", "w_right"), ("w/front", "w/rear")],
)
def test_the_cameras_of_a_recording_are_one_scene(save, load, recording, cameras):
    root = save(recording(cameras[0], [0]) | recording(cameras[1], [1]) | recording("hall", [2]))
    dataset = load(root, depth_scale=1000)
    assert {f"mine/{each}" for each in cameras} in [folders(dataset, s) for s in dataset.splits]


def test_cameras_that_are_imported_one_by_one_are_one_scene(save, load, recording):
    root = save(recording("left", [0]) | recording("right", [1]))
    load(root / "right", depth_scale=1000)
    assert folders(load(root / "left", depth_scale=1000), "train") == {"left", "right"}


def test_a_list_that_is_named_for_a_split_settles_it(save, load, recording):
    line = "{0}/rgb/{1}.png {0}/depth/{1}.png"
    lists = {"test_files.txt": line.format("a", 0), "train.txt": line.format("b", 1)}
    root = save(recording("a", [0]) | recording("b", [1]) | lists)
    for name in lists:
        dataset = load(root, depth_scale=1000, listing=root / name)
    assert (folders(dataset, "test"), folders(dataset, "train")) == ({"mine/a"}, {"mine/b"})


def test_numbered_folders_of_one_frame_each_are_one_recording(save, load, walk):
    for number, each in enumerate(walk):
        root = save({f"{number}/image.png": each.rgb, f"{number}/raw_depth.png": each.millimetres})
    frames = load(root, depth_scale=1000).frames("train")
    assert len(frames.sequences) == 1
    assert np.allclose([f.depth for f in frames], [each.depth for each in walk], atol=1e-3)


@pytest.mark.parametrize("way", ["seconds", "nanoseconds", "lists", "associations"])
def test_pairs_by_time(save, load, walk, way):
    """The second image lost its depth. In lists, names run against time."""
    files, lines = {}, {"rgb.txt": "# color images\n", "depth.txt": "", "pairs.txt": ""}
    for number, each in enumerate(walk):
        seen, measured = (1700000000 + number / 20 + lag for lag in (0, 0.011))
        names = {
            "seconds": (f"{seen:.6f}", f"{measured:.6f}"),
            "nanoseconds": (f"{seen * 1e9:.0f}", f"{measured * 1e9:.0f}"),
        }.get(way, (number, 3 - number))
        image, depth = f"{seen:.6f} rgb/{names[0]}.png", f"{measured:.6f} depth/{names[1]}.png"
        files[image.split()[1]] = each.rgb
        lines["rgb.txt"] += f"{image}\n"
        if number != 1:
            files[depth.split()[1]] = each.millimetres
            lines["depth.txt"] += f"{depth}\n"
            lines["pairs.txt"] += f"{depth} {image}\n"
    root = save(files | (lines if way in ("lists", "associations") else {}))
    listing = root / "pairs.txt" if way == "associations" else None
    frames = load(root, depth_scale=1000, listing=listing).frames("train")
    assert np.array_equal([f.rgb for f in frames], [walk[k].rgb for k in (0, 2, 3)])
    assert np.allclose([f.depth for f in frames], [walk[k].depth for k in (0, 2, 3)], atol=1e-3)


def test_another_kind_of_depth_does_not_stand_in_for_a_missing_map(save, load, recording, walk):
    files = recording("a", [0]) | {"a/rgb/1.png": walk[1].rgb}
    root = save(files | {f"a/depth_filled/{k}.png": walk[k].millimetres for k in (0, 1)})
    assert len(load(root, depth_scale=1000).frames("train")) == 1


@pytest.mark.parametrize(("least", "first_kept"), [(None, 8), (2, 16), (0, 0)])
def test_small_depth_is_enlarged_and_its_confidence_applied(save, load, walk, least, first_kept):
    small = walk[0].millimetres[::2, ::2]
    confidence = np.minimum(np.indices(small.shape)[0] // 4, 2).astype(np.uint8)
    files = {"color/0.png": walk[0].rgb, "depth/0.png": small, "confidence/0.png": confidence}
    files |= {"normals/0.png": walk[1].rgb, "depth_vis/depth_0.png": walk[2].rgb}
    (frame,) = load(save(files), depth_scale=1000, min_confidence=least).frames()
    assert not frame.depth[:first_kept].any()
    assert np.allclose(
        frame.depth[first_kept:], np.kron(small, np.ones((2, 2)))[first_kept:] / 1000
    )


@pytest.mark.parametrize(("levels", "holes"), [(2, 0.5), (4, 0)])
def test_a_mask_counts_unless_it_holds_labels(save, load, recording, levels, holes):
    mask = (np.indices((48, 64))[0] % levels).astype(np.uint8)
    (frame,) = load(save(recording("a", [0]) | {"a/masks/0.png": mask}), depth_scale=1000).frames()
    assert np.mean(frame.depth == 0) == holes


@pytest.mark.parametrize(
    ("value", "settings", "expected"),
    [
        (65535, {}, 0),
        (65535, {"sky": 65535}, np.inf),
        (65000, {"holes": 60000}, 0),
        (65535, {"sky": 60000, "holes": 65535}, 0),
        (np.inf, {}, 0),
        (np.inf, {"sky": np.inf}, np.inf),
        (1e10, {}, np.inf),
        (1e10, {"depth_scale": "unknown"}, np.inf),
        (1e10, {"holes": 1e10}, 0),
        (1000.0, {}, np.inf),
        (700.0, {"sky": np.inf}, 700),
    ],
)
def test_holes_and_sky(save, load, recording, value, settings, expected):
    kind, scale = ("millimetres", 1000) if isinstance(value, int) else ("depth", 1)
    root = save(recording("a", [0], lambda each: with_top(value, getattr(each, kind))))
    (frame,) = load(root, **{"depth_scale": scale} | settings).frames()
    assert (frame.depth[:8] == expected).all() and 1 < frame.depth[8:].min() < 8


@pytest.mark.parametrize(
    ("odd", "scale", "problem"),
    [
        (lambda each: with_top(700, each.depth), 1, r"20\.npy holds 700(.|\n)*--sky 700"),
        (lambda each: each.depth * 1000, 1, r"20\.npy would lie"),
        (lambda each: each.depth / 1000, 1, r"20\.npy would lie"),
        (lambda each: each.millimetres // 10, 1, r"20\.png holds uint16 among"),
    ],
)
def test_one_odd_map_among_many_is_named(save, load, recording, odd, scale, problem):
    root = save(recording("a", range(20), lambda each: each.depth) | recording("a", [20], odd))
    with pytest.raises(DepthcueError, match=problem):
        load(root, depth_scale=scale)


def test_a_folder_in_another_unit_is_named(save, load, recording):
    yard = recording("yard", [2], lambda each: each.depth * 10)
    with pytest.raises(DepthcueError, match=r"different units: \S+yard/depth/2\.npy"):
        load(save(recording("a", [0]) | recording("b", [1]) | yard), depth_scale=1000)


def test_distance_along_the_ray_becomes_planar(save, load, walk):
    root = save({"0.png": walk[0].rgb, "0.npy": with_top(1e10, walk[0].distance)})
    with pytest.raises(DepthcueError, match="--fov"):
        load(root, depth_scale=1, radial=True)
    (frame,) = load(root, depth_scale=1, radial=True, fov=90).frames()
    assert np.allclose(frame.depth, with_top(np.inf, walk[0].depth))


def test_an_edit_anywhere_in_a_file_is_found_and_a_mere_copy_is_taken(save, load, tmp_path, walk):
    depth = cv2.resize(walk[0].depth, (320, 240))
    root = save({"0.png": cv2.resize(walk[0].rgb, (320, 240)), "0.npy": depth})
    load(root, depth_scale=1)
    assert len(load(shutil.copytree(root, tmp_path / "copy/mine"), depth_scale=1).frames()) == 1
    with pytest.raises(DepthcueError, match="other files or settings"):
        load(root, depth_scale=1, holes=3)
    before = (root / "0.npy").stat()
    os.utime(
        save({"0.npy": with_top(0, depth)}) / "0.npy", ns=(before.st_atime_ns, before.st_mtime_ns)
    )
    with pytest.raises(DepthcueError, match="mine/0, and its depth has changed"):
        load(root, depth_scale=1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8(save, load, recording, walk):
    name = os.fsdecode(b"caf\xe9")
    root = save(recording(name, [0]))
    assert load(root, depth_scale=1000).frames()[0].id == "mine/caf%e9/rgb/0"
    write_video(root / "a.mp4", [walk[1].rgb], 10)
    assert len(load((root / "a.mp4").rename(root / f"{name}.mp4")).frames()) == 2


def test_a_damaged_video_is_refused_at_its_frame(tmp_path, view):
    write_video(path := tmp_path / "a.mp4", (view(number).rgb for number in range(20)), 10)
    assert len(Video(path)) == 20
    data = bytearray(path.read_bytes())
    starts = [k for k in range(len(data)) if data[k : k + 4] == b"\0\0\1\xb6"]  # MPEG-4's frames
    data[starts[7] : starts[9]] = bytes(starts[9] - starts[7])
    path.write_bytes(data)
    with pytest.raises(DepthcueError, match="Frame 7 of"):
        Video(path)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_video_that_is_cut_short_is_refused(tmp_path, view, name):
    file = cv2.VideoWriter(path := tmp_path / name, cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for number in range(40):
        file.write(view(number).rgb)
    file.release()
    assert len(Video(path)) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DepthcueError, match=r"Frame \d+ of"):
        Video(path)


@pytest.mark.parametrize("codec", ["PIM1", "MPG2"])
def test_a_cut_mpeg_stream_is_refused_though_it_states_no_length(tmp_path, view, codec):
    path = tmp_path / "a.mpg"
    file = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for number in range(20):
        file.write(view(number).rgb)
    file.release()
    whole = path.read_bytes()
    for ending in b"", b"\0\0\1\xb9", bytes(20):
        path.write_bytes(whole + ending)
        assert len(Video(path)) == 20
    for length in 8192, 8195, 9000:  # between sectors, in a header, and in a packet
        path.write_bytes(whole[:length])
        with pytest.raises(DepthcueError, match=r"Frame \d+ of"):
            Video(path)


def test_the_summary_stays_short(depthcue, save, recording):
    root = save({k: v for n in range(15) for k, v in recording(f"test/room{n}", [n]).items()})
    done = depthcue("dataset", "import", "folder", root, "set", "--depth-scale", 1000)
    assert done.out.splitlines()[-1].split()[:3] == ["test", "15", "15"]
    assert len(done.out.splitlines()) == 4
