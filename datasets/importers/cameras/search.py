"""Finding the files that give each image its intrinsics and its pose."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ....core.arrays import Pose
from ....core.errors import DepthcueError
from ....core.images import read_header, read_npy
from ..folders.names import (
    DEPTH_WORDS,
    frame_key,
    is_role_name,
    parts_under,
    split_words,
    timestamp_in,
    to_seconds,
)
from ..folders.pairing import MAX_SECONDS_APART, nearest_in_time
from .intrinsics import CameraFile, CameraSpec
from .parsing import PoseTable, read_poses

_INTRINSICS_WORDS = {"k", "intrinsic", "intrinsics"}
_CAMERA_WORDS = _INTRINSICS_WORDS | {"calib", "calibration", "camera", "cameras", "cam"}
_POSE_WORDS = {"pose", "poses", "traj", "trajectory", "odometry", "groundtruth"}
_POSE_WORDS |= {"extrinsic", "extrinsics"}
_NAMING_WORDS = _CAMERA_WORDS | _POSE_WORDS | {"matrix", "info", "params", "parameters"}
_TABLE_SUFFIXES = {".txt", ".csv", ".tsv", ".npy"}
_POSE_SUFFIXES = _TABLE_SUFFIXES | {".log", ".freiburg"}  # Open3D's and ICL-NUIM's
_CAMERA_SUFFIXES = _TABLE_SUFFIXES | {".json", ".yaml", ".yml", ".pincam"}
_WIDEST_TABLE = 17  # columns; a wider array is an image or a depth map

_Key = tuple[str, ...]
_Rows = dict[Path, int]  # each image's row in a table of poses


@dataclass
class Cameras:
    """The intrinsics and poses that were found, by image."""

    intrinsics: dict[Path, CameraSpec] = field(default_factory=dict)
    poses: dict[Path, Pose] = field(default_factory=dict)
    # If a table's rows can be numbered in several ways, each image's pose under the others.
    other_poses: dict[Path, tuple[Pose | None, ...]] = field(default_factory=dict)
    has_quaternions: bool = False
    notes: list[str] = field(default_factory=list)


class CameraSearch:
    """Matches camera and pose files to images by their paths, and collects them in `found`.

    A file applies to the images whose path starts like its own, ignoring words such as "pose". So
    `walk/K.txt` applies to all of `walk`, and `walk/pose/7.txt` to `walk/rgb/7.png`.
    """

    def __init__(self, files: Sequence[Path], root: Path) -> None:
        self._root, self.found = root, Cameras()
        self._open = cache(CameraFile)
        kinds = defaultdict(list)
        for path in [*files, *_files_above(root)]:
            kinds[self._kind_of(path)].append(path)
        self.paths = {*kinds["camera"], *kinds["poses"]}
        self._cameras, self._poses = self._by_key(kinds["camera"]), self._by_key(kinds["poses"])

    def add_intrinsics(self, images: Sequence[Path]) -> None:
        for key, members in self._assign(self._cameras, images).items():
            found = (self._read_spec(file, members[0]) for file in self._cameras[key])
            if specs := [*filter(None, found)]:
                # Images that were resized to the depth's size use the depth camera's intrinsics.
                of_depth = (each for each in specs[1:] if each.file and _is_depth_camera(each.file))
                spec = replace(specs[0], fallback=next(of_depth, None))
                self.found.intrinsics |= dict.fromkeys(members, spec)
                if (file := spec.file) and not file.is_relative_to(self._root):
                    self.found.notes.append(f"The intrinsics are read from {file}.")

    def stated_units(self, images: Sequence[Path]) -> tuple[float, Path] | None:
        """Return the depth's units per metre and a file that states them.

        Returns None unless the camera files of all these images state the same value.
        """
        stated: dict[float, Path] = {}
        assigned = self._assign(self._cameras, images)
        for key in assigned:
            own = {
                units: file
                for file in self._cameras[key]
                if (units := self._open(file).depth_units)
            }
            if not own:
                return None
            stated |= own
        is_for_all = sum(map(len, assigned.values())) == len(images)
        return stated.popitem() if is_for_all and len(stated) == 1 else None

    def add_poses(self, recordings: Sequence[Sequence[Path]], times: Mapping[Path, float]) -> None:
        """Find poses for `recordings`, each of which lists one camera's images in order."""
        assigned = [self._assign(self._poses, images) for images in recordings]
        users = Counter(key for each in assigned for key in each)
        for key, images in (assignment for each in assigned for assignment in each.items()):
            file = self._poses[key][0]
            try:
                if users[key] > 1:
                    raise DepthcueError(
                        f"{file} is beside the images of several cameras, so it is not clear "
                        "which it is for.",
                        "",
                    )
                table = read_poses(file)
                if len(table.poses) > 1 and all(each is None for each in table.poses):
                    raise DepthcueError(f"No line of {file} holds a rotation and a position.", "")
                mappings = _possible_row_mappings(images, table, times, file)
            except DepthcueError as error:
                self.found.notes.append(f"Poses are left out: {error.problem} {error.fix}".strip())
                continue
            for image in images:
                pose, *others = (table.poses[w[image]] if image in w else None for w in mappings)
                self.found.other_poses[image] = tuple(others)
                if pose is not None:
                    self.found.poses[image] = pose
            self.found.has_quaternions |= table.has_quaternions

    def _kind_of(self, path: Path) -> str | None:
        suffix = path.suffix.lower()
        if suffix not in _CAMERA_SUFFIXES | _POSE_SUFFIXES:
            return None
        own, folder = set(split_words(path.stem)), set(split_words(path.parent.name))
        words = own | folder if folder <= _NAMING_WORDS and path.parent != self._root else own
        is_named_camera = words & _CAMERA_WORDS and not own & _POSE_WORDS
        if suffix == ".freiburg" or (words & _POSE_WORDS and not words & _INTRINSICS_WORDS):
            kind, suffixes = "poses", _POSE_SUFFIXES
        elif is_named_camera or self._open(path).is_tum_or_scannet:
            kind, suffixes = "camera", _CAMERA_SUFFIXES
        else:
            return None
        if suffix == ".npy" and max(read_npy(path, lazily=True).shape[1:] or [0]) > _WIDEST_TABLE:
            return None
        return kind if suffix in suffixes else None

    def _read_spec(self, file: Path, image: Path) -> CameraSpec | None:
        is_own = file.is_relative_to(self._root) or is_role_name(self._root.name)
        try:
            spec = self._open(file).spec
            if not is_own:  # it may belong to another recording, so check that it fits
                spec.for_image(read_header(image).size, None)
        except DepthcueError as error:
            is_table = file.suffix.lower() in _TABLE_SUFFIXES
            if is_own and is_table and _INTRINSICS_WORDS.intersection(split_words(file.stem)):
                raise
            if is_own:
                self.found.notes.append(f"A camera file is ignored: {error.problem}")
            return None
        return spec

    def _key(self, path: Path) -> _Key:
        key = frame_key(parts_under(path, self._root), _NAMING_WORDS)
        return tuple(word.lstrip("0") if word.isdecimal() else word for word in key)

    def _by_key(self, files: list[Path]) -> dict[_Key, list[Path]]:
        """Index files by the images that they apply to, with the likeliest file first."""

        def rank(path: Path) -> tuple[bool, bool, bool, Path]:
            is_plain = {*_INTRINSICS_WORDS, "groundtruth", "pose", "poses"}.intersection(
                split_words(path.stem)
            )
            return not path.is_relative_to(self._root), _is_depth_camera(path), not is_plain, path

        by_key: dict[_Key, list[Path]] = defaultdict(list)
        counts = Counter(path.parent for path in files)
        for path in sorted(files, key=rank):
            # If a folder has one such file, it applies to every image, unless it is numbered.
            is_numbered = path.suffix != ".freiburg" and any(
                map(str.isdecimal, split_words(path.stem))
            )
            is_for_all = counts[path.parent] == 1 and not is_numbered
            for name in {path, path.with_stem("k")} if is_for_all else {path}:
                if path not in (same := by_key[self._key(name)]):
                    same.append(path)
        return by_key

    def _assign(
        self, files: Mapping[_Key, object], images: Sequence[Path]
    ) -> dict[_Key, list[Path]]:
        """Give each image to the key in `files` that is the longest prefix of its own key."""
        assigned = defaultdict(list)
        for image in images if files else ():
            key = self._key(image)
            beginnings = (key[:length] for length in range(len(key), -1, -1))
            if (found := next((each for each in beginnings if each in files), None)) is not None:
                assigned[found].append(image)
        return assigned


