"""An encoder from `depthcue pretrain`: saving it, loading it, and starting a network from it."""

from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ..core.errors import DepthcueError
from ..core.tensor_files import strip_prefix
from ..cues.inputs import Inputs
from ..datasets.leaks import UsedFrames
from .architectures.adabins import AdaBins
from .architectures.binsformer import BinsFormer
from .architectures.bts import Bts
from .architectures.masked import MaskedNetwork
from .base import Architecture, ChannelLayout, DepthNetwork
from .layers.encoders import PyramidArchitecture, first_convolution
from .saving import (
    ENCODER_FILE,
    describe_inputs,
    read_result,
    restore_architecture,
    restore_inputs,
    restore_seen,
)

_ENCODER_SETTINGS = "encoder", "pretrained", "weights", "first_layer", "swin_pads_first"


@dataclass(frozen=True, eq=False)
class PretrainedEncoder:
    """A pretrained encoder, with the inputs and the normalisation that it expects."""

    architecture: PyramidArchitecture
    inputs: Inputs
    network: MaskedNetwork
    learned_from: UsedFrames

    def apply_to(self, architecture: Architecture) -> Architecture:
        """Return the architecture with this encoder's settings."""
        settings = {name: getattr(self.architecture, name) for name in _ENCODER_SETTINGS}
        return replace(require_pretrainable(architecture), **settings)

    def initialise(self, network: DepthNetwork, layout: ChannelLayout) -> None:
        """Copy the encoder's weights into a network whose inputs are `layout`.

        If that is a subset of the pretraining inputs, the encoder behaves as if the rest were
        masked.
        """
        kept = torch.tensor([k in layout for k, n in self.inputs.layout.items() for _ in range(n)])
        name, first = first_convolution(self.network.encoder)
        tensors = self.network.encoder.state_dict() | {f"{name}.weight": first.weight[:, kept]}
        network.body.get_submodule("encoder").load_state_dict(tensors)
        network.set_statistics(self.network.mean[kept, 0, 0], self.network.deviation[kept, 0, 0])


def require_pretrainable(architecture: Architecture) -> PyramidArchitecture:
    """Return the architecture, or raise an error if its encoder cannot be pretrained."""
    if not isinstance(architecture, Bts | AdaBins | BinsFormer):
        raise DepthcueError(
            f"The model {architecture.name} cannot use an encoder from `depthcue pretrain`.",
            "Pass --model bts, adabins, binsformer or bfn.",
        )
    if isinstance(architecture, AdaBins) and architecture.stacks:
        raise DepthcueError(
            "This model has extra layers for the cues A and F. They change what the encoder "
            "sees, so it cannot use one from `depthcue pretrain`.",
            "Pass --set stacks=false.",
        )
    return architecture


def describe_pretrained_encoder(
    pretrained: PretrainedEncoder,
) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """Return the tensors and JSON data that are saved beside the encoder's weights."""
    tensors, inputs = describe_inputs(pretrained.inputs)
    description = {
        "model": pretrained.architecture.name,
        "architecture": asdict(pretrained.architecture),
        "learned_from": pretrained.learned_from.to_plain(),
    }
    return tensors, description | inputs


def load_pretrained_encoder(folder: str | PathLike[str]) -> PretrainedEncoder:
    """Load the encoder that `depthcue pretrain` saved in a folder."""
    tensors, saved = read_result(Path(folder), ENCODER_FILE)
    architecture = restore_architecture(saved)
    assert isinstance(architecture, PyramidArchitecture)
    inputs = restore_inputs(tensors, saved)
    network = MaskedNetwork(architecture, inputs.layout)
    network.load_state_dict(strip_prefix("network", tensors))
    return PretrainedEncoder(
        architecture, inputs, network, restore_seen(saved["learned_from"], folder)
    )
