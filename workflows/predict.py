"""From image files to depth files."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import DepthcueError
from ..core.files import replacing
from ..core.images import read_rgb, write_png
from ..core.progress import Report, Status, silent
from ..datasets.frames import SKY
from ..evaluation.pictures import colour_depth, with_depth_scale
from ..models import load_model

UNITS_PER_METRE = 256  # as in KITTI's own depth files
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}


@dataclass(frozen=True)
class Predicted:
    image: str
    depth: str
    picture: str
    median_metres: float


def predict_files(
    run: Path,
    source: Path,
    out: Path,
    overwrite: bool = False,
    device: str | None = None,
    report: Report = silent,
) -> list[Predicted]:
    """For an image, or each in a folder, write `NAME.depth.png` and `NAME.colour.png`."""
    targets = {
        image: (out / f"{image.stem}.depth.png", out / f"{image.stem}.colour.png")
        for image in _images(source)
    }
    taken = [path for paths in targets.values() for path in paths if path.exists()]
    if taken and not overwrite:
        raise DepthcueError(f"{taken[0]} exists already.", "Choose another --out, or --overwrite.")
    model = load_model(run, device)
    results = []
    for image, (depth_file, picture_file) in targets.items():
        depth = model.predict(read_rgb(image))
        units = np.rint(depth * UNITS_PER_METRE).clip(1, SKY).astype(np.uint16)
        out.mkdir(parents=True, exist_ok=True)
        with replacing(depth_file) as depth_scratch, replacing(picture_file) as picture_scratch:
            write_png(depth_scratch, units)
            write_png(picture_scratch, with_depth_scale(colour_depth(depth)))
        files = str(image), str(depth_file), str(picture_file)
        results.append(Predicted(*files, median_metres=float(np.median(depth))))
        report(Status("Predicting", len(results), len(targets), "images"))
    return results


def _images(source: Path) -> list[Path]:
    if not source.exists():
        raise DepthcueError(f"There is no image or folder {source}.", "Check the path.")
    if not source.is_dir():
        return [source]
    images = sorted(
        path
        for path in source.iterdir()
        if path.suffix.lower() in _SUFFIXES
        and not path.name.startswith(".")
        and not path.name.endswith((".depth.png", ".colour.png"))
    )
    if not images:
        raise DepthcueError(f"There are no images in {source}.", "Name the folder that holds them.")
    stem, count = Counter(image.stem.lower() for image in images).most_common(1)[0]
    if count > 1:
        raise DepthcueError(
            f"{count} images in {source} are called {stem}, so their results would share a name.",
            "Rename all but one.",
        )
    return images
