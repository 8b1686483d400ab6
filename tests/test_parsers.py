"""Whatever a file holds, reading it gives a result or an error for its user."""

import struct
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depthcue.capture.unrealcv.decoding import decode_depth, decode_image
from depthcue.core.depth_files import read_depth_file
from depthcue.core.errors import DepthcueError
from depthcue.cues.objects.class_tables import read_sizes
from depthcue.cues.segmenters.supplied import _read_names
from depthcue.datasets.importers.benchmarks.kitti_sensors import read_intrinsics
from depthcue.datasets.importers.cameras.parsing import read_camera, read_poses
from depthcue.datasets.importers.cameras.transforms import read_transforms
from depthcue.datasets.importers.folders.pairing import pair_by_list
from depthcue.datasets.splitting.lists import read_list
from depthcue.training import make_recipe
from depthcue.training.recipe_selection import _read_settings
from depthcue.workflows.experiments import load_grid

NPY = b"\x93NUMPY\x01\x00\x38\x00{'descr': '<f4', 'fortran_order': False, 'shape': (2,2)}" + bytes(
    16
)
BMP = b"BM" + bytes(16) + struct.pack("<ii", 2, -2) + bytes(48)
FORMATS = {
    "sizes.csv": (read_sizes, b'name,height,width,depth\n"car",1.5,1.8,4.4\nsky,,,\n'),
    "calib.txt": (lambda path: read_intrinsics(path, "02"), b"P_rect_02: 7 0 6 4 0 7 1 0 0 0 1 0"),
    "list.txt": (read_list, b"a/2011_09_26_drive_0001_sync 7 l\n/cafe_0001a/rgb_00001.jpg x 5"),
    "pairs.csv": (lambda path: pair_by_list(path, Path(), None), b"rgb/1.png,depth/1.npy,518.9\n"),
    "K.txt": (read_camera, b"525 0 319.5\n0 525 239.5\n0 0 1\n"),
    "camera.json": (read_camera, b'{"width": 8, "intrinsic_matrix": [5, 0, 0, 0, 5, 0, 4, 3, 1]}'),
    "poses.txt": (read_poses, b"1 0 0 2\n0 1 0 3\n0 0 1 4\n0 0 0 1\n"),
    "groundtruth.txt": (read_poses, b"# t\n1.25 1 2 3 0 0 0 1\n1.5 1 2 3 0 0.6 0 0.8\n"),
    "transforms.json": (
        lambda path: read_transforms([path]),
        b'{"fl_x":5,"w":8,"h":6,"frames":[{"file_path":"transforms.json","transform_matrix":[[1]]}]}',
    ),
    "grid.toml": (
        lambda path: load_grid(str(path)),
        b'inputs = ["I", "IR"]\ndata = [10]\n[cues]\nR.patches = 50\n[[runs]]\nset = {steps = 5}',
    ),
    "depth.pfm": (read_depth_file, b"Pf\n2 2\n-1.0\n" + bytes(16)),
    "depth.npy": (read_depth_file, NPY),
    "reply.npy": (lambda path: decode_depth(path.read_bytes(), (2, 2)), NPY),
    "reply.bmp": (lambda path: decode_image(path.read_bytes(), (2, 2)), BMP),
    "recipe.toml": (
        lambda path: make_recipe("bts", "small", _read_settings(path)),
        b'steps = 5\nlearning_rate = 1e-3\nencoder = "resnet18"\nmirror = true\nheight = 64',
    ),
    "labels.json": (_read_names, b'{"0": "background", "1": "car"}'),
}


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 99),
            st.integers(0, 5),
            st.binary(max_size=2) | st.text(',;"=.[]-e09\n', max_size=3).map(str.encode),
        ),
        max_size=3,
    )
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, edits):
    read, data = FORMATS[name]
    for place, removed, added in edits:
        data = data[: place % (len(data) + 1)] + added + data[place % (len(data) + 1) + removed :]
    file = tmp_path_factory.getbasetemp() / name
    file.write_bytes(data)
    with suppress(DepthcueError if edits else ()):
        assert read(file) is not None