def _files_above(root: Path) -> list[Path]:
    """List the files beside `root` that may apply: `K.txt` to `walk`, or any to `walk/rgb`."""

    def applies(path: Path) -> bool:
        words = set(split_words(path.stem))
        names_only_a_camera = bool(words & _CAMERA_WORDS) and words <= _NAMING_WORDS - _POSE_WORDS
        return (names_only_a_camera or is_role_name(root.name)) and path.is_file()

    return [path for path in root.parent.glob("[!.]*") if applies(path)]


def _is_depth_camera(path: Path) -> bool:
    return not (DEPTH_WORDS - {"gt", "groundtruth"}).isdisjoint(split_words(path.stem))


def _possible_row_mappings(
    images: Sequence[Path], table: PoseTable, listed: Mapping[Path, float], file: Path
) -> list[_Rows]:
    """List the ways to give each image a row, by time, number or order, likeliest first."""
    times = {p: at for p in images if (at := listed.get(p, timestamp_in(p.stem))) is not None}
    if table.labels and times:
        rows, apart = nearest_in_time([*times.values()], [*map(to_seconds, table.labels)])
        if (is_near := apart <= MAX_SECONDS_APART).any():
            return [{image: int(rows[k]) for k, image in enumerate(times) if is_near[k]}]
    counters = {each: [int(w) for w in split_words(each.stem) if w.isdecimal()] for each in images}
    is_numbered = all(len(each) == 1 for each in counters.values())
    numbers = {image: each[0] for image, each in counters.items()} if is_numbered else {}
    row_of = {label: row for row, label in enumerate(table.labels or [])}
    by_label = {image: row_of[number] for image, number in numbers.items() if number in row_of}
    if len(by_label) == len(images):
        return [by_label]
    mappings = [{image: row for row, image in enumerate(images)}] * (
        len(table.poses) == len(images)
    )
    if len(by_label) > len(images) / 2:
        mappings.append(by_label)
    elif numbers and not (mappings or table.labels):
        # Some frames are absent, and the table may start at 0, at 1 or at the first frame.
        first, last = min(numbers.values()), max(numbers.values())
        starts = dict.fromkeys([1, 0] if first == 1 else [0, 1, first])
        mappings = [
            {image: number - start for image, number in numbers.items()}
            for start in starts
            if start <= first and last - start < len(table.poses)
        ]
    if not mappings:
        raise DepthcueError(
            f"{file} has {len(table.poses)} poses for {len(images)} images.",
            "Give it one pose per image, or start each line with its frame's time or number.",
        )
    return mappings
