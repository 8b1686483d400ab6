"""Each benchmark group holds one test named for the peer and one for depthcue.

Tests put their quality figures in `benchmark.extra_info`; the summary prints them beside the ratio.
Those that have no peer put a `row` and a `column` there, and get tables of their own.
"""

import os
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
import timm
import torch
from threadpoolctl import threadpool_limits
from torchvision.models.detection import maskrcnn_resnet50_fpn_v2

from depthcue.core.images import read_rgb
from depthcue.core.memory import keep_freed_memory
from depthcue.datasets.importers import FolderSettings, ImportOptions, import_folder, import_kitti
from depthcue.models import load_model
from depthcue.training import make_recipe, train

PAIRS_A_FRAME = 3.7  # of objects; each costs the thesis two more passes of Mask R-CNN


@pytest.fixture(scope="session", autouse=True)
def _allocator():
    """As the command line sets it, and for the peers too."""
    keep_freed_memory()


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
        raw, options = images[0].parents[4], ImportOptions(lists={"train": folder / "list"})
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


@pytest.fixture(scope="session")
def nyu(sample_data, tmp_path_factory):
    location = tmp_path_factory.mktemp("nyu")
    import_folder(
        sample_data / "nyu_unscaled/train",
        location,
        FolderSettings(depth_scale="unknown", protocol="nyu"),
    )
    return location


@pytest.fixture(scope="session")
def untrained_run(nyu, tmp_path_factory):
    """The default model after one step, which takes as long to predict as a trained one."""
    train(nyu, run := tmp_path_factory.mktemp("run"), make_recipe("dino", "small", {"steps": 1}))
    return run


@pytest.fixture(scope="session")
def untrained(untrained_run):
    return load_model(untrained_run, "cpu")


@pytest.fixture(scope="session")
def mask_rcnn(kitti_frames):
    torch.manual_seed(0)
    network = maskrcnn_resnet50_fpn_v2(box_detections_per_img=10, box_score_thresh=0).eval()
    # Random boxes would leave the picture, and spare the heads their 1,000 proposals and 10 masks.
    for layer in network.rpn.head.bbox_pred, network.roi_heads.box_predictor.bbox_pred:
        layer.weight.data.zero_()
    image = torch.tensor(kitti_frames[0]).permute(2, 0, 1) / 255
    return torch.inference_mode()(lambda: network([image]))


@pytest.fixture
def thesis_schedule(benchmark, mask_rcnn):
    """Times RFO. One pass of each network is run, and counted as often as the thesis makes it."""
    vit = timm.create_model("vit_base_patch8_224", img_size=320).eval()
    passes = {lambda: vit(torch.rand(1, 3, 320, 320)): 2, mask_rcnn: 2 + 2 * PAIRS_A_FRAME}
    clock = SimpleNamespace(now=0.0)

    @torch.inference_mode()
    def schedule(frames):
        now = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
        for run, count in passes.items():
            start = now()
            run()
            clock.now += (now() - start) * count * frames

    benchmark._timer = lambda: clock.now
    return lambda frames: benchmark.pedantic(schedule, (frames,), rounds=2, warmup_rounds=1)


@pytest.fixture
def one_thread():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    cv2.setNumThreads(threads)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    groups, rows = defaultdict(dict), defaultdict(dict)
    for result in config._benchmarksession.benchmarks:
        if row := result.extra_info.get("row"):
            rows[row][result.extra_info["column"]] = _time(result.stats.median)
        else:
            groups[result.group]["peer" if "peer" in result.name else "ours"] = result
    for columns in dict.fromkeys(map(tuple, rows.values())):
        terminalreporter.line(f"\n| | {' | '.join(columns)} |\n|-|{'-|' * len(columns)}")
        for row, cells in rows.items():
            if tuple(cells) == columns:
                terminalreporter.line(f"| {row} | {' | '.join(cells.values())} |")
    terminalreporter.section("side by side (medians)")
    terminalreporter.line("| Task | Peer | depthcue | Ratio | Beside it |\n|-|-|-|-|-|")
    for group, sides in groups.items():
        if "ours" in sides:
            ours = sides["ours"].stats.median
            peer = sides["peer"].stats.median if "peer" in sides else None
            times = (
                [_time(peer), _time(ours), f"{peer / ours:.2f}x"] if peer else ["", _time(ours), ""]
            )
            notes = "; ".join(
                f"{'' if side == 'ours' else 'peer '}{key}: {value}"
                for side, result in sides.items()
                for key, value in result.extra_info.items()
            )
            terminalreporter.line(f"| {group} | {' | '.join(times)} | {notes} |")


def _time(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
