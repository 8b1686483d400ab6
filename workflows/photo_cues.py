"""Drawing the cues of a single photo."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..core.arrays import Rgb
from ..core.errors import DepthcueError
from ..core.files import refuse_existing
from ..core.images import read_header, read_rgb, resize, write_png
from ..core.progress import Report, Status, silent
from ..cues.base import Cue, encode_cues
from ..datasets import open_dataset
from ..datasets.importers import import_folder
from ..evaluation.reports.pictures import colour_cue, image_grid

_TILE_WIDTH = 512
_COLUMNS = 3


def show_cues(
    image: Path,
    out: Path,
    cues: list[Cue],
    skip_missing: bool,
    overwrite: bool = False,
    report: Report = silent,
) -> None:
    """Draw `image` and its cues side by side into the PNG file `out`.

    A cue that needs fitting is fitted on this photo alone, and that fit is not saved. With
    `skip_missing`, a cue whose network cannot be loaded is left out instead of raising an error.
    """
    refuse_existing(out, overwrite=overwrite)
    size, rgb = read_header(image).size, read_rgb(image)
    ready = []
    for cue in cues:
        try:
            ready.append(_fitted_on_photo(cue.prepared(), rgb))
        except DepthcueError as error:
            if not skip_missing:
                raise
            report(Status(f"{cue.title} is left out. {error.problem}"))
    shown = max(1, round(_TILE_WIDTH * size[0] / size[1])), _TILE_WIDTH
    tiles = {"image": resize(rgb, shown)}
    for cue, stored in zip(ready, encode_cues(ready, rgb), strict=True):
        tiles[cue.title] = colour_cue(cue.to_map(stored, size, shown))
    named = [*tiles.items(), *[("", np.full_like(tiles["image"], 255))] * (-len(tiles) % _COLUMNS)]
    rows = [named[k : k + _COLUMNS] for k in range(0, len(named), _COLUMNS)]
    write_png(
        out,
        np.vstack([image_grid([t for t, _ in r], [[p for _, p in r]], _TILE_WIDTH) for r in rows]),
    )


def _fitted_on_photo(cue: Cue, rgb: Rgb) -> Cue:
    if not cue.needs_frames or cue.fit:
        return cue
    with TemporaryDirectory() as photos, TemporaryDirectory() as dataset:
        np.save(Path(photos, "photo.npy"), rgb)
        import_folder(Path(photos), dataset)
        return cue.fitted_on(open_dataset(dataset).frames(), silent)
