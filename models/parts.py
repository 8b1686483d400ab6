"""What is trained without depth, for a depth network to take in: live cues, and an encoder."""

from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from pathlib import Path

from ..core.errors import DepthcueError
from ..core.settings import build, look_up
from ..core.tensor_files import prefixed, under, write_tensors
from ..cues.inputs import Inputs
from .base import Architecture, DepthNetwork
from .encoders import WithEncoder
from .live import LiveNetwork
from .masked import MaskedNetwork
from .saving import (
    ARCHITECTURES,
    ENCODER_FILE,
    LIVE_FILE,
    describe_inputs,
    describe_live,
    read_result,
    restore_inputs,
    restore_live,
)

_OF_THE_ENCODER = {"encoder", "pretrained", "weights", "first_layer", "blocks"}


def save_live(network: LiveNetwork, learned_from: list[str], path: Path) -> None:
    write_tensors(
        path, network.state_dict(), describe_live(network) | {"learned_from": learned_from}
    )


def load_live(folder: str | PathLike[str]) -> tuple[LiveNetwork, list[str]]:
    """What `cues fit live` made, and the scenes that it learned from."""
    tensors, saved = read_result(Path(folder), LIVE_FILE)
    network = restore_live(saved)
    network.load_state_dict(tensors)
    return network, saved["learned_from"]


@dataclass(frozen=True, eq=False)
class Pretrained:
    """What `pretrain` made: an encoder, with the cues and the normalisation that it expects."""

    architecture: WithEncoder
    inputs: Inputs
    network: MaskedNetwork
    learned_from: list[str]

    def fitted_into(self, architecture: Architecture) -> Architecture:
        theirs = self.architecture
        ours, wanted = ({f.name for f in fields(each)} for each in (architecture, theirs))
        if ours & _OF_THE_ENCODER != wanted & _OF_THE_ENCODER:
            raise self._misfit()
        return replace(architecture, **{k: getattr(theirs, k) for k in ours & _OF_THE_ENCODER})

    def start(self, network: DepthNetwork) -> None:
        try:
            network.body.get_submodule("encoder").load_state_dict(self.network.encoder.state_dict())
        except RuntimeError:
            raise self._misfit() from None
        network.normalise_by(self.network.mean.flatten(), self.network.deviation.flatten())

    def _misfit(self) -> DepthcueError:
        name = self.architecture.name
        return DepthcueError(
            "That pretrained encoder does not fit this model.",
            f"Give --model {name}, or pretrain one with this --model. auty's stacks take none.",
        )


def save_pretrained(pretrained: Pretrained, path: Path) -> None:
    tensors, inputs = describe_inputs(pretrained.inputs)
    description = {
        "model": pretrained.architecture.name,
        "architecture": asdict(pretrained.architecture),
        "learned_from": pretrained.learned_from,
    }
    tensors |= prefixed("network", pretrained.network.state_dict())
    write_tensors(path, tensors, description | inputs)


def load_pretrained(folder: str | PathLike[str]) -> Pretrained:
    tensors, saved = read_result(Path(folder), ENCODER_FILE)
    architecture = build(look_up(ARCHITECTURES, saved["model"], "model"), saved["architecture"])
    assert isinstance(architecture, WithEncoder)
    inputs = restore_inputs(tensors, saved)
    network = MaskedNetwork(architecture, inputs.layout)
    network.load_state_dict(under("network", tensors))
    return Pretrained(architecture, inputs, network, saved["learned_from"])
