"""Recognising the test sets that papers use.

They are recognised by their frames' ids, so a split's name does not matter and no list is
downloaded.
"""

import re
from collections.abc import Sequence

from ...core.files import fingerprint
from ..frames import Frame
from ..store import Dataset

KITTI_DRIVES = "kitti-drives"  # the name of our own split of KITTI, by whole drives

# The keys are the fingerprints of the lists' sorted ids.
_KITTI_LISTS = {"8cd48208a105": "kitti-eigen-652", "93a485c834cc": "kitti-eigen-697"}
_NYU_TEST = "022cb724b062"  # the fingerprint of its sorted frame numbers, counted from 0
# Test sets that consist of all frames of one kind, by that kind (see `_kind_of`) and their number.
_WHOLE_SETS = {
    ("kitti-cropped", 1000): "kitti-val-selection-1000",
    ("kitti val", 6852): "kitti-benchmark-val-6852",
}
_LAST_NUMBER = re.compile(r"(\d+)[^\d/]*$")


def standard_list(frames: Sequence[Frame]) -> str | None:
    """The name of the published list that has exactly these frames, if there is one."""
    ids = sorted(frame.id for frame in frames)
    # All versions of NYU's labeled set number their files in the same order, from 0 or from 1.
    numbers = sorted(int(match[1]) for id_ in ids if (match := _LAST_NUMBER.search(id_)))
    if len(numbers) == len(ids) and fingerprint([n - numbers[0] for n in numbers]) == _NYU_TEST:
        return "nyu-654"
    kinds = {_kind_of(frame) for frame in frames}
    whole_set = _WHOLE_SETS.get((kinds.pop(), len(frames))) if len(kinds) == 1 else None
    return whole_set or _KITTI_LISTS.get(fingerprint(ids))


def split_kind(dataset: Dataset, split: str) -> str | None:
    """Return `KITTI_DRIVES` for our own split of KITTI, so it is not mistaken for Eigen's."""
    record = dataset.catalogue["splits"][split]
    infos = [each.info for each in dataset.frames(split).sequences]
    are_drives = infos and all(
        (each.source, each.distinct_group) == ("kitti", "kitti") for each in infos
    )
    follows_no_list = "rows" in record and not (record.get("source") or record.get("expected"))
    return KITTI_DRIVES if are_drives and follows_no_list else None


def _kind_of(frame: Frame) -> str:
    info = frame.sequence.info
    return f"{info.source} {info.origin.get('benchmark', '')}".strip()
