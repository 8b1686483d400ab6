"""NYU Depth v2, in its four common layouts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....core.errors import DepthcueError
from ....core.files import files_under
from ....core.geometry import Intrinsics
from ....core.images import read_header, read_rgb, read_whole_numbers
from ....core.text import read_text
from ...frames import SKY, SequenceInfo
from ...protocols import protocol_fields
from ...splitting.lists import nyu_frame_id
from ...store import Location
from ..encodings import read_hdf5
from ..pipeline import DEFAULT_OPTIONS, ImportOptions, ImportSummary, run_import
from ..sources import FrameSources, ImportPlan, SequenceSources, Source, require_pairs

_SIZE, _CAMERA = (480, 640), Intrinsics(518.8579, 519.4696, 325.5824, 253.7362)
_TEST_FRAMES = 654


@dataclass(frozen=True)
class _Layout:
    name: str
    ground_truth: str
    units: float  # per metre
    bits: int  # 32 stands for floats


_BTS = _Layout("bts", "raw", 1000, 16)
_DENSEDEPTH_TRAIN = _Layout("densedepth", "filled", 25.5, 8)
_DENSEDEPTH_TEST = _Layout("densedepth", "filled", 1000, 16)
_FASTDEPTH = _Layout("fastdepth", "filled", 1, 32)
# Each pattern matches both the images and the depth maps of a layout.
_PATTERNS = {
    _BTS: r"/(?P<folder>\w+)/(?:rgb|(?P<depth>sync_depth))_(?P<frame>\d+)\.(?:jpg|png)$",
    _DENSEDEPTH_TRAIN: r"/(?P<folder>\w+)_out/(?P<frame>\d+)\.(?:jpg|(?P<depth>png))$",
    _DENSEDEPTH_TEST: r"/(?P<folder>)(?P<frame>\d{5})_(?:colors|(?P<depth>depth))\.png$",
}
_H5 = re.compile(r"/(?P<folder>\w+)/(?P<frame>\d+)\.h5$")


@dataclass(frozen=True)
class _Frame:
    layout: _Layout
    split: str
    id: str
    room: str | None  # None for exports of the labeled set, which do not name it
    rgb: Source | None
    depth: Source | None


def import_nyu(
    source: Path,
    dataset: Location,
    *,
    splits_file: Path | None = None,
    filled: bool = False,
    options: ImportOptions = DEFAULT_OPTIONS,
) -> ImportSummary:
    """Import NYU Depth v2 with its official split.

    Args:
        source: A folder in BTS's, DenseDepth's or FastDepth's layout, or the labeled `.mat` file.
        dataset: The data set to create or add to.
        splits_file: The path of `splits.mat`, if it is not beside the labeled file.
        filled: Use the labeled file's inpainted depth instead of its raw depth.
        options: The options that all importers share.
    """
    files = [source.absolute()] if source.is_file() else files_under(source)
    frames = [*_image_frames(files), *_h5_frames(files)]
    # BTS's instructions leave the .mat beside the frames that were extracted from it.
    for path in [] if frames else files:
        if path.suffix.lower() == ".mat" and "split" not in path.name.lower():
            frames += _mat_frames(path, splits_file, filled)
    images, maps = sum(bool(f.rgb) for f in frames), sum(bool(f.depth) for f in frames)
    pairs = sum(bool(f.rgb and f.depth) for f in frames)
    fix = "Pass the folder that holds sync/, nyu2_train/ or train/*/*.h5, or the labeled .mat file."
    require_pairs("NYU", images, maps, pairs, (source, source), (fix, "Unpack the whole archive."))
    id_, copies = Counter(frame.id for frame in frames).most_common(1)[0]
    if copies > 1:
        raise DepthcueError(
            f"{source} holds frame {id_} in {copies} layouts.",
            "Pass the folder of just one layout.",
        )
    sequences = _sequences([frame for frame in frames if frame.rgb])
    official = {"test": ("nyu", _TEST_FRAMES)}
    found = ImportPlan(sequences, maps - pairs, list(_absent_from_csv(files)), official=official)
    return run_import(found, dataset, options)


def _image_frames(files: list[Path]) -> Iterator[_Frame]:
    halves: dict[tuple[_Layout, str, str], dict[bool, Path]] = defaultdict(dict)
    for layout, pattern in _PATTERNS.items():
        for path in files:
            if match := re.search(pattern, path.as_posix().lower()):
                id_ = nyu_frame_id(match["folder"], int(match["frame"]))
                is_test = id_.startswith("labeled/") and path.parents[1].name.lower() != "train"
                halves[layout, "test" if is_test else "train", id_][bool(match["depth"])] = path
    has_recordings = any(not id_.startswith("labeled/") for _, _, id_ in halves)
    for (layout, split, id_), paths in halves.items():
        folder = id_.partition("/")[0]
        # These show the same rooms as the recordings, unnamed, so they could leak into validation.
        if folder == "labeled" and split == "train" and has_recordings:
            continue
        rgb = Source.file(paths[False], read_rgb) if False in paths else None
        depth = Source.file(paths[True], read_whole_numbers, layout.bits) if True in paths else None
        yield _Frame(layout, split, id_, None if folder == "labeled" else folder, rgb, depth)


def _h5_frames(files: list[Path]) -> Iterator[_Frame]:
    for path in files:
        if match := _H5.search(path.as_posix().lower()):
            is_test = match["folder"] == "official"
            id_ = nyu_frame_id(match["folder"], int(match["frame"]) - is_test)  # counted from 1
            rgb = Source.file(path, read_hdf5, "rgb", (), (1, 2, 0))
            depth = Source.file(path, read_hdf5, "depth", (), (0, 1))
            split, room = ("test", None) if is_test else ("train", match["folder"])
            yield _Frame(_FASTDEPTH, split, id_, room, rgb, depth)


def _mat_frames(path: Path, splits_file: Path | None, filled: bool) -> Iterator[_Frame]:
    import h5py

    try:
        with h5py.File(path) as file:
            rooms = ["".join(map(chr, np.ravel(file[each]))) for each in np.ravel(file["scenes"])]
    except OSError, KeyError:
        raise DepthcueError(
            f"{path} is cut short, or is not NYU's labeled set.", "Download it again."
        ) from None
    test = _official_test_frames(splits_file or next(path.parent.glob("*splits*.mat"), None))
    layout = _Layout("mat", "filled" if filled else "raw", 1, 32)
    for index, room in enumerate(rooms):
        rgb = Source.file(path, read_hdf5, "images", index, (2, 1, 0))
        depth = Source.file(path, read_hdf5, "depths" if filled else "rawDepths", index, (1, 0))
        split = "test" if index in test else "train"
        yield _Frame(layout, split, nyu_frame_id("", index), room, rgb, depth)


def _official_test_frames(path: Path | None) -> set[int]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    fix = "Download splits.mat from the NYU Depth v2 web page, and pass it with --splits."
    if path is None:
        raise DepthcueError("There is no splits.mat beside the labeled set.", fix)
    try:
        return {int(number) - 1 for number in np.ravel(loadmat(path)["testNdxs"])}
    except OSError, KeyError, ValueError, NotImplementedError, MatReadError:
        raise DepthcueError(f"{path} is not NYU's splits.mat.", fix) from None


def _sequences(frames: list[_Frame]) -> list[SequenceSources]:
    groups: dict[tuple[_Layout, str, str], list[_Frame]] = defaultdict(list)
    for frame in _with_rooms(sorted(frames, key=lambda frame: frame.id)):
        groups[frame.layout, frame.split, str(frame.room)].append(frame)
    sequences = []
    for (layout, split, room), members in groups.items():
        sources = [FrameSources(each.id, each.rgb, each.depth) for each in members if each.rgb]
        first = sources[0].rgb
        size = first.read().shape[:2] if layout.bits == 32 else read_header(Path(first.name)).size
        info = SequenceInfo(
            name=f"nyu.{layout.name}.{split}.{room}",
            scene="nyu/" + re.sub(r"(?<=\d)[a-z]$", "", room),  # kitchen_0028a and b are one room
            size=(size[0], size[1]),
            source="nyu",
            intrinsics=_CAMERA if size == _SIZE else None,
            depth_type="float32" if layout.bits == 32 else "uint16",
            depth_units=layout.units,
            sky=None if layout.bits == 32 else SKY,
            **protocol_fields("nyu", (size[0], size[1]), farthest=10),
            ground_truth=layout.ground_truth,
        )
        sequences.append(SequenceSources(info, sources, split))
    return sequences


def _with_rooms(frames: list[_Frame]) -> Iterator[_Frame]:
    """Treat each run of consecutive unnamed frames as a room, since rooms are listed together."""
    room, previous = "", ("", -2)
    for frame in frames:
        if frame.room is None:
            number = int(frame.id.partition("/")[2])
            room = room if previous == (frame.split, number - 1) else f"from_{number:05}"
            previous = frame.split, number
        yield replace(frame, room=frame.room or room)


def _absent_from_csv(files: list[Path]) -> Iterator[str]:
    present = {
        name for p in files for name in (p.name.lower(), f"{p.parent.name}/{p.name}".lower())
    }
    for path in files:
        if re.fullmatch(r"nyu2_\w+\.csv", path.name.lower()):
            listed = re.findall(r"(?:\w+/)?\w+\.(?:jpg|png)", read_text(path).lower())
            if absent := [name for name in listed if name not in present]:
                yield f"{path.name} names {len(absent)} missing files, such as {absent[0]}."
