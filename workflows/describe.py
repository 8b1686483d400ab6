"""What a data set holds."""

from typing import Any

from ..cues.catalogue import CUES
from ..cues.storage import is_extracted, variants
from ..datasets import open_dataset
from ..datasets.store import Location


def describe_dataset(location: Location) -> dict[str, list[dict[str, Any]]]:
    """Its sequences, splits and cues, each as the rows of a table. No pixels are read."""
    dataset = open_dataset(location)
    frames = dataset.frames()
    splits = {name: dataset.frames(name) for name in dataset.splits}
    return {
        "sequences": [
            {
                "name": sequence.info.name,
                "frames": len(rows),
                "size": f"{sequence.info.size[1]}x{sequence.info.size[0]}",
                "splits": ", ".join(name for name in splits if sequence in splits[name].rows),
            }
            for sequence, rows in frames.rows.items()
        ],
        "splits": [
            {"name": name, "frames": len(each), "scenes": len(each.scenes), "missing": each.missing}
            for name, each in splits.items()
        ],
        "cues": [
            {
                "letter": cue.letter,
                "fingerprint": cue.fingerprint,
                "complete": is_extracted(dataset, cue, frames),
                "settings": cue.settings,
            }
            for kind in CUES
            for cue in variants(dataset, kind)
        ],
    }
