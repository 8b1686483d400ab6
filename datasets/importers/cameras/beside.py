"""Finding the files that give each image its camera and its pose."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....core.arrays import Pose
from ....core.errors import DepthcueError
from ....core.images import read_header, read_npy
from ..folders.names import (
    DEPTH_WORDS,
    key_of,
    only_says_role,
    parts_under,
    seconds,
    split_words,
    time_of,
)
from ..folders.pairing import MOST_SECONDS_APART, nearest_in_time
from .lenses import Lens, hides_a_camera, read_lens, read_units
from .text import PoseTable, read_poses

_SURE_WORDS = {"k", "intrinsic", "intrinsics"}
_CAMERA_WORDS = _SURE_WORDS | {"calib", "calibration", "camera", "cameras", "cam"}
_POSE_WORDS = {"pose", "poses", "traj", "trajectory", "odometry", "groundtruth"}
_POSE_WORDS |= {"extrinsic", "extrinsics"}
_NAMING_WORDS = _CAMERA_WORDS | _POSE_WORDS | {"matrix", "info", "params", "parameters"}
_TABLE_SUFFIXES = {".txt", ".csv", ".tsv", ".npy"}
_POSE_SUFFIXES = _TABLE_SUFFIXES | {".log", ".freiburg"}  # Open3D's and ICL-NUIM's
_CAMERA_SUFFIXES = _TABLE_SUFFIXES | {".json", ".yaml", ".yml", ".pincam"}
_WIDEST_TABLE = 17  # numbers in a row. A wider array is a picture or a depth map

_Key = tuple[str, ...]
_Rows = dict[Path, int]  # of a table of poses, by image


@dataclass
class Cameras:
    """By image, where they are known."""

    lenses: dict[Path, Lens] = field(default_factory=dict)
    poses: dict[Path, Pose] = field(default_factory=dict)
    # Where a table's rows can be counted in several ways, an image's pose by each of the others.
    other_poses: dict[Path, tuple[Pose | None, ...]] = field(default_factory=dict)
    has_quaternions: bool = False
    notes: list[str] = field(default_factory=list)


class CameraFiles:
    """A file speaks for the images whose path begins as its own does, but for words like "pose".

    So `walk/K.txt` is for all of `walk`, and `walk/pose/7.txt` for `walk/rgb/7.png`.
    """

    def __init__(self, files: Sequence[Path], root: Path) -> None:
        self._root, self.found = root, Cameras()
        kinds = defaultdict(list)
        for path in [*files, *_files_above(root)]:
            kinds[self._kind_of(path)].append(path)
        self.paths = {*kinds["camera"], *kinds["poses"]}
        self._cameras, self._poses = self._by_key(kinds["camera"]), self._by_key(kinds["poses"])

    def add_lenses(self, images: Sequence[Path]) -> None:
        for key, members in self._claims(self._cameras, images).items():
            found = (self._lens(file, members[0]) for file in self._cameras[key])
            if lenses := [*filter(None, found)]:
                # Colour that was shrunk to its depth's size has the camera of the depth.
                spare = next((e for e in lenses[1:] if e.file and _is_of_depth(e.file)), None)
                self.found.lenses |= dict.fromkeys(members, replace(lenses[0], spare=spare))
                if (file := lenses[0].file) and not file.is_relative_to(self._root):
                    self.found.notes.append(f"The camera is read from {file}.")

    def stated_units(self, images: Sequence[Path]) -> tuple[float, Path] | None:
        """The units per metre that the camera files of all these images state, and one of them."""
        stated: dict[float, Path] = {}
        claims = self._claims(self._cameras, images)
        for key in claims:
            own = {units: file for file in self._cameras[key] if (units := read_units(file))}
            if not own:
                return None
            stated |= own
        is_for_all = sum(map(len, claims.values())) == len(images)
        return stated.popitem() if is_for_all and len(stated) == 1 else None

    def add_poses(self, recordings: Sequence[Sequence[Path]], times: Mapping[Path, float]) -> None:
        """Each recording lists the images of one camera, in order."""
        claims = [self._claims(self._poses, images) for images in recordings]
        users = Counter(key for each in claims for key in each)
        for key, images in (claim for each in claims for claim in each.items()):
            file = self._poses[key][0]
            try:
                if users[key] > 1:
                    raise DepthcueError(f"{file} lies beside the images of several cameras.", "")
                table = read_poses(file)
                if len(table.poses) > 1 and all(each is None for each in table.poses):
                    raise DepthcueError(f"No line of {file} holds a rotation and a position.", "")
                ways = _ways_to_count(images, table, times, file)
            except DepthcueError as error:
                self.found.notes.append(f"Poses are left out: {error.problem} {error.fix}".strip())
                continue
            for image in images:
                pose, *others = (table.poses[w[image]] if image in w else None for w in ways)
                self.found.other_poses[image] = tuple(others)
                if pose is not None:
                    self.found.poses[image] = pose
            self.found.has_quaternions |= table.has_quaternions

    def _kind_of(self, path: Path) -> str | None:
        suffix = path.suffix.lower()
        if suffix not in _CAMERA_SUFFIXES | _POSE_SUFFIXES:
            return None
        own, folder = set(split_words(path.stem)), set(split_words(path.parent.name))
        said = own | folder if folder <= _NAMING_WORDS and path.parent != self._root else own
        if suffix == ".freiburg" or (said & _POSE_WORDS and not said & _SURE_WORDS):
            kind, suffixes = "poses", _POSE_SUFFIXES
        elif (said & _CAMERA_WORDS and not own & _POSE_WORDS) or hides_a_camera(path):
            kind, suffixes = "camera", _CAMERA_SUFFIXES
        else:
            return None
        if suffix == ".npy" and max(read_npy(path, lazily=True).shape[1:] or [0]) > _WIDEST_TABLE:
            return None
        return kind if suffix in suffixes else None

    def _lens(self, file: Path, image: Path) -> Lens | None:
        is_own = file.is_relative_to(self._root) or only_says_role(self._root.name)
        try:
            lens = read_lens(file)
            if not is_own:  # it may be that of another recording
                lens.for_image(read_header(image).size, None)
        except DepthcueError as error:
            is_table = file.suffix.lower() in _TABLE_SUFFIXES
            if is_own and is_table and _SURE_WORDS.intersection(split_words(file.stem)):
                raise
            if is_own:
                self.found.notes.append(f"A file is not used as a camera: {error.problem}")
            return None
        return lens

    def _key(self, path: Path) -> _Key:
        key = key_of(parts_under(path, self._root), _NAMING_WORDS)
        return tuple(word.lstrip("0") if word.isdecimal() else word for word in key)

    def _by_key(self, files: list[Path]) -> dict[_Key, list[Path]]:
        """Of several files for the same images, the likeliest comes first."""

        def rank(path: Path) -> tuple[bool, bool, bool, Path]:
            is_plain = {*_SURE_WORDS, "groundtruth", "pose", "poses"}.intersection(
                split_words(path.stem)
            )
            return not path.is_relative_to(self._root), _is_of_depth(path), not is_plain, path

        by_key: dict[_Key, list[Path]] = defaultdict(list)
        counts = Counter(path.parent for path in files)
        for path in sorted(files, key=rank):
            # A folder's only such file is for all of it, unless it is named after one frame.
            is_numbered = path.suffix != ".freiburg" and any(
                map(str.isdecimal, split_words(path.stem))
            )
            is_for_all = counts[path.parent] == 1 and not is_numbered
            for name in {path, path.with_stem("k")} if is_for_all else {path}:
                if path not in (same := by_key[self._key(name)]):
                    same.append(path)
        return by_key

    def _claims(
        self, files: Mapping[_Key, object], images: Sequence[Path]
    ) -> dict[_Key, list[Path]]:
        claims = defaultdict(list)
        for image in images if files else ():
            key = self._key(image)
            beginnings = (key[:length] for length in range(len(key), -1, -1))
            if (found := next((each for each in beginnings if each in files), None)) is not None:
                claims[found].append(image)
        return claims


def _files_above(root: Path) -> list[Path]:
    """The camera of `walk` may lie beside that folder, and the poses of `walk/rgb` do too."""

    def is_ours(path: Path) -> bool:
        said = set(split_words(path.stem))
        names_only_a_camera = bool(said & _CAMERA_WORDS) and said <= _NAMING_WORDS - _POSE_WORDS
        return (names_only_a_camera or only_says_role(root.name)) and path.is_file()

    return [path for path in root.parent.glob("[!.]*") if is_ours(path)]


def _is_of_depth(path: Path) -> bool:
    return not (DEPTH_WORDS - {"gt", "groundtruth"}).isdisjoint(split_words(path.stem))


def _ways_to_count(
    images: Sequence[Path], table: PoseTable, listed: Mapping[Path, float], file: Path
) -> list[_Rows]:
    """Each image's row: by its time, its number or its turn. The likeliest way comes first."""
    times = {p: at for p in images if (at := listed.get(p, time_of(p.stem))) is not None}
    if table.labels and times:
        rows, apart = nearest_in_time([*times.values()], [*map(seconds, table.labels)])
        if (is_near := apart <= MOST_SECONDS_APART).any():
            return [{image: int(rows[k]) for k, image in enumerate(times) if is_near[k]}]
    counters = {each: [int(w) for w in split_words(each.stem) if w.isdecimal()] for each in images}
    is_numbered = all(len(each) == 1 for each in counters.values())
    numbers = {image: each[0] for image, each in counters.items()} if is_numbered else {}
    row_of = {label: row for row, label in enumerate(table.labels or [])}
    by_label = {image: row_of[number] for image, number in numbers.items() if number in row_of}
    if len(by_label) == len(images):
        return [by_label]
    ways = [{image: row for row, image in enumerate(images)}] * (len(table.poses) == len(images))
    if len(by_label) > len(images) / 2:
        ways.append(by_label)
    elif numbers and not (ways or table.labels):
        # Frames were left out, and the table may begin at 0, at 1 or at the first that is left.
        first, last = min(numbers.values()), max(numbers.values())
        starts = dict.fromkeys([1, 0] if first == 1 else [0, 1, first])
        ways = [
            {image: number - start for image, number in numbers.items()}
            for start in starts
            if start <= first and last - start < len(table.poses)
        ]
    if not ways:
        raise DepthcueError(
            f"{file} has {len(table.poses)} poses for {len(images)} images.",
            "Give it one for each, or begin each line with its frame's time or number.",
        )
    return ways
