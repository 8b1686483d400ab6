"""How KITTI's drives are divided when no standard or list is asked for."""

from ....core.errors import DepthcueError
from ...splitting.lists import gather_lists, splits_from_lists
from ...splitting.splits import Split
from ...splitting.standards import KITTI_DRIVES
from ...store import Location, read_catalogue, resolve
from ..sources import SequenceSources

# The drives that Eigen et al. (2014) test on. Holding these out keeps a run fit for that test.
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
    f"Whole drives are held out instead. That split is named {KITTI_DRIVES}, "
    "and its scores cannot be set beside published ones."
)
_LATER = "`dataset split DATASET --standard eigen --replace`"


def default_splits(
    drives: list[SequenceSources], dataset: Location
) -> tuple[dict[str, Split], str]:
    """Eigen's splits, or none if they cannot be had; and a note that says which, and why."""
    earlier = (read_catalogue(resolve(dataset)) or {}).get("splits", {})
    if earlier and earlier.get("test", {}).get("source") != "eigen":
        return {}, f"The data set keeps the splits that it has. For Eigen's, run {_LATER}."
    if lacking := EIGEN_TEST_DRIVES - {each.outline.scene for each in drives}:
        return {}, f"This copy lacks {len(lacking)} of Eigen's 28 test drives. {_OTHERWISE}"
    try:
        lists = gather_lists("eigen", {})
    except DepthcueError as error:
        return {}, f"{error.problem} {_OTHERWISE} For Eigen's split, later run {_LATER}."
    inventory = [(each.info, each.ids) for each in drives]
    splits = splits_from_lists(lists, inventory, may_be_empty=True)
    if missing := splits["test"].missing:
        return {}, f"This copy lacks {missing} of Eigen's test frames. {_OTHERWISE}"
    others = (each for each in drives if each.outline.scene not in EIGEN_TEST_DRIVES)
    if not splits["train"].rows and any(frame.depth for each in others for frame in each.frames):
        return {}, f"This copy has none of Eigen's training frames. {_OTHERWISE}"
    return {role: split for role, split in splits.items() if split.rows}, (
        "The splits are Eigen's standard ones, and the other frames are stored in no split. "
        "For validation frames, run `dataset split DATASET --val 10%`."
    )
