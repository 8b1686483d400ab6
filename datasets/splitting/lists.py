"""Split lists in the formats of BTS and monodepth2, and downloading the standard ones."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import DepthcueError
from ...core.settings import look_up
from ...core.text import read_entries
from ..frames import SequenceInfo
from ..spans import from_spans
from .splits import Split, split_role

DRIVE = r"(?P<drive>\d{4}_\d\d_\d\d_drive_\d{4})_sync"
STANDARD_LISTS_URL = "https://raw.githubusercontent.com/cleinc/bts/5e3406b35d14/train_test_inputs/"
STANDARD_LISTS = {
    "eigen": {"train": "eigen_train_files_with_gt.txt", "test": "eigen_test_files_with_gt.txt"},
    "nyu": {
        "train": "nyudepthv2_train_files_with_gt.txt",
        "test": "nyudepthv2_test_files_with_gt.txt",
    },
}
_SHA256 = {
    "eigen_train": "3655308ee4a017094dc620402db3fc587d769cfbfa9a16c6d0f8de6dcbe109ec",
    "eigen_test": "8d0499af9ab4c0d1cd7944d572b0e0e4412feab1e73f4003038426fde699b53a",
    "nyudepthv2_train": "66e2beb718a58c5c946c169f6e70cc6ae166ddd19f5618266fff52ff7443e0e9",
    "nyudepthv2_test": "e92c191d5835a22589b843c11b80cd7235d5bd0d4136e42a6debcea4511bf906",
}
# The role and size of each folder of KITTI's depth benchmark. Its test maps are not public.
_BENCHMARK = {"train": ("train", 85_898), "val": ("test", 6_852)}

_GAP = r"""[\s,;"']+"""
_BTS_KITTI = re.compile(rf"{DRIVE}/(?P<camera>image_0[23])/data/(?P<frame>\d+)\.\w+{_GAP}(none)?")
_MONODEPTH = re.compile(rf"{DRIVE}/?{_GAP}(?P<frame>\d+){_GAP}(?P<side>[lr23])\b")
_BTS_NYU = re.compile(r"\b(?P<folder>\w{1,80})/rgb_(?P<frame>\d+)\.")

Inventory = Sequence[tuple[SequenceInfo, Iterable[str]]]  # sequences, with their frames' ids


@dataclass(frozen=True)
class FrameList:
    """The frames of a split list, and the name of the file or standard that it came from."""

    source: str
    frames: dict[str, bool]  # by id: whether the list gives it annotated depth


def kitti_frame_id(drive: str, camera: str, number: int) -> str:
    return f"{drive}_sync/{camera}/{number:010}"


def nyu_frame_id(folder: str, number: int) -> str:
    """A raw recording's folder ends in a number. Other folders hold the labeled set's frames."""
    return f"{folder if re.search(r'_[0-9]+[a-z]?$', folder) else 'labeled'}/{number:05}"


def read_list(path: Path, source: str | None = None) -> FrameList:
    """Read a BTS or monodepth2 list. `source` names it, by default after the file."""
    format_help = (
        "Write one frame per line, as `IMAGE DEPTH FOCAL` (BTS) or `DATE/DRIVE FRAME l` "
        "(monodepth2)."
    )
    return FrameList(source or path.name, dict(read_entries(path, _parse, format_help)))


def gather_lists(standard: str | None, files: Mapping[str, Path]) -> dict[str, FrameList]:
    """Read the lists in `files`, by role, and download the standard's for the other roles."""
    lists = {role: read_list(path) for role, path in files.items()}
    for role, name in (look_up(STANDARD_LISTS, standard, "list") if standard else {}).items():
        if role not in lists:
            lists[role] = read_list(_download(name), standard)
    return lists


def splits_from_lists(
    lists: Mapping[str, FrameList], inventory: Inventory, may_be_empty: bool = False
) -> dict[str, Split]:
    """Find the listed frames in the sequences, and return one split per list.

    A listed frame counts as missing if it is absent, or if it lacks depth that it should have.
    """
    rows_by_id: dict[str, tuple[str, int, bool]] = {}
    for info, ids in inventory:
        unmeasured = set(from_spans(info.unmeasured).tolist())
        rows_by_id |= {
            str(id_): (info.name, row, row not in unmeasured) for row, id_ in enumerate(ids)
        }
    all_have_depth = any(info.ground_truth.startswith("lidar") for info, _ in inventory)
    splits = {}
    for split, listed in lists.items():
        rows, expected = defaultdict(list), 0
        for id_, is_annotated in listed.frames.items():
            name, row, is_measured = rows_by_id.get(id_, (None, 0, False))
            needs_depth = is_annotated or all_have_depth
            # Eigen's 45 test frames without depth stay in, so scores report them as skipped.
            if name and (is_measured or (not needs_depth and split_role(split) == "test")):
                rows[name].append(row)
                expected += 1
            else:
                expected += needs_depth
        splits[split] = Split(rows, listed.source, expected)
    if not (may_be_empty or any(split.rows for split in splits.values())):
        source = next(iter(lists.values())).source
        raise DepthcueError(
            f"None of the frames listed in {source} was found with depth.",
            "Check that the list is for this data set.",
        )
    return splits


def benchmark_splits(inventory: Inventory) -> dict[str, Split]:
    """KITTI's own split, which follows from the folder of each drive's annotated depth."""
    splits = {
        role: Split(
            {
                info.name: info.measured_rows(len(list(ids)))
                for info, ids in inventory
                if info.origin.get("benchmark") == folder
            },
            "kitti",
            expected,
        )
        for folder, (role, expected) in _BENCHMARK.items()
    }
    if not any(split.rows for split in splits.values()):
        raise DepthcueError(
            "No drive has its annotated depth in a folder named train or val.",
            "Unpack KITTI's annotated depth without renaming its folders, and import it into a "
            "new data set.",
        )
    return splits


def _parse(line: str) -> tuple[str, bool] | None:
    text = line[:2000].lower().replace("\\", "/") + " "
    if match := _BTS_KITTI.search(text):
        return kitti_frame_id(match["drive"], match["camera"], int(match["frame"])), not match[4]
    if match := _MONODEPTH.search(text):
        camera = "image_02" if match["side"] in "l2" else "image_03"
        return kitti_frame_id(match["drive"], camera, int(match["frame"])), True
    if match := _BTS_NYU.search(text):
        return nyu_frame_id(match["folder"], int(match["frame"])), True
    return None


def _download(name: str) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    url, checksum = STANDARD_LISTS_URL + name, _SHA256[name.removesuffix("_files_with_gt.txt")]
    try:
        return Path(pooch.retrieve(url, checksum, name, pooch.os_cache("depthcue")))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "SHA256" in str(error) else "the download failed"
        raise DepthcueError(
            f"The list {url} cannot be used: {cause}.",
            "Check the connection, or pass the lists as files with --train-list and --test-list.",
        ) from None
