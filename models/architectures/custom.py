"""A user's own network, from a Python file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from ...core.errors import DepthcueError, first_line
from ...core.settings import setting
from ...core.user_code import UserCode, read_user_code
from ..base import Architecture, ChannelLayout, DepthNetwork, DepthRange, Example, Prediction
from .presets import SMALL, published

PRESETS = published(
    {"batch_size": 8, "learning_rate": 3e-4, "epochs": 25, "schedule": "cosine", "clip": 35}
) | {"small": SMALL}
LOADED_NETWORKS: dict[tuple[Path, str], UserCode] = {}  # filled by `load_network`

_REQUIREMENTS = (
    "Write an nn.Module whose constructor takes the number of input channels, and which maps B x "
    "C x H x W inputs of any size to positive depth of shape B x 1 x H x W."
)


@dataclass(frozen=True)
class Custom(Architecture):
    """The architecture that wraps a user's `nn.Module`."""

    name = "custom"
    has_unused_parameters = True

    code: str = setting("", "The network's class, as FILE.py:Class.")
    digest: str = setting("", "A hash of the network's file. Training fills this in.")

    def resolved(self) -> Self:
        return replace(self, digest=load_network(self.code).digest) if self.code else self

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        """Build from code that the user has loaded. A stored run never causes code to be loaded."""
        same_name = [
            code for code in LOADED_NETWORKS.values() if self.code.endswith(f":{code.name}")
        ]
        matches = [code for code in same_name if code.digest == self.digest][:1] or same_name
        if len(matches) != 1:
            raise DepthcueError(
                f"This network is defined in your own code, {self.code or 'FILE.py:Class'}, which "
                "is never loaded automatically.",
                f"Add --plugin {self.code}, and load no other class of that name."
                if self.code
                else "Pass --model FILE.py:Class.",
            )
        try:
            return _Adapter(matches[0].value(sum(layout.values())), self.code)
        except TypeError as error:
            raise DepthcueError(f"{self.code} cannot be built: {error}.", _REQUIREMENTS) from error

    def get_encoder(self, body: nn.Module) -> nn.Module | None:
        return super().get_encoder(body.get_submodule("network"))

    @torch.no_grad()
    def initialise_from_data(self, network: DepthNetwork, examples: Iterable[Example]) -> None:
        network.eval()(next(iter(examples)).inputs)  # fail before anything is written


def load_network(name: str) -> UserCode:
    """Load a class given as `FILE.py:Class`, so that runs that use it can be trained and opened."""
    code = read_user_code(name)
    if not (isinstance(code.value, type) and issubclass(code.value, nn.Module)):
        raise DepthcueError(f"{name} is not a subclass of torch.nn.Module.", _REQUIREMENTS)
    LOADED_NETWORKS[Path(code.path).resolve(), code.name] = code
    return code


class _Adapter(nn.Module):
    """Checks the output of a user's network, and turns its errors into clear messages."""

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network, self._name = network, name

    def forward(self, inputs: Tensor) -> Prediction:
        shape = list(inputs.shape)
        try:
            depth = self.network(inputs.contiguous())  # many networks call .view on it
        except (RuntimeError, ValueError, TypeError) as error:
            if "memory" in str(error):
                raise  # the training loop explains out-of-memory errors
            raise DepthcueError(
                f"{self._name} fails on inputs of shape {shape}: {first_line(error)}", _REQUIREMENTS
            ) from error
        found = list(depth.shape) if isinstance(depth, Tensor) else type(depth).__name__
        if found != [shape[0], 1, *shape[2:]]:
            raise DepthcueError(
                f"{self._name} returns {found} for inputs of shape {shape}.", _REQUIREMENTS
            )
        return Prediction(depth.float())
