"""Cues that look each object up in a table by its class name, and F's tables of sizes."""

import csv
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.text import read_text
from ..base import CueArrays
from ..segmentation import ObjectCue
from ..segmenters import Objects

BACKGROUND = "background"
_SHIPPED = [Path(__file__).parents[1] / "sizes" / name for name in ("coco.csv", "ade20k.csv")]
_COLUMNS = {
    "name": "name|class|label",
    "height": "height",
    "width": "width",
    "depth": "depth|length",
}
_IN_METRES = r"([ _(\[]+(m|metres?|meters?)[)\]]?)?"
_FORM = "Start with the header `name,height,width,depth`, and give one class per line, in metres."
_LARGEST_FILE = 5_000_000
_LONGEST = 1000  # metres

Sizes = dict[str, tuple[float, ...]]  # empty for a class that has no size, such as sky


@lru_cache(maxsize=4096)
def spellings(name: str) -> list[str]:
    """Normalise a class name, and split it into its synonyms.

    "TrafficLight" gives ["traffic light"], and ADE20K's "road, route" gives ["road", "route"].
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\s-]+", " ", unicodedata.normalize("NFKC", name))
    spaced = spaced.lower()
    return [" ".join(part.split()) for part in re.split(r"[,;|]", spaced) if part.strip()]


@dataclass(frozen=True)
class TableCue(ObjectCue):
    """Gives each object its class's row of a table. Unknown classes count as background."""

    def table(self, classes: list[str]) -> Mapping[str, Sequence[float] | Array]:
        """Return a row of channel values for each normalised class name, and for BACKGROUND."""
        raise NotImplementedError

    def look_up(self, classes: list[str]) -> dict[str, Array]:
        table = self.table(classes)
        names = np.frombuffer("\n".join(table).encode(), np.uint8)
        return {"names": names, "values": np.array(list(table.values()), np.float32)}

    def knows(self, name: str) -> bool:
        """Whether the table has a row for this class."""
        return any(spelling in self._rows for spelling in spellings(name))

    def values(self, objects: Objects, stored: CueArrays) -> Array:
        rows = self._rows
        known = ([s for s in spellings(name) if s in rows] for name in [BACKGROUND, *objects.names])
        return np.array([rows[found[0] if found else BACKGROUND] for found in known])

    @cached_property
    def _rows(self) -> dict[str, Array]:
        arrays = self.fit.arrays if self.fit else self.look_up(self.source.load().classes)
        return dict(
            zip(arrays["names"].tobytes().decode().split("\n"), arrays["values"], strict=True)
        )


def shipped_sizes() -> Sizes:
    """Return the height, width and depth in metres of COCO's and ADE20K's classes."""
    return {name: size for path in _SHIPPED for name, size in read_sizes(path).items()}


def read_sizes(path: Path) -> Sizes:
    """Read a CSV file into the height, width and depth in metres of each class name."""
    lines = read_text(path, _LARGEST_FILE).splitlines()
    start, separator, columns = _find_header(lines, path)
    sizes: Sizes = {}
    rows = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    for number, row in enumerate(rows, start=start + 2):
        if not "".join(row).strip() or row[0].startswith("#"):
            continue
        name, *cells = ("".join(row[k : k + 1]).strip() for k in columns[:-1])
        is_too_long = any(cell.strip() for cell in row[columns[-1] :])  # decimal commas, unquoted
        size = _parse_size(cells)
        if size is None or not name or is_too_long:
            raise DepthcueError(f"Line {number} of {path} cannot be read: {row!r:.100}.", _FORM)
        for spelling in spellings(name):
            if sizes.setdefault(spelling, size) != size:
                raise DepthcueError(
                    f"{path} gives {spelling} two sizes.", "Delete one of the two lines."
                )
    return sizes


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[int]]:
    """Return the header's line number, its separator, and five column numbers.

    Those are the columns of the name, height, width and depth, and then the number of columns.
    """
    for number, line in enumerate(lines[:20]):
        for separator in ",;\t| ":
            cells = next(
                csv.reader([line[:500].lower()], delimiter=separator, skipinitialspace=True), []
            )
            places = [
                [
                    k
                    for k, cell in enumerate(cells)
                    if re.fullmatch(rf"({title}){_IN_METRES}", cell.strip())
                ]
                for title in _COLUMNS.values()
            ]
            if all(len(each) == 1 for each in places):
                return number, separator, [*(each[0] for each in places), len(cells)]
    raise DepthcueError(f"{path} has no header that names its columns, in metres.", _FORM)


def _parse_size(cells: list[str]) -> tuple[float, ...] | None:
    if not any(cells):
        return ()
    try:
        size = tuple(float(cell.removesuffix("m").replace(",", ".")) for cell in cells)
    except ValueError:
        return None
    return size if all(math.isfinite(side) and 0 < side < _LONGEST for side in size) else None
