"""iBims-1: a hundred laser scans of rooms, for testing."""

from pathlib import Path

from ..depth_formats import DepthFormat
from .layout import Layout, RecordingKey, camera_files

_FRAME = r"(?P<frame>[^/]+)"


def _has_masks(depth: Path) -> bool:
    return all((depth.parents[1] / name).is_dir() for name in ("mask_invalid", "mask_transp"))


IBIMS = Layout(
    name="ibims",
    title="iBims-1",
    example="ibims1_core_raw/depth/corridor_01.png",
    patterns={
        "image": rf"rgb/{_FRAME}\.png",
        "depth": rf"depth/{_FRAME}\.png",
        "mask of valid pixels": rf"mask_invalid/{_FRAME}\.png",
        "mask of opaque pixels": rf"mask_transp/{_FRAME}\.png",
        "camera": rf"calib/{_FRAME}\.txt",
    },
    recording_key=lambda files: RecordingKey(f"ibims/{files.frame}", "ibims", "test"),
    depth_format=DepthFormat(units=65535 / 50),
    ground_truth="laser",
    cameras=camera_files,
    is_match=_has_masks,
)
