"""Importing a folder again into a data set of format 1, to add to it or to repair it.

Its sequences have other names than a new import gives them, and they hold the values of their
files as they are, without masks or poses. They stay so.
"""

from dataclasses import replace

from ...frames import Sequence, SequenceInfo
from ...store import Location, open_sequence, read_catalogue, resolve
from ..recordings import Recording
from ..sources import FrameSources, SequenceSources
from ..units import FolderSettings


def find_stored(
    recordings: list[Recording], dataset: Location, settings: FolderSettings
) -> tuple[list[SequenceSources], list[Recording]]:
    """The sequences of format 1 that hold some of these recordings, and the other recordings.

    Frames are matched by their ids here. Their pixels are compared when they are copied.
    """
    frames = {frame.id: (frame, each) for each in recordings for frame in each.frames}
    sequences, scenes = [], {}
    for old in _old_sequences(dataset):
        ids = old.frame_ids.tolist()
        if all(id_ in frames for id_ in ids) and _is_read_alike(old.info, settings):
            raw = [frames[id_][0] for id_ in ids]
            sources = [FrameSources(each.id, each.rgb, each.depth) for each in raw]
            sequences.append(SequenceSources(old.info, sources))
            scenes[frames[ids[0]][1].scene] = old.info.scene
    stored = {id_ for each in sequences for id_ in each.ids}
    # A recording that has gained frames is among the others, and is then refused as changed.
    others = [each for each in recordings if any(f.id not in stored for f in each.frames)]
    changed = {frame.id for each in others for frame in each.frames}
    return (
        [each for each in sequences if changed.isdisjoint(each.ids)],
        [replace(each, scene=scenes.get(each.scene, each.scene)) for each in others],
    )


def _old_sequences(dataset: Location) -> list[Sequence]:
    """Those that were published. A half-done one is imported anew."""
    location = resolve(dataset)
    names = (read_catalogue(location) or {}).get("sequences", ())
    sequences = (open_sequence(location, name) for name in names)
    return [each for each in sequences if each and "contents" in each.info.origin]


def _is_read_alike(old: SequenceInfo, settings: FolderSettings) -> bool:
    """Whether these settings are the ones that it was imported with."""
    if old.intrinsics != settings.camera(old.size) or settings.protocol != old.protocol:
        return False
    is_converted = settings.holes or settings.radial or settings.min_confidence or settings.encoding
    is_same_depth = old.depth_units == settings.form.units and settings.sky in (None, old.sky)
    return not old.depth_type or (is_same_depth and not is_converted)
