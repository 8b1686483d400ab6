"""From one camera's files to sequences. Folders and known layouts share this."""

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
from ..protocols import protocol_facts
from .cameras.reprojection import Fit, Reading, best_fit
from .depth_forms import DepthForm
from .sources import FrameSources, SequenceSources, Source

_MARKED_BYTES = 2**16
_MOST_EXACT_CAMERAS = 16  # of a recording; more are a lens that refocuses or zooms
_SAME_CAMERA = 0.01  # of the focal length
_USUAL_FOV = 60  # degrees, to check poses where the camera is not known
_BEYOND_ANY_LENS = 5  # times. A smaller misfit of their scale may be due to that guess
_COARSEST_UNITS = 10  # per metre. Nobody stores depth so coarsely in whole numbers
_SEARCHED = 8  # recordings, after which the way that their poses were written is tried first
_MOST_NOTES = 3  # of one kind


@dataclass(frozen=True)
class RawFrame:
    """A frame as its files have it."""

    id: str
    rgb: Source
    size: Size
    depth: Source | None = None  # in the recording's form, and at any size
    masks: tuple[Path, ...] = ()  # its depth counts where each of these is above 0
    camera: Intrinsics | None = None
    pose: Pose | None = None
    other_poses: tuple[Pose | None, ...] = ()  # if its table's rows can be counted in other ways


@dataclass(frozen=True)
class Recording:
    """The frames of one camera, and what their depth means."""

    title: str
    scene: str
    frames: list[RawFrame]
    form: DepthForm
    dtype: str | None  # of its depth files, if it has any
    source: str = "folder"
    ground_truth: str = "supplied"
    protocol: str = "full"
    farthest: float | None = None
    split: str | None = None
    condition: str | None = None
    has_quaternions: bool = False
    settings: object = None  # any others by which its depth is read, as plain data


def sequences_of(recordings: Iterable[Recording]) -> tuple[list[SequenceSources], list[str]]:
    """One for each size and camera of a recording, and notes on their cameras and poses."""
    sequences, left_out, fits = [], [], list[Fit]()
    for recording in recordings:
        for info, raw_frames in _outlines(recording):
            frames = [_frame(each, recording, info) for each in raw_frames]
            is_settled = len(fits) >= _SEARCHED and fits[0].reading == fits[-1].reading
            expected = fits[0].reading if is_settled else None
            fit, frames = _best_count(frames, raw_frames, info, recording, expected)
            if fit and (problem := _problem_with(fit, info, recording)):
                left_out.append(f"The poses of {recording.title} are left out. {problem}")
                frames = [replace(each, pose=None) for each in frames]
            elif fit:
                fits.append(fit)
                frames = [
                    each if each.pose is None else replace(each, pose=fit.reading.pose(each.pose))
                    for each in frames
                ]
            sequences.append(SequenceSources(info, frames, recording.split))
    return sequences, [*_camera_notes(sequences, fits), *a_few(left_out)]


def outline(
    title: str, scene: str, size: Size, camera: Intrinsics | None, protocol: str, number: int = 0
) -> SequenceInfo:
    """Of a sequence without depth. `number` tells apart the cameras of one recording."""
    plain = re.sub(r"[^\w-]+", "_", title)[-80:]
    name = f"{plain}.{fingerprint([title, scene])[:6]}.{size[1]}x{size[0]}".lstrip("_-.")
    name += f".{number}" if number else ""
    facts = protocol_facts(protocol, size)
    return SequenceInfo(
        name, scene, size, "folder", camera, depth_type=None, ground_truth="none", **facts
    )


def mark(path: Path) -> str:
    """Tells files apart wherever they are copied, by their length and their middle."""
    length = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, length - _MARKED_BYTES) // 2)
        return hashlib.sha256(b"%d" % length + file.read(_MARKED_BYTES)).hexdigest()[:8]


def a_few(notes: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(notes))
    rest = len(distinct) - _MOST_NOTES
    return distinct[:_MOST_NOTES] + [f"There are {rest} more notes of this kind."] * (rest > 0)


def _outlines(recording: Recording) -> Iterator[tuple[SequenceInfo, list[RawFrame]]]:
    """A sequence has one camera, so those of a lens that changes are rounded to within 1%."""
    is_exact = len({each.camera for each in recording.frames}) <= _MOST_EXACT_CAMERAS
    groups: dict[object, list[RawFrame]] = defaultdict(list)
    for frame in recording.frames:
        camera = frame.camera if is_exact or not frame.camera else _rounded(frame.camera)
        groups[frame.size, camera].append(frame)
    numbers = Counter[Size]()
    for frames in groups.values():
        size, camera = frames[0].size, frames[0].camera
        if camera and not is_exact:
            lenses = [astuple(each.camera) for each in frames if each.camera]
            camera = Intrinsics(*np.median(lenses, axis=0).tolist())
        names = recording.title, recording.scene
        info = outline(*names, size, camera, recording.protocol, numbers[size])
        numbers[size] += 1
        info = replace(info, source=recording.source, condition=recording.condition)
        yield (_with_depth(info, recording) if any(each.depth for each in frames) else info), frames


