"""Which recording, scene and split each image of a folder belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ....core.files import files_under, natural_order
from ....core.images import IMAGE_SUFFIXES
from ....core.text import read_text
from ..recordings import a_few, mark
from . import names

_Folders = tuple[str, ...]
_SEVEN_SCENES_LISTS = {"trainsplit.txt": "train", "testsplit.txt": "test"}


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
    """The images of each place. A list may give them `splits`; otherwise the folders' names do."""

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
        self.images: dict[Place, list[Path]] = {}
        unsettled = set[str]()
        for (each, listed), members in groups.items():
            place = self._place(each, listed, members[0])
            self.images.setdefault(place, []).extend(members)
            unsettled.update(() if place.split else each)
        self.notes = a_few(
            f"The folder {name!r} does not settle a split. One named train, val or test would."
            for name in sorted(filter(names.mentions_split, unsettled))
        )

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
            is_camera = not names.only_says_role(folder.name)
            if is_camera and names.without_cameras([folder.name]) == shared:
                pictures = [
                    path
                    for path in files_under(folder)
                    if path.suffix.lower() in IMAGE_SUFFIXES
                    and "depth" not in names.split_words(str(path.relative_to(folder)))
                ]
                if pictures:
                    return (*shared, self._home.parent.name)[0], min(pictures, key=natural_order)
        return self._home.name, first


def seven_scenes_splits(files: Iterable[Path], images: Iterable[Path]) -> dict[Path, str]:
    """By image. `TrainSplit.txt` and `TestSplit.txt` call the folder `seq-01` "sequence1"."""
    split_of = {
        path.with_name(f"seq-{int(number):02}"): split
        for path in files
        if (split := _SEVEN_SCENES_LISTS.get(path.name.lower()))
        for number in re.findall(r"sequence ?(\d{1,9})", read_text(path), re.IGNORECASE)
    }
    return {image: split_of[image.parent] for image in images if image.parent in split_of}


def _joined(folders: dict[Path, _Folders]) -> dict[Path, _Folders]:
    """Numbered folders that hold one frame each are one recording, and not so many scenes."""
    counts = defaultdict[_Folders, int](int)
    for each in folders.values():
        counts[each] += 1
    apart = {e[:-1] for e, n in counts.items() if e and (n > 1 or not names.only_counts(e[-1]))}
    return {image: each if each[:-1] in apart else each[:-1] for image, each in folders.items()}
