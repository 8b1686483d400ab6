"""From a released file to a model that predicts what the authors' code does."""

import re
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from ...core.devices import IMAGENET_MEAN, IMAGENET_STD, pick_device
from ...core.errors import DepthcueError
from ...core.torch_files import READ_ERRORS, read_torch_file
from ...cues.inputs import Inputs
from ...datasets.splitting.leaks import UsedFrames
from ..architectures.bts import Bts
from ..base import Architecture, DepthNetwork, DepthRange
from ..model import Model
from ..preprocessing import Preprocessing
from . import keys

_BTS_KITTI_FOCAL = 715.0873  # pixels. The other three networks ignore the camera
# At 370 rows, all of KITTI's frames and its 352-row crops are seen as they are, unresized.
_HEIGHTS = {"kitti": 370, "nyu": 480}
_FRAMES = {"kitti": (375, 1242), "nyu": (480, 640)}
_FARTHEST = {"kitti": 80, "nyu": 10}
_WORDS = {"kitti": "kitti|eigen", "nyu": "nyu"}
_FIX = "Name the file that the authors released. If it came as a zip archive, unpack that first."


def load_checkpoint(file: Path, device: str | None = None) -> Model:
    """Only tensors are read. They tell the network, and the file's name tells the data set."""
    architecture, theirs = _read(file)
    benchmark, is_bts = _benchmark(file), isinstance(architecture, Bts)
    # These networks do not use the mean.
    inputs, depth = Inputs(True, []), DepthRange(_FARTHEST[benchmark] / 2, _FARTHEST[benchmark])
    network = DepthNetwork(architecture, inputs.layout, depth)
    network.set_statistics(*255 * torch.tensor([IMAGENET_MEAN, IMAGENET_STD]))
    _fill(network.body, theirs, keys.bts_name if is_bts else keys.adabins_name, file)
    network.to(pick_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    focal = _BTS_KITTI_FOCAL if is_bts and benchmark == "kitti" else None
    preprocessing = Preprocessing(_HEIGHTS[benchmark], focal, {}, _FRAMES[benchmark])
    return Model(architecture, inputs, depth, preprocessing, network, UsedFrames(), UsedFrames())


def _read(file: Path) -> tuple[Architecture, dict[str, Tensor]]:
    try:
        theirs = {keys.current_name(k): v for k, v in read_torch_file(file)["model"].items()}
        is_bts = any(key.startswith(keys.BTS_ENCODER) for key in theirs)
        return keys.bts_settings(theirs) if is_bts else keys.adabins_settings(theirs), theirs
    except READ_ERRORS:
        raise DepthcueError(
            f"{file} is cut short, or is no checkpoint of BTS (with a DenseNet, ResNet or ResNeXt) "
            "or of AdaBins.",
            _FIX,
        ) from None


def _benchmark(file: Path) -> str:
    """A wrong guess would scale all depth eightfold, so no folder farther up is asked."""
    for name in file.name, file.absolute().parent.name:
        found = [key for key, words in _WORDS.items() if re.search(words, name.lower())]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise DepthcueError(
        f"The name of {file} does not tell whether it was trained on KITTI, to 80 m, or on NYU, "
        "to 10 m, and its contents do not either.",
        "Put either kitti or nyu into the file's name.",
    )


def _fill(
    body: nn.Module, theirs: keys.Tensors, their_name: Callable[[str, Tensor], str], file: Path
) -> None:
    """Every weight of ours must be in the file, and every one that they use must have a place."""
    ours = {k: v for k, v in body.state_dict().items() if not k.endswith("num_batches_tracked")}
    sources = {key: their_name(key, each) for key, each in ours.items()}
    used = {k for k in theirs if not (k.startswith(keys.UNUSED) or k.endswith("batches_tracked"))}
    for problem, unfit in [
        ("lacks", set(sources.values()) - used),
        ("has the unknown tensor", used - set(sources.values())),
        (
            "has another shape for",
            {k for key, k in sources.items() if not _fits(theirs.get(k), ours[key])},
        ),
    ]:
        if unfit:
            raise DepthcueError(
                f"{file} is not the authors' network: it {problem} {min(unfit)}.", _FIX
            )
    weights = {key: theirs[source].reshape(ours[key].shape) for key, source in sources.items()}
    body.load_state_dict(body.state_dict() | weights)


def _fits(theirs: object, ours: Tensor) -> bool:
    """One of their 1x1 convolutions is a linear layer of ours."""
    return isinstance(theirs, Tensor) and theirs.shape in (ours.shape, (*ours.shape, 1, 1))
