"""iBims-1: a hundred laser scans of rooms, for testing."""

from pathlib import Path

from ..depth_forms import DepthForm
from .layout import Layout, Where, camera_files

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
    where=lambda files: Where(f"ibims/{files.frame}", "ibims", "test"),
    form=DepthForm(units=65535 / 50),
    ground_truth="laser",
    cameras=camera_files,
    confirm=_has_masks,
)
