"""Running an exported file with onnxruntime, without importing torch."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime

from ...core.arrays import Depth, Estimate, Rgb
from ...core.errors import DepthcueError, first_line
from ...core.files import require_file
from ..interface import DepthModel, ModelCard, ModelInput, mirror_averaged

if TYPE_CHECKING:
    from ...datasets.leaks import UsedFrames

CARD_KEY, HISTORY_KEY = "depthcue", "depthcue_frames"  # in the file's metadata
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxModel(DepthModel):
    """A model that `depthcue export` wrote. Its metadata describes its preprocessing."""

    def __init__(self, path: Path, device: str | None = None) -> None:
        require_file(path)
        self.path, options = path, onnxruntime.SessionOptions()
        # Choose the threads as torch does, which respects the CPU limit of a container or taskset.
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = (
            int(threads) if threads.isdecimal() else min(8, os.process_cpu_count() or 1)
        )
        options.add_session_config_entry("session.force_spinning_stop", "1")  # frees cores for I/O
        providers = _providers(device)
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:  # onnxruntime's errors have no common base class
            raise DepthcueError(
                f"onnxruntime cannot load {path}: {first_line(error)}",
                "Check that the file is complete, or export the run again.",
            ) from None
        try:
            metadata = self._session.get_modelmeta().custom_metadata_map
            saved, self._seen_frames = json.loads(metadata[CARD_KEY]), metadata[HISTORY_KEY]
            self._card = ModelCard.from_plain(saved)
        except KeyError, ValueError, TypeError:
            raise DepthcueError(
                f"{path} lacks the metadata that this version of `depthcue export` writes.",
                "Export the run again, or use the run folder instead of the ONNX file.",
            ) from None
        self._shape = self._session.get_inputs()[0].shape

    @property
    def card(self) -> ModelCard:
        return self._card

    @card.setter
    def card(self, card: ModelCard) -> None:
        self._card = card

    def seen_frames(self) -> tuple[UsedFrames, UsedFrames]:
        from ...datasets.leaks import UsedFrames

        learned_from, chosen_on = json.loads(self._seen_frames)
        return UsedFrames.from_plain(learned_from), UsedFrames.from_plain(chosen_on)

    def estimate(self, items: Sequence[ModelInput], flip: bool = False) -> list[Estimate]:
        estimates = []
        for item in items:
            focal = item.focal or self.card.preprocessing.assumed_focal(item.rgb.shape[:2]) or 0
            depth = self._run(item.cropped, focal)
            if flip:
                depth = mirror_averaged(depth, self._run(item.cropped[:, ::-1], focal))
            estimates.append(Estimate(depth, float(depth.max())))
        return estimates

    def _run(self, rgb: Rgb, focal: float) -> Depth:
        rows, columns, _ = self._shape
        if isinstance(rows, int) and rgb.shape[:2] != (rows, columns):
            size = f"{rgb.shape[1]}x{rgb.shape[0]}"
            raise DepthcueError(
                f"{self.path} was exported for {columns}x{rows} images only, but this image is "
                f"{size}.",
                f"Export the run again with --size {size}, or use the run folder instead.",
            )
        self.card.preprocessing.refuse_too_wide(rgb.shape[:2])
        inputs = {"image": np.ascontiguousarray(rgb), "focal": np.array([focal], np.float32)}
        depth: Depth = self._session.run(None, inputs)[0]
        return depth


def _providers(device: str | None) -> list[object]:
    has_cuda = _CUDA in onnxruntime.get_available_providers()
    name = device or os.environ.get("DEPTHCUE_DEVICE") or ("cuda" if has_cuda else "cpu")
    kind, _, number = name.partition(":")
    if kind == "cuda" and has_cuda:
        return [(_CUDA, {"device_id": number or "0"}), _CPU]
    if device and kind != "cpu":
        raise DepthcueError(
            f"The installed onnxruntime cannot use the device {device!r}.",
            "Leave out --device or, for CUDA, replace onnxruntime with onnxruntime-gpu.",
        )
    return [_CPU]