def _rounded(camera: Intrinsics) -> tuple[int, ...]:
    focals, centre = (camera.fx, camera.fy), (camera.cx / camera.fx, camera.cy / camera.fy)
    return tuple(round(each / _SAME_CAMERA) for each in (*map(math.log, focals), *centre))


def _with_depth(info: SequenceInfo, recording: Recording) -> SequenceInfo:
    form = recording.form
    is_whole = recording.dtype in ("uint8", "uint16") and not form.is_radial
    depth_type = recording.dtype if is_whole else "float32"
    numbers = [None if each is None else float(each) for each in astuple(form)]
    return replace(
        info,
        depth_type=depth_type,
        depth_units=form.units or (256 if depth_type == "uint16" else 1),
        sky=form.sky if form.sky != math.inf else None,
        is_metric=bool(form.units),
        ground_truth=recording.ground_truth if form.units else "unscaled",
        farthest=recording.farthest,
        # An import that resumes must turn values into depth as it began to.
        origin={"form": fingerprint([numbers, recording.settings])},
    )


def _frame(raw: RawFrame, recording: Recording, info: SequenceInfo) -> FrameSources:
    depth = raw.depth and recording.form.source(
        raw.depth, raw.masks, raw.size, raw.camera, str(recording.dtype)
    )
    # Poses in metres would not go with depth in no unit.
    return FrameSources(raw.id, raw.rgb, depth, raw.pose if info.is_metric else None)


def _best_count(
    frames: list[FrameSources],
    raw_frames: list[RawFrame],
    info: SequenceInfo,
    recording: Recording,
    expected: Reading | None,
) -> tuple[Fit | None, list[FrameSources]]:
    """Poses that are one frame late can still fit, but less well than the right ones."""
    best = _fit_of(frames, info, recording, expected)
    for poses in zip(*(each.other_poses for each in raw_frames), strict=False) if best else ():
        rival = [replace(each, pose=pose) for each, pose in zip(frames, poses, strict=True)]
        if best and (fit := _fit_of(rival, info, recording, expected)) and fit.merit > best.merit:
            best, frames = fit, rival
    return best, frames


def _fit_of(
    frames: list[FrameSources], info: SequenceInfo, recording: Recording, expected: Reading | None
) -> Fit | None:
    posed = [(each.pose, each.depth) for each in frames if each.pose is not None and each.depth]
    if len(posed) < 2:
        return None

    def metres(index: int) -> Depth:
        return info.to_metres(posed[index][1].read())

    return best_fit(
        [pose for pose, _ in posed],
        metres,
        info.intrinsics or Intrinsics.from_fov(info.size, _USUAL_FOV),
        is_convention_known=recording.source != "folder",
        has_quaternions=recording.has_quaternions,
        expected=expected,
    )


def _problem_with(fit: Fit, info: SequenceInfo, recording: Recording) -> str | None:
    """If it may be the user's depth that is misread, and not the poses, this is an error."""
    factor, units = fit.reading.factor, info.depth_units
    if not fit.holds:
        return f"With them, only {fit.share:.0%} of a frame's points land on its neighbours' depth."
    if factor < 1 and recording.dtype == "uint16" and units * factor <= _COARSEST_UNITS:
        return None  # so it is the positions that are in centimetres or millimetres
    if factor != 1 and not info.intrinsics and max(factor, 1 / factor) < _BEYOND_ANY_LENS:
        return "They do not fit its depth, as far as that can be told without its camera."
    if factor != 1:
        problem = f"They fit its depth only if their positions are multiplied by about {factor:g}."
        fix = f"If they are in metres, --depth-scale is about {units * factor:g}, not {units:g}."
    elif info.intrinsics and fit.reading.rays == (-1 if recording.form.is_radial else 1):
        kind = "planar" if recording.form.is_radial else "distance along the ray"
        problem = f"They fit its depth only if that is {kind}."
        fix = "Leave out --radial." if recording.form.is_radial else "Give --radial."
    else:
        return None
    if not recording.form.is_checked:
        return problem
    raise DepthcueError(
        f"The poses of {recording.title} do not fit. {problem}",
        f"{fix} To import the frames without their poses, give --no-poses.",
    )


def _camera_notes(sequences: list[SequenceSources], fits: list[Fit]) -> Iterator[str]:
    with_camera = sum(len(each.frames) for each in sequences if each.outline.intrinsics)
    with_pose = sum(frame.pose is not None for each in sequences for frame in each.frames)
    if with_camera or with_pose:
        yield f"{with_camera} frames have intrinsics, and {with_pose} have a pose."
    if with_camera < sum(len(each.frames) for each in sequences):
        yield "For frames without intrinsics, you can give --intrinsics or --fov."
    if fits:
        share = np.mean([each.share for each in fits])
        yield f"The poses fit: {share:.0%} of a frame's points land on its neighbours' depth."
        readings = {str(each.reading) for each in fits} - {str(Reading())}
        yield from (f"Poses were converted from {each}." for each in sorted(readings))
    elif with_pose:
        yield "The poses could not be checked, since no two frames with depth overlap."
