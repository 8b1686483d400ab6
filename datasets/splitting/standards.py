"""Telling whether scored frames are those that papers score.

It goes by the frames, and not by what their split is called, so it needs no download.
"""

import re
from collections.abc import Sequence

from ...core.files import fingerprint
from ..frames import Frame
from ..store import Dataset

KITTI_DRIVES = "kitti-drives"  # the name of our own split of KITTI, by whole drives

# By the fingerprint of their sorted ids.
_KITTI_LISTS = {"8cd48208a105": "kitti-eigen-652", "93a485c834cc": "kitti-eigen-697"}
_NYU_TEST = "022cb724b062"  # of its sorted numbers in the labeled set, counted from 0
# Test sets that are all the frames of one kind: the kind, as `_kind_of` gives it, and their number.
_WHOLE_SETS = {
    ("kitti-cropped", 1000): "kitti-val-selection-1000",
    ("kitti val", 6852): "kitti-benchmark-val-6852",
}
_LAST_NUMBER = re.compile(r"(\d+)[^\d/]*$")


def standard_list(frames: Sequence[Frame]) -> str | None:
    """The name of the published list that has exactly these frames, if there is one."""
    ids = sorted(frame.id for frame in frames)
    # Every copy of NYU's labeled set numbers its files alike, from 0 or from 1.
    numbers = sorted(int(match[1]) for id_ in ids if (match := _LAST_NUMBER.search(id_)))
    if len(numbers) == len(ids) and fingerprint([n - numbers[0] for n in numbers]) == _NYU_TEST:
        return "nyu-654"
    kinds = {_kind_of(frame) for frame in frames}
    whole_set = _WHOLE_SETS.get((kinds.pop(), len(frames))) if len(kinds) == 1 else None
    return whole_set or _KITTI_LISTS.get(fingerprint(ids))


def split_kind(dataset: Dataset, split: str) -> str | None:
    """Names a split that follows no list, where users could take it for a published one."""
    record = dataset.catalogue["splits"][split]
    infos = [each.info for each in dataset.frames(split).sequences]
    are_drives = infos and all((each.source, each.survey) == ("kitti", "kitti") for each in infos)
    follows_no_list = "rows" in record and not (record.get("source") or record.get("expected"))
    return KITTI_DRIVES if are_drives and follows_no_list else None


def _kind_of(frame: Frame) -> str:
    info = frame.sequence.info
    return f"{info.source} {info.origin.get('benchmark', '')}".strip()
