"""Finding the text files that give each image its camera and its pose."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ....core.arrays import Pose, Size
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ..names import DEPTH_WORDS, key_of, parts_under, seconds, time_of, words
from ..pairing import MOST_SECONDS_APART, nearest_in_time
from .text import PoseTable, read_camera, read_poses, scaled

_SURE_WORDS = {"k", "intrinsic", "intrinsics"}
_CAMERA_WORDS = _SURE_WORDS | {"calib", "calibration", "camera", "cameras", "cam"}
_POSE_WORDS = {"pose", "poses", "traj", "trajectory", "odometry", "groundtruth"}
_POSE_WORDS |= {"extrinsic", "extrinsics"}
_NAMING_WORDS = _CAMERA_WORDS | _POSE_WORDS | {"matrix", "info", "params", "parameters"}
_TABLE_SUFFIXES = {".txt", ".csv", ".tsv", ".log", ".pincam"}
_CAMERA_SUFFIXES = {*_TABLE_SUFFIXES - {".log"}, ".json", ".yaml", ".yml"}
_MOST_OFF_CENTRE = 0.2  # of the image's sides, for a principal point

_Key = tuple[str, ...]


@dataclass(frozen=True)
class Lens:
    """A camera as a file gives it, which may be for the image's size or for its depth's."""

    camera: Intrinsics
    file: Path | None = None  # None if the user gave it
    size: Size | None = None  # if the file says so

    def for_image(self, size: Size, depth_size: Size | None) -> Intrinsics:
        """The principal point shows which size is meant."""

        def off_centre(of: Size) -> float:
            return max(abs(self.camera.cx / of[1] - 0.5), abs(self.camera.cy / of[0] - 0.5))

        own = self.size or min([size, depth_size or size], key=off_centre)
        if self.file and not self.size and off_centre(own) > _MOST_OFF_CENTRE:
            raise DepthcueError(
                f"The camera in {self.file} is not for images of {size[1]}x{size[0]}: its "
                f"principal point lies at {self.camera.cx:.5g}, {self.camera.cy:.5g}.",
                "Give the camera of the images at their present size: --intrinsics FX,FY,CX,CY.",
            )
        return scaled(self.camera, own, size)


@dataclass
class Cameras:
    """By image, where they are known."""

    lenses: dict[Path, Lens] = field(default_factory=dict)
    poses: dict[Path, Pose] = field(default_factory=dict)
    has_quaternions: bool = False
    notes: list[str] = field(default_factory=list)


class CameraFiles:
    """A file speaks for the images whose path begins as its own does, but for words like "pose".

    So `walk/K.txt` is for all of `walk`, and `walk/pose/7.txt` for `walk/rgb/7.png`.
    """

    def __init__(self, files: Sequence[Path], root: Path) -> None:
        self._root, self.found = root, Cameras()
        cameras, poses = [], []
        for path in (path for path in files if path.suffix.lower() in _CAMERA_SUFFIXES | {".log"}):
            own, folder = set(words(path.stem)), set(words(path.parent.name))
            said = own | folder if folder <= _NAMING_WORDS and path.parent != root else own
            if said & _POSE_WORDS and not said & _SURE_WORDS:
                poses += [path] * (path.suffix.lower() in _TABLE_SUFFIXES)
            elif said & _CAMERA_WORDS and not own & _POSE_WORDS:
                cameras += [path] * (path.suffix.lower() in _CAMERA_SUFFIXES)
        self._cameras, self._poses = self._by_key(cameras), self._by_key(poses)

    def add_lenses(self, images: Sequence[Path]) -> None:
        for file, members in self._claims(self._cameras, images).items():
            try:
                self.found.lenses |= dict.fromkeys(members, Lens(read_camera(file), file))
            except DepthcueError:
                if _SURE_WORDS.intersection(words(file.stem)) and file.suffix.lower() != ".json":
                    raise
                self.found.notes.append(f"{file} is not used: its form is not known.")

    def add_poses(self, recordings: Sequence[Sequence[Path]], times: Mapping[Path, float]) -> None:
        """Each recording lists the images of one camera, in order."""
        claims = [self._claims(self._poses, images) for images in recordings]
        users = Counter(file for each in claims for file in each)
        for file, images in (claim for each in claims for claim in each.items()):
            try:
                if users[file] > 1:
                    raise DepthcueError(f"{file} lies beside the images of several cameras.", "")
                table = read_poses(file)
                if len(table.poses) > 1 and all(each is None for each in table.poses):
                    raise DepthcueError(f"No line of {file} holds a rotation and a position.", "")
                rows = _rows_of(images, table, times, file)
            except DepthcueError as error:
                self.found.notes.append(f"Poses are left out: {error.problem} {error.fix}".strip())
                continue
            poses = {image: table.poses[row] for image, row in rows.items()}
            self.found.poses |= {image: pose for image, pose in poses.items() if pose is not None}
            self.found.has_quaternions |= table.has_quaternions

    def _key(self, path: Path) -> _Key:
        key = key_of(parts_under(path, self._root), _NAMING_WORDS)
        return tuple(word.lstrip("0") if word.isdecimal() else word for word in key)

    def _by_key(self, files: list[Path]) -> dict[_Key, Path]:
        def rank(path: Path) -> tuple[bool, bool, Path]:
            said = set(words(path.stem))
            is_plain = said & {*_SURE_WORDS, "groundtruth", "pose", "poses"}
            return bool(said & DEPTH_WORDS - {"gt", "groundtruth"}), not is_plain, path

        by_key = {self._key(path): path for path in sorted(files, key=rank, reverse=True)}
        # A folder's only such file is for all of it, whatever else its name says.
        counts = Counter(path.parent for path in files)
        for path in files:
            if counts[path.parent] == 1 and not any(map(str.isdecimal, words(path.stem))):
                by_key.setdefault(self._key(path.with_stem("k")), path)
        return by_key

    def _claims(self, files: Mapping[_Key, Path], images: Sequence[Path]) -> dict[Path, list[Path]]:
        claims = defaultdict(list)
        for image in images if files else ():
            key = self._key(image)
            beginnings = (key[:length] for length in range(len(key), -1, -1))
            if file := next((files[each] for each in beginnings if each in files), None):
                claims[file].append(image)
        return claims


def _rows_of(
    images: Sequence[Path], table: PoseTable, listed: Mapping[Path, float], file: Path
) -> dict[Path, int]:
    """By time, or else by the frame's number or its turn."""
    times = {p: at for p in images if (at := listed.get(p, time_of(p.stem))) is not None}
    if table.labels and times:
        rows, apart = nearest_in_time([*times.values()], [*map(seconds, table.labels)])
        if (is_near := apart <= MOST_SECONDS_APART).any():
            return {image: int(rows[k]) for k, image in enumerate(times) if is_near[k]}
    counters = [[int(w) for w in words(each.stem) if w.isdecimal()] for each in images]
    numbers = [each[0] for each in counters if len(each) == 1]
    labelled = {label: row for row, label in enumerate(table.labels or [])}
    if len(numbers) == len(images) and labelled.keys() >= set(numbers):
        return {image: labelled[number] for image, number in zip(images, numbers, strict=True)}
    if len(table.poses) == len(images):
        return {image: row for row, image in enumerate(images)}
    # Frames were left out. The others still have the number of their row.
    if len(numbers) == len(images) and max(numbers) < len(table.poses) and not table.labels:
        return dict(zip(images, numbers, strict=True))
    raise DepthcueError(
        f"{file} has {len(table.poses)} poses for {len(images)} images.",
        "Give it one for each, or begin each line with its frame's time or number.",
    )
