"""Turning one camera's files into sequences, for both plain folders and known layouts."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from ...core.arrays import Depth, Pose, Size
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.geometry import Intrinsics
from ..frames import SequenceInfo
from ..protocols import protocol_fields
from .cameras.reprojection import PoseConvention, PoseFit, best_fit
from .depth_formats import DepthFormat
from .sources import FrameSources, SequenceSources, Source

_TAGGED_BYTES = 2**16
_MAX_EXACT_CAMERAS = 16  # per recording; more than this suggests autofocus or zoom
_CAMERA_TOLERANCE = 0.01  # of the focal length
_ASSUMED_FOV = 60  # degrees, for checking poses when the intrinsics are unknown
_MAX_FOV_MISFIT = 5  # a smaller scale error in the poses may be due to that assumption
_COARSEST_UNITS = 10  # per metre; nobody stores integer depth this coarsely
_FULL_SEARCHES = 8  # after this many recordings, their pose convention is tried first
_MAX_NOTES = 3  # of one kind


@dataclass(frozen=True)
class RawFrame:
    """A frame as it is in the source files, before any conversion."""

    id: str
    rgb: Source
    size: Size
    depth: Source | None = None  # in the recording's depth format, at any size
    masks: tuple[Path, ...] = ()  # depth is kept where all of these are above 0
    camera: Intrinsics | None = None
    pose: Pose | None = None
    other_poses: tuple[Pose | None, ...] = ()  # its pose under other numberings of the table


@dataclass(frozen=True)
class Recording:
    """The frames of one camera, and what their depth means."""

    title: str
    scene: str
    frames: list[RawFrame]
    depth_format: DepthFormat
    dtype: str | None  # of its depth files, if it has any
    source: str = "folder"
    ground_truth: str = "supplied"
    protocol: str = "full"
    farthest: float | None = None
    split: str | None = None
    condition: str | None = None
    has_quaternions: bool = False
    settings: object = None  # any other settings that affect its depth, as plain data


def build_sequences(recordings: Iterable[Recording]) -> tuple[list[SequenceSources], list[str]]:
    """Make one sequence per image size and camera of each recording, and check its poses.

    Returns the sequences, and notes for the user about their cameras and poses.
    """
    sequences, left_out, fits = [], [], list[PoseFit]()
    for recording in recordings:
        for info, raw_frames in _group_by_camera(recording):
            frames = [_frame(each, recording, info) for each in raw_frames]
            is_settled = len(fits) >= _FULL_SEARCHES and fits[0].convention == fits[-1].convention
            expected = fits[0].convention if is_settled else None
            fit, frames = _best_pose_numbering(frames, raw_frames, info, recording, expected)
            if fit and (problem := _pose_problem(fit, info, recording)):
                left_out.append(f"The poses of {recording.title} are left out. {problem}")
                frames = [replace(each, pose=None) for each in frames]
            elif fit:
                fits.append(fit)
                frames = [
                    each
                    if each.pose is None
                    else replace(each, pose=fit.convention.pose(each.pose))
                    for each in frames
                ]
            sequences.append(SequenceSources(info, frames, recording.split))
    return sequences, [*_camera_notes(sequences, fits), *first_few(left_out)]


def base_sequence_info(
    title: str, scene: str, size: Size, camera: Intrinsics | None, protocol: str, number: int = 0
) -> SequenceInfo:
    """Describe a sequence without its depth. `number` tells a recording's cameras apart."""
    plain = re.sub(r"[^\w-]+", "_", title)[-80:]
    name = f"{plain}.{fingerprint([title, scene])[:6]}.{size[1]}x{size[0]}".lstrip("_-.")
    name += f".{number}" if number else ""
    fields = protocol_fields(protocol, size)
    return SequenceInfo(
        name, scene, size, "folder", camera, depth_type=None, ground_truth="none", **fields
    )


def content_tag(path: Path) -> str:
    """Hash a file's length and its middle bytes, which identify it wherever it is copied."""
    length = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, length - _TAGGED_BYTES) // 2)
        return hashlib.sha256(b"%d" % length + file.read(_TAGGED_BYTES)).hexdigest()[:8]


def first_few(notes: Iterable[str]) -> list[str]:
    """Keep the first few distinct notes, and say how many more there are."""
    distinct = list(dict.fromkeys(notes))
    rest = len(distinct) - _MAX_NOTES
    return distinct[:_MAX_NOTES] + [f"There are {rest} more notes of this kind."] * (rest > 0)


def _group_by_camera(recording: Recording) -> Iterator[tuple[SequenceInfo, list[RawFrame]]]:
    """Group frames by size and intrinsics. Many varying intrinsics are merged to within 1%."""
    is_exact = len({each.camera for each in recording.frames}) <= _MAX_EXACT_CAMERAS
    groups: dict[object, list[RawFrame]] = defaultdict(list)
    for frame in recording.frames:
        camera = frame.camera if is_exact or not frame.camera else _rounded(frame.camera)
        groups[frame.size, camera].append(frame)
    numbers = Counter[Size]()
    for frames in groups.values():
        size, camera = frames[0].size, frames[0].camera
        if camera and not is_exact:
            intrinsics = [astuple(each.camera) for each in frames if each.camera]
            camera = Intrinsics(*np.median(intrinsics, axis=0).tolist())
        names = recording.title, recording.scene
        info = base_sequence_info(*names, size, camera, recording.protocol, numbers[size])
        numbers[size] += 1
        info = replace(info, source=recording.source, condition=recording.condition)
        yield (_with_depth(info, recording) if any(each.depth for each in frames) else info), frames


