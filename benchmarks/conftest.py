"""Each benchmark group holds one test named for the peer and one for depthcue.

Tests put their quality figures in `benchmark.extra_info`; the summary prints them beside the ratio.
"""

import os
from collections import defaultdict
from pathlib import Path

import cv2
import pytest
from threadpoolctl import threadpool_limits

from depthcue.core.images import read_rgb
from depthcue.datasets.importers import Options, import_kitti


@pytest.fixture(scope="session")
def sample_data():
    if "DEPTHCUE_SAMPLE_DATA" not in os.environ:
        pytest.skip("DEPTHCUE_SAMPLE_DATA is not set")
    return Path(os.environ["DEPTHCUE_SAMPLE_DATA"])


@pytest.fixture(scope="session")
def kitti_frames(sample_data):
    return [read_rgb(path) for path in sorted((sample_data / "kitti/raw").rglob("*.png"))]


@pytest.fixture(scope="session")
def import_frames(sample_data, tmp_path_factory):
    """Makes a data set whose training split is the given image files."""

    def imported(images):
        folder = tmp_path_factory.mktemp("kitti")
        (folder / "list").write_text("\n".join(f"{path} depth 0" for path in images))
        raw, options = images[0].parents[4], Options(lists={"train": folder / "list"})
        import_kitti(raw, folder / "set", sample_data / "kitti/annotated", options=options)
        return folder / "set"

    return imported


@pytest.fixture(scope="session")
def kitti_pairs(sample_data):
    """The PNG files of each image that has annotated depth, and of that depth."""
    maps = (sample_data / "kitti/annotated").glob("*/*/proj_depth/groundtruth/image_02/*.png")
    drives = {path: path.parents[3].name for path in sorted(maps)}
    images = {
        sample_data / f"kitti/raw/{d[:10]}/{d}/image_02/data/{p.name}": p for p, d in drives.items()
    }
    return {image: depth for image, depth in images.items() if image.exists()}


@pytest.fixture
def one_thread():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    cv2.setNumThreads(threads)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    groups = defaultdict(dict)
    for result in config._benchmarksession.benchmarks:
        groups[result.group]["peer" if "peer" in result.name else "ours"] = result
    terminalreporter.section("side by side (medians)")
    terminalreporter.line("| Task | Peer | depthcue | Ratio | Beside it |\n|-|-|-|-|-|")
    for group, sides in groups.items():
        if "ours" in sides:
            ours = sides["ours"].stats.median
            peer = sides["peer"].stats.median if "peer" in sides else None
            times = (
                [_time(peer), _time(ours), f"{peer / ours:.2f}x"] if peer else ["", _time(ours), ""]
            )
            notes = "; ".join(f"{key}: {value}" for key, value in sides["ours"].extra_info.items())
            terminalreporter.line(f"| {group} | {' | '.join(times)} | {notes} |")


def _time(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
