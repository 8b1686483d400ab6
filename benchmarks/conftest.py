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


@pytest.fixture(scope="session")
def sample_data():
    if "DEPTHCUE_SAMPLE_DATA" not in os.environ:
        pytest.skip("DEPTHCUE_SAMPLE_DATA is not set")
    return Path(os.environ["DEPTHCUE_SAMPLE_DATA"])


@pytest.fixture(scope="session")
def kitti_frames(sample_data):
    return [read_rgb(path) for path in sorted((sample_data / "kitti/raw").rglob("*.png"))]


@pytest.fixture
def one_thread():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    cv2.setNumThreads(threads)


def pytest_terminal_summary(terminalreporter, config):
    groups = defaultdict(dict)
    for result in config._benchmarksession.benchmarks:
        groups[result.group]["peer" if "peer" in result.name else "ours"] = result
    terminalreporter.section("side by side (medians)")
    terminalreporter.line("| Task | Peer | depthcue | Ratio | Quality |\n|-|-|-|-|-|")
    for group, sides in groups.items():
        if len(sides) == 2:
            peer, ours = sides["peer"].stats.median, sides["ours"].stats.median
            quality = "; ".join(
                f"{key}: {value}" for key, value in sides["ours"].extra_info.items()
            )
            times = f"{peer * 1000:.1f} ms | {ours * 1000:.1f} ms | {peer / ours:.1f}x"
            terminalreporter.line(f"| {group} | {times} | {quality} |")
