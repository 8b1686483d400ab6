"""Importing a folder again into a data set of format 1, to add to it or to repair it.

The sequences of format 1 are named differently from today's, and hold their files' values
unchanged, without masks or poses. They are kept that way.
"""

from dataclasses import replace

from ...frames import Sequence, SequenceInfo
from ...store import Location, open_sequence, read_catalogue, resolve
from ..recordings import Recording
from ..settings import FolderSettings
from ..sources import FrameSources, SequenceSources


def find_format_1_sequences(
    recordings: list[Recording], dataset: Location, settings: FolderSettings
) -> tuple[list[SequenceSources], list[Recording]]:
    """Return the stored sequences of format 1 that hold these recordings, and the other recordings.

    Frames are matched by id here. Their pixels are compared later, when they are copied.
    """
    frames = {frame.id: (frame, each) for each in recordings for frame in each.frames}
    sequences, scenes = [], {}
    for old in _old_sequences(dataset):
        ids = old.frame_ids.tolist()
        if all(id_ in frames for id_ in ids) and _has_same_settings(old.info, settings):
            raw = [frames[id_][0] for id_ in ids]
            sources = [FrameSources(each.id, each.rgb, each.depth) for each in raw]
            sequences.append(SequenceSources(old.info, sources))
            scenes[frames[ids[0]][1].scene] = old.info.scene
    stored = {id_ for each in sequences for id_ in each.ids}
    # A recording that has gained frames counts as another one, and is later refused as changed.
    others = [each for each in recordings if any(f.id not in stored for f in each.frames)]
    changed = {frame.id for each in others for frame in each.frames}
    return (
        [each for each in sequences if changed.isdisjoint(each.ids)],
        [replace(each, scene=scenes.get(each.scene, each.scene)) for each in others],
    )


def _old_sequences(dataset: Location) -> list[Sequence]:
    """List the published sequences of format 1. Unfinished ones are imported afresh."""
    location = resolve(dataset)
    names = (read_catalogue(location) or {}).get("sequences", ())
    sequences = (open_sequence(location, name) for name in names)
    return [each for each in sequences if each and "contents" in each.info.origin]


def _has_same_settings(old: SequenceInfo, settings: FolderSettings) -> bool:
    """Whether the sequence was imported with these settings."""
    if old.intrinsics != settings.camera(old.size) or settings.protocol != old.protocol:
        return False
    is_converted = settings.holes or settings.radial or settings.min_confidence or settings.encoding
    is_same_depth = old.depth_units == settings.depth_format.units and settings.sky in (
        None,
        old.sky,
    )
    return not old.depth_type or (is_same_depth and not is_converted)
