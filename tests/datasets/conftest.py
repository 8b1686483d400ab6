from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depthcue.core.cluster import Cluster
from depthcue.core.geometry import Intrinsics
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import FolderSettings, ImportOptions, import_folder

SIZE = 48, 64
CAMERA = Intrinsics.from_fov(SIZE, 90)


def view(number, pose=None, rays=None):
    """A camera that walks through a room of 6 x 4 x 8 m: its image, its depth and its pose."""
    if pose is None:
        pose = np.eye(4)
        turn = np.array([4, 9, -3]) * number + [10, -20, 5]
        pose[:3, :3] = Rotation.from_euler("xyz", turn, degrees=True).as_matrix()
        pose[:3, 3] = np.array([0.2, -0.1, 0.3]) * number + [-0.5, 0.3, 0.4]
    if rays is None:
        rows, columns = np.indices(SIZE)
        rays = np.dstack([(columns - 31.5) / 32, (rows - 23.5) / 32, np.ones(SIZE)])
    heading = rays @ pose[:3, :3].T
    with np.errstate(divide="ignore"):
        depth = np.abs((np.copysign([3, 2, 4], heading) - pose[:3, 3]) / heading).min(axis=-1)
    return SimpleNamespace(
        rgb=np.random.default_rng(number).integers(0, 256, (*SIZE, 3), np.uint8),
        depth=depth.astype(np.float32),
        millimetres=np.rint(depth * 1000).astype(np.uint16),
        distance=(depth * np.linalg.norm(rays, axis=-1)).astype(np.float32),
        pose=pose,
        camera=CAMERA,
    )


@pytest.fixture(name="view", scope="session")
def _view():
    return view


@pytest.fixture(scope="session")
def walk():
    return [view(number) for number in range(4)]


@pytest.fixture
def save(tmp_path):
    """Writes text, tables, arrays and RGB pictures under the folder `mine`."""

    def write(files):
        for name, values in files.items():
            (path := tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(values, str):
                path.write_text(values)
            elif path.suffix == ".txt":
                np.savetxt(path, values)
            elif path.suffix == ".npy":
                np.save(path, values)
            else:
                ordered = values[..., ::-1] if values.shape[2:] == (3,) else values
                path.write_bytes(cv2.imencode(path.suffix, ordered)[1])
        return tmp_path / "mine"

    return write


@pytest.fixture
def load(tmp_path):
    """Imports a folder into the data set `set`, and opens that."""

    def imported(source, **settings):
        import_folder(
            source,
            tmp_path / "set",
            FolderSettings(**settings),
            ImportOptions(cluster=Cluster(workers=1)),
        )
        return open_dataset(tmp_path / "set")

    return imported


@pytest.fixture
def recording(view):
    """The files of frames with these numbers. Their depth is in millimetres."""

    def files(folder, numbers, depth=lambda each: each.millimetres):
        found = {}
        for number in numbers:
            each = view(number, view(0).pose)
            suffix = "npy" if depth(each).dtype.kind == "f" else "png"
            found[f"{folder}/rgb/{number % 1000}.png"] = each.rgb
            found[f"{folder}/depth/{number % 1000}.{suffix}"] = depth(each)
        return found

    return files


@pytest.fixture
def texts_read(monkeypatch):
    """Counts how often each text file is read, by its name."""
    counts, read_text = Counter(), Path.read_text

    def counting(path, *arguments, **options):
        counts[path.name] += 1
        return read_text(path, *arguments, **options)

    monkeypatch.setattr(Path, "read_text", counting)
    return counts
