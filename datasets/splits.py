"""Dividing scenes into training, validation and test."""

from collections.abc import Mapping, Set

from ..core.files import fingerprint


def hold_out_scenes(
    scenes: Set[str], test_scenes: Set[str], settled: Mapping[str, str]
) -> dict[str, str]:
    """The split of each scene, of which those in `settled` stay where they are.

    The field's usual `test_scenes` are held out where some, but not all, scenes are among them;
    otherwise a tenth is. A tenth of the rest is for validation, if that leaves two to train on.
    """
    split_of = dict(settled)
    free = sorted(scenes - settled.keys(), key=fingerprint)  # shuffled, but the same every time

    def move(chosen: list[str], split: str) -> None:
        for scene in chosen:
            split_of[scene] = split
            free.remove(scene)

    def hold_out_a_tenth(split: str, leaving: int) -> None:
        training = len(free) + list(split_of.values()).count("train")
        if split not in split_of.values() and training > leaving:
            move(free[: max(1, round(training / 10))], split)

    if "train" in split_of.values() or not test_scenes >= set(free):
        move([scene for scene in free if scene in test_scenes], "test")
    hold_out_a_tenth("test", leaving=1)
    hold_out_a_tenth("val", leaving=2)
    return split_of | dict.fromkeys(free, "train")
