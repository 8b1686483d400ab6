"""Converting an official checkpoint into a model that predicts what the authors' code does."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from ...core.devices import IMAGENET_MEAN, IMAGENET_STD, pick_device
from ...core.errors import DepthcueError
from ...core.torch_files import READ_ERRORS, read_torch_file
from ...cues.inputs import Inputs
from ...datasets.leaks import UsedFrames
from ..architectures.bts import Bts
from ..base import Architecture, DepthNetwork, DepthRange
from ..model import Model
from ..preprocessing import Preprocessing
from . import keys

_BTS_KITTI_FOCAL = 715.0873  # pixels. The other three networks ignore the camera
# With a height of 370, neither KITTI's frames nor their 352-row crops are resized.
_HEIGHTS = {"kitti": 370, "nyu": 480}
_FRAMES = {"kitti": (375, 1242), "nyu": (480, 640)}
_FARTHEST = {"kitti": 80, "nyu": 10}
_NAME_PATTERNS = {"kitti": "kitti|eigen", "nyu": "nyu"}
_FIX = (
    "Pass the checkpoint that the authors released. If it came in a zip archive, unpack it first."
)


def load_checkpoint(file: Path, device: str | None = None) -> Model:
    """Load an official BTS or AdaBins checkpoint, without running any code from it.

    The architecture is inferred from the tensors, and the depth range from the file's name.
    """
    architecture, official = read_checkpoint(file)
    benchmark, is_bts = _benchmark(file), isinstance(architecture, Bts)
    # These networks do not use the mean.
    inputs, depth = Inputs(True, []), DepthRange(_FARTHEST[benchmark] / 2, _FARTHEST[benchmark])
    network = DepthNetwork(architecture, inputs.layout, depth)
    network.set_statistics(*255 * torch.tensor([IMAGENET_MEAN, IMAGENET_STD]))
    _load_weights(network.body, official, keys.bts_name if is_bts else keys.adabins_name, file)
    network.to(pick_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    focal = _BTS_KITTI_FOCAL if is_bts and benchmark == "kitti" else None
    preprocessing = Preprocessing(_HEIGHTS[benchmark], focal, {}, _FRAMES[benchmark])
    return Model(architecture, inputs, depth, preprocessing, network, UsedFrames(), UsedFrames())


def read_checkpoint(file: Path) -> tuple[Architecture, dict[str, Tensor]]:
    """Return the architecture that a checkpoint's tensors imply, and those tensors."""
    try:
        official = {keys.current_name(k): v for k, v in read_torch_file(file)["model"].items()}
        is_bts = any(key.startswith(keys.BTS_ENCODER) for key in official)
        return keys.bts_settings(official) if is_bts else keys.adabins_settings(official), official
    except READ_ERRORS:
        raise DepthcueError(
            f"{file} is truncated, or is not a checkpoint of AdaBins or of BTS with a DenseNet, "
            "ResNet or ResNeXt encoder.",
            _FIX,
        ) from None


def _benchmark(file: Path) -> str:
    """Tell KITTI from NYU by the name of the file or its folder.

    A wrong guess would scale all depth by 8, so the folders above that are not used.
    """
    for name in file.name, file.absolute().parent.name:
        found = [key for key, pattern in _NAME_PATTERNS.items() if re.search(pattern, name.lower())]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise DepthcueError(
        f"Neither the name nor the contents of {file} show whether it was trained on KITTI (depth "
        "up to 80 m) or on NYU (up to 10 m).",
        "Put either kitti or nyu into the file's name.",
    )


def _load_weights(
    body: nn.Module, official: keys.Tensors, official_key: Callable[[str, Tensor], str], file: Path
) -> None:
    """Load strictly: every weight must be in the file, and every tensor in use must be loaded."""
    ours = {k: v for k, v in body.state_dict().items() if not k.endswith("num_batches_tracked")}
    sources = {key: official_key(key, each) for key, each in ours.items()}
    used = {k for k in official if not (k.startswith(keys.UNUSED) or k.endswith("batches_tracked"))}
    for problem, unfit in [
        ("lacks", set(sources.values()) - used),
        ("has the unknown tensor", used - set(sources.values())),
        (
            "has another shape for",
            {k for key, k in sources.items() if not _same_shape(official.get(k), ours[key])},
        ),
    ]:
        if unfit:
            raise DepthcueError(
                f"{file} does not match the official network: it {problem} {min(unfit)}.", _FIX
            )
    weights = {key: official[source].reshape(ours[key].shape) for key, source in sources.items()}
    body.load_state_dict(body.state_dict() | weights)


def _same_shape(official: object, ours: Tensor) -> bool:
    """One of the official 1x1 convolutions is a linear layer here."""
    return isinstance(official, Tensor) and official.shape in (ours.shape, (*ours.shape, 1, 1))
