"""Which recording, scene and split each image of a folder belongs to."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...core.files import files_under, natural_order
from ...core.images import IMAGE_SUFFIXES
from . import names
from .recordings import mark

_Folders = tuple[str, ...]


@dataclass(frozen=True)
class Place:
    """The images of one camera in one recording."""

    top: str  # the name of the imported folder
    title: str
    scene: str
    split: str | None  # where a name settles it

    def id_of(self, image: Path, root: Path) -> str:
        *folders, name = os.path.relpath(image, root).split(os.sep)  # noqa: PTH206 - it is faster
        return names.readable("/".join([self.top, *folders, name.removesuffix(image.suffix)]))


class Places:
    """`splits` has those that a list gives to images. Otherwise the folders' names are asked."""

    def __init__(self, root: Path, images: Iterable[Path], splits: Mapping[Path, str]) -> None:
        self._root, self._split = root, names.split_of_root(root)
        self._home = next(
            (p for p in (root, *root.parents) if not names.only_says_role(p.name)), root
        )
        self._scenes: dict[tuple[_Folders, str | None], str] = {}
        self._labels: dict[str, str] = {}  # by first image, so that a copy is the same scene
        folders = _joined({image: names.place_of(image, root) for image in images})
        groups: dict[tuple[_Folders, str | None], list[Path]] = defaultdict(list)
        for image, each in folders.items():
            groups[each, splits.get(image)].append(image)
        self.images = {self._place(*key, members[0]): members for key, members in groups.items()}
        unsettled = (
            key[0] for key, place in zip(groups, self.images, strict=True) if not place.split
        )
        self.notes = [
            f"The folder {name!r} does not settle a split. One named train, val or test would."
            for name in sorted({n for each in unsettled for n in each if names.mentions_split(n)})[
                :2
            ]
        ]

    def _place(self, folders: _Folders, listed: str | None, first: Path) -> Place:
        top = names.readable(self._home.name or "images")
        shared = names.without_cameras(folders)
        split = listed or next(filter(None, map(names.split_named, shared)), self._split)
        title = "_".join([top, *folders, *filter(None, [listed])])
        if (shared, listed) not in self._scenes:
            label = shared[-1] if shared else top
            if not folders and names.without_cameras([top]) != (top,):
                label, first = self._rig(first)
            token = mark(first)
            self._scenes[shared, listed] = f"{self._labels.setdefault(token, label)}#{token}"
        return Place(
            top, names.readable(title), names.readable(self._scenes[shared, listed]), split
        )

    def _rig(self, first: Path) -> tuple[str, Path]:
        """One camera's folder is imported by itself. It takes its scene from the first camera's."""
        shared = names.without_cameras([self._home.name])
        for folder in sorted(filter(Path.is_dir, self._home.parent.iterdir()), key=natural_order):
            if names.without_cameras([folder.name]) == shared and not names.only_says_role(
                folder.name
            ):
                pictures = [p for p in files_under(folder) if p.suffix.lower() in IMAGE_SUFFIXES]
                pictures = [
                    p for p in pictures if "depth" not in names.words(str(p.relative_to(folder)))
                ]
                if pictures:
                    return (*shared, self._home.parent.name)[0], min(pictures, key=natural_order)
        return self._home.name, first


def _joined(folders: dict[Path, _Folders]) -> dict[Path, _Folders]:
    """Numbered folders that hold one frame each are one recording, and not so many scenes."""
    counts = defaultdict[_Folders, int](int)
    for each in folders.values():
        counts[each] += 1
    apart = {e[:-1] for e, n in counts.items() if e and (n > 1 or not names.only_counts(e[-1]))}
    return {image: each if each[:-1] in apart else each[:-1] for image, each in folders.items()}
