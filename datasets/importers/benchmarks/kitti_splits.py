"""How KITTI's drives are split when the user asks for no standard or list."""

from ....core.errors import DepthcueError
from ...splitting.lists import gather_lists, splits_from_lists
from ...splitting.splits import Split
from ...splitting.standards import KITTI_DRIVES
from ...store import Location, read_catalogue, resolve
from ..sources import SequenceSources

# The test drives of Eigen et al. (2014). Holding them out keeps a run valid for that benchmark.
EIGEN_TEST_DRIVES = {
    f"2011_{day}_drive_{number:04}"
    for day, numbers in [
        ("09_26", (2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59, 64, 84, 86, 93, 96)),
        ("09_26", (101, 106, 117)),
        ("09_28", (2,)),
        ("09_29", (71,)),
        ("09_30", (16, 18, 27)),
        ("10_03", (27, 47)),
    ]
    for number in numbers
}

_OTHERWISE = (
    f"Whole drives are held out instead. That split is named {KITTI_DRIVES}, and its scores are "
    "not comparable with published ones."
)
_LATER = "`dataset split DATASET --standard eigen --replace`"


def default_splits(
    drives: list[SequenceSources], dataset: Location
) -> tuple[dict[str, Split], str]:
    """Return Eigen's splits, or none if they do not apply, and a note that explains why."""
    earlier = (read_catalogue(resolve(dataset)) or {}).get("splits", {})
    if earlier and earlier.get("test", {}).get("source") != "eigen":
        return {}, f"The data set keeps its existing splits. To change to Eigen's, run {_LATER}."
    if absent := EIGEN_TEST_DRIVES - {each.base_info.scene for each in drives}:
        return {}, f"This copy lacks {len(absent)} of Eigen's 28 test drives. {_OTHERWISE}"
    try:
        lists = gather_lists("eigen", {})
    except DepthcueError as error:
        return {}, f"{error.problem} {_OTHERWISE} For Eigen's split, later run {_LATER}."
    inventory = [(each.info, each.ids) for each in drives]
    splits = splits_from_lists(lists, inventory, may_be_empty=True)
    if missing := splits["test"].missing:
        return {}, f"This copy lacks {missing} of Eigen's test frames. {_OTHERWISE}"
    others = (each for each in drives if each.base_info.scene not in EIGEN_TEST_DRIVES)
    if not splits["train"].rows and any(frame.depth for each in others for frame in each.frames):
        return {}, f"This copy has none of Eigen's training frames. {_OTHERWISE}"
    return {role: split for role, split in splits.items() if split.rows}, (
        "The splits are Eigen's standard ones. Frames that are not in his lists are stored, but "
        "in no split. To get validation frames, run `dataset split DATASET --val 10%`."
    )
