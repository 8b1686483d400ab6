"""Summarising a data set, for `depthcue dataset info`."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..cues.storage import stored_variants
from ..datasets import Dataset, Frames, open_dataset
from ..datasets.splitting.standards import split_kind
from ..datasets.store import Location

_HISTOGRAM_FRAMES = 64
_EDGES = [0, *(2**power for power in range(9))]  # metres


def describe_dataset(location: Location) -> dict[str, list[dict[str, Any]]]:
    """Return four tables, each a list of rows: "sequences", "splits", "cues" and "depth"."""
    dataset = open_dataset(location)
    frames = dataset.frames()
    splits = {name: dataset.frames(name) for name in dataset.splits}
    variants = {each.description["fingerprint"]: each for each in stored_variants(dataset)}
    return {
        "sequences": [
            {
                "name": sequence.info.name,
                "scene": sequence.info.scene,
                "frames": len(rows),
                "size": f"{sequence.info.size[1]}x{sequence.info.size[0]}",
                "depth": sequence.info.ground_truth,
                "megabytes": sequence.table.stored_bytes() / 1e6,
                "splits": ", ".join(name for name in splits if sequence in splits[name].rows),
            }
            for sequence, rows in frames.rows.items()
        ],
        "splits": describe_splits(dataset),
        "cues": [
            {
                "letter": variant.description["letter"]
                + " (oracle)" * variant.description["oracle"],
                "fingerprint": fingerprint,
                "default": variant.is_default,
                "complete": all(variants[k].covers(frames) for k in variant.description["stages"]),
                "megabytes": sum(table.stored_bytes() for table in variant.tables.values()) / 1e6,
                "settings": variant.description["settings"],
            }
            for fingerprint, variant in variants.items()
        ],
        "depth": _histogram(frames),
    }


def describe_splits(dataset: Dataset) -> list[dict[str, Any]]:
    """Return one row per split, with its frames, its scenes and the list that it follows."""
    splits = {name: dataset.frames(name) for name in dataset.splits}
    return [
        {
            "name": name,
            "frames": len(each),
            "scenes": len(each.scenes),
            "missing": each.missing,
            "follows": dataset.catalogue["splits"][name].get("source") or split_kind(dataset, name),
        }
        for name, each in splits.items()
    ]


def _histogram(frames: Frames) -> list[dict[str, Any]]:
    """The share of pixels in each depth range, over a sample of the frames with metric depth."""
    edges = np.array([-1, *_EDGES, np.finfo(np.float32).max], np.float32)
    counts = np.zeros(len(edges))
    metric = frames.group_by(lambda info: info.is_metric).get(True)
    if not metric:
        return []
    for frame in metric.evenly_spaced(_HISTOGRAM_FRAMES):
        bins = np.searchsorted(edges[1:], frame.depth[::3, ::3].ravel())
        counts += np.bincount(bins, minlength=len(counts))
    ranges = [f"{near} to {far}" for near, far in pairwise(_EDGES)]
    names = ["none", *ranges, f"over {_EDGES[-1]}", "sky"]
    shares = (counts / max(1, counts.sum())).tolist()
    return [{"metres": name, "share": share} for name, share in zip(names, shares, strict=True)]
