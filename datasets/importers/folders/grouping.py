"""Assigning each image of a folder to a recording, a scene and a split."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ....core.files import files_under, natural_order
from ....core.images import IMAGE_SUFFIXES
from ....core.text import read_text
from ..recordings import content_tag, first_few
from . import names

_Folders = tuple[str, ...]
_SEVEN_SCENES_LISTS = {"trainsplit.txt": "train", "testsplit.txt": "test"}


@dataclass(frozen=True)
class ImageGroup:
    """The images of one camera in one recording."""

    top: str  # the name of the imported folder
    title: str
    scene: str
    split: str | None  # set if the name of a folder or list determines it

    def id_of(self, image: Path, root: Path) -> str:
        *folders, name = os.path.relpath(image, root).split(os.sep)  # noqa: PTH206 - it is faster
        return names.escape_non_utf8(
            "/".join([self.top, *folders, name.removesuffix(image.suffix)])
        )


class ImageGroups:
    """Groups images by recording. Splits come from `splits`, or else from the folders' names."""

    def __init__(self, root: Path, images: Iterable[Path], splits: Mapping[Path, str]) -> None:
        self._root, self._split = root, names.split_of_root(root)
        self._top_folder = next(
            (p for p in (root, *root.parents) if not names.is_role_name(p.name)), root
        )
        self._scenes: dict[tuple[_Folders, str | None], str] = {}
        self._labels: dict[str, str] = {}  # by the first image's hash, so that copies share a scene
        folders = _merge_single_frame_folders(
            {image: names.scene_folders(image, root) for image in images}
        )
        groups: dict[tuple[_Folders, str | None], list[Path]] = defaultdict(list)
        for image, each in folders.items():
            groups[each, splits.get(image)].append(image)
        self.images: dict[ImageGroup, list[Path]] = {}
        without_split = set[str]()
        for (each, listed), members in groups.items():
            group = self._group(each, listed, members[0])
            self.images.setdefault(group, []).extend(members)
            without_split.update(() if group.split else each)
        self.notes = first_few(
            (
                f"The folder {name!r} is not treated as a split. To make it one, name it "
                "train, val or test."
            )
            for name in sorted(filter(names.mentions_split, without_split))
        )

    def _group(self, folders: _Folders, listed: str | None, first: Path) -> ImageGroup:
        top = names.escape_non_utf8(self._top_folder.name or "images")
        shared = names.strip_camera_names(folders)
        split = listed or next(filter(None, map(names.split_named, shared)), self._split)
        title = "_".join([top, *folders, *filter(None, [listed])])
        if (shared, listed) not in self._scenes:
            label = shared[-1] if shared else top
            if not folders and names.strip_camera_names([top]) != (top,):
                label, first = self._first_camera(first)
            tag = content_tag(first)
            self._scenes[shared, listed] = f"{self._labels.setdefault(tag, label)}#{tag}"
        return ImageGroup(
            top,
            names.escape_non_utf8(title),
            names.escape_non_utf8(self._scenes[shared, listed]),
            split,
        )

    def _first_camera(self, first: Path) -> tuple[str, Path]:
        """Return the scene's label and first image when one camera's folder is imported alone.

        They come from the recording's first camera, so that all its cameras get the same scene.
        """
        shared = names.strip_camera_names([self._top_folder.name])
        for folder in sorted(
            filter(Path.is_dir, self._top_folder.parent.iterdir()), key=natural_order
        ):
            is_camera = not names.is_role_name(folder.name)
            if is_camera and names.strip_camera_names([folder.name]) == shared:
                images = [
                    path
                    for path in files_under(folder)
                    if path.suffix.lower() in IMAGE_SUFFIXES
                    and "depth" not in names.split_words(str(path.relative_to(folder)))
                ]
                if images:
                    return (*shared, self._top_folder.parent.name)[0], min(
                        images, key=natural_order
                    )
        return self._top_folder.name, first


def seven_scenes_splits(files: Iterable[Path], images: Iterable[Path]) -> dict[Path, str]:
    """Return each image's split from 7-Scenes' lists, which call `seq-01` "sequence1"."""
    split_of = {
        path.with_name(f"seq-{int(number):02}"): split
        for path in files
        if (split := _SEVEN_SCENES_LISTS.get(path.name.lower()))
        for number in re.findall(r"sequence ?(\d{1,9})", read_text(path), re.IGNORECASE)
    }
    return {image: split_of[image.parent] for image in images if image.parent in split_of}


def _merge_single_frame_folders(folders: dict[Path, _Folders]) -> dict[Path, _Folders]:
    """Treat numbered folders that hold one frame each as one recording, not as many scenes."""
    counts = Counter(folders.values())
    apart = {e[:-1] for e, n in counts.items() if e and (n > 1 or not names.is_counter_name(e[-1]))}
    return {image: each if each[:-1] in apart else each[:-1] for image, each in folders.items()}