def _rounded(camera: Intrinsics) -> tuple[int, ...]:
    focals, centre = (camera.fx, camera.fy), (camera.cx / camera.fx, camera.cy / camera.fy)
    return tuple(round(each / _CAMERA_TOLERANCE) for each in (*map(math.log, focals), *centre))


def _with_depth(info: SequenceInfo, recording: Recording) -> SequenceInfo:
    depth_format = recording.depth_format
    is_integer = recording.dtype in ("uint8", "uint16") and not depth_format.is_radial
    depth_type = recording.dtype if is_integer else "float32"
    numbers = [None if each is None else float(each) for each in astuple(depth_format)]
    return replace(
        info,
        depth_type=depth_type,
        depth_units=depth_format.units or (256 if depth_type == "uint16" else 1),
        sky=depth_format.sky if depth_format.sky != math.inf else None,
        is_metric=bool(depth_format.units),
        ground_truth=recording.ground_truth if depth_format.units else "unscaled",
        farthest=recording.farthest,
        # A resumed import must convert the depth values in the same way.
        origin={"form": fingerprint([numbers, recording.settings])},
    )


def _frame(raw: RawFrame, recording: Recording, info: SequenceInfo) -> FrameSources:
    depth = raw.depth and recording.depth_format.source(
        raw.depth, raw.masks, raw.size, raw.camera, str(recording.dtype)
    )
    # Poses in metres would not match depth of unknown scale.
    return FrameSources(raw.id, raw.rgb, depth, raw.pose if info.is_metric else None)


def _best_pose_numbering(
    frames: list[FrameSources],
    raw_frames: list[RawFrame],
    info: SequenceInfo,
    recording: Recording,
    expected: PoseConvention | None,
) -> tuple[PoseFit | None, list[FrameSources]]:
    """Choose the row numbering that fits best. Poses that are off by one frame fit worse."""
    best = _fit_poses(frames, info, recording, expected)
    for poses in zip(*(each.other_poses for each in raw_frames), strict=False) if best else ():
        alternative = [replace(each, pose=pose) for each, pose in zip(frames, poses, strict=True)]
        if (
            best
            and (fit := _fit_poses(alternative, info, recording, expected))
            and fit.quality > best.quality
        ):
            best, frames = fit, alternative
    return best, frames


def _fit_poses(
    frames: list[FrameSources],
    info: SequenceInfo,
    recording: Recording,
    expected: PoseConvention | None,
) -> PoseFit | None:
    posed = [(each.pose, each.depth) for each in frames if each.pose is not None and each.depth]
    if len(posed) < 2:
        return None

    def metres(index: int) -> Depth:
        return info.to_metres(posed[index][1].read())

    return best_fit(
        [pose for pose, _ in posed],
        metres,
        info.intrinsics or Intrinsics.from_fov(info.size, _ASSUMED_FOV),
        is_convention_known=recording.source != "folder",
        has_quaternions=recording.has_quaternions,
        expected=expected,
    )


def _pose_problem(fit: PoseFit, info: SequenceInfo, recording: Recording) -> str | None:
    """Say why the poses must be left out, or return None if they can be kept.

    Raises an error instead if the cause may be the user's settings for the depth.
    """
    factor, units = fit.convention.factor, info.depth_units
    if not fit.is_plausible:
        return (
            f"With them, only {fit.share:.0%} of a frame's points reproject onto the depth of "
            "nearby frames."
        )
    if factor < 1 and recording.dtype == "uint16" and units * factor <= _COARSEST_UNITS:
        return None  # the depth is right, and the positions are in centimetres or millimetres
    if factor != 1 and not info.intrinsics and max(factor, 1 / factor) < _MAX_FOV_MISFIT:
        return (
            "They do not seem to fit the depth, but that cannot be checked well without intrinsics."
        )
    if factor != 1:
        problem = f"They fit the depth only if their positions are multiplied by about {factor:g}."
        fix = (
            f"If the poses are in metres, --depth-scale is about {units * factor:g}, not {units:g}."
        )
    elif info.intrinsics and fit.convention.rays == (-1 if recording.depth_format.is_radial else 1):
        kind = "planar" if recording.depth_format.is_radial else "distance along the ray"
        problem = f"They fit the depth only if it is {kind}."
        fix = "Leave out --radial." if recording.depth_format.is_radial else "Pass --radial."
    else:
        return None
    if not recording.depth_format.is_checked:
        return problem
    raise DepthcueError(
        f"The poses of {recording.title} do not fit. {problem}",
        f"{fix} To import the frames without their poses, pass --no-poses.",
    )


def _camera_notes(sequences: list[SequenceSources], fits: list[PoseFit]) -> Iterator[str]:
    with_camera = sum(len(each.frames) for each in sequences if each.base_info.intrinsics)
    with_pose = sum(frame.pose is not None for each in sequences for frame in each.frames)
    if with_camera or with_pose:
        yield f"{with_camera} frames have intrinsics, and {with_pose} have a pose."
    if with_camera < sum(len(each.frames) for each in sequences):
        yield "For the frames without intrinsics, you can pass --intrinsics or --fov."
    if fits:
        share = np.mean([each.share for each in fits])
        yield (
            f"The poses fit: {share:.0%} of a frame's points reproject onto the depth of nearby "
            "frames."
        )
        conventions = {str(each.convention) for each in fits} - {str(PoseConvention())}
        yield from (f"Poses were converted from {each}." for each in sorted(conventions))
    elif with_pose:
        yield "The poses could not be checked, since no two frames with depth overlap."
