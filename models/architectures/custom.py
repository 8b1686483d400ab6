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
NAMED: dict[tuple[Path, str], UserCode] = {}  # the networks that this process was told to load

_FORM = (
    "Write an nn.Module that is built from its number of channels, and that maps "
    "B x C x H x W of any size to positive depth, B x 1 x H x W."
)


@dataclass(frozen=True)
class Custom(Architecture):
    name = "custom"
    has_unused_parameters = True

    code: str = setting("", "The network's class, as FILE.py:Class.")
    digest: str = setting("", "Names the contents of that file. Training fills it in.")

    def resolved(self) -> Self:
        return replace(self, digest=load_network(self.code).digest) if self.code else self

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        """A stored run says which code it needs, but only code that the user named is taken."""
        alike = [code for code in NAMED.values() if self.code.endswith(f":{code.name}")]
        fitting = [code for code in alike if code.digest == self.digest][:1] or alike
        if len(fitting) != 1:
            raise DepthcueError(
                f"This network is your own code, {self.code or 'FILE.py:Class'}, "
                "which is loaded only when you name it.",
                f"Add --plugin {self.code}, for that one file." if self.code else "Give --model.",
            )
        try:
            return _Adapter(fitting[0].value(sum(layout.values())), self.code)
        except TypeError as error:
            raise DepthcueError(f"{self.code} cannot be built: {error}.", _FORM) from error

    def get_encoder(self, body: nn.Module) -> nn.Module | None:
        return super().get_encoder(body.get_submodule("network"))

    @torch.no_grad()
    def initialise_from_data(self, network: DepthNetwork, examples: Iterable[Example]) -> None:
        network.eval()(next(iter(examples)).inputs)  # a mistake shows before anything is written


def load_network(name: str) -> UserCode:
    """Make the class of `mine.py:Net` known, so that runs of it can be trained and opened."""
    code = read_user_code(name)
    if not (isinstance(code.value, type) and issubclass(code.value, nn.Module)):
        raise DepthcueError(f"{name} is not a subclass of torch.nn.Module.", _FORM)
    NAMED[Path(code.path).resolve(), code.name] = code
    return code


class _Adapter(nn.Module):
    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        self.network, self._name = network, name

    def forward(self, inputs: Tensor) -> Prediction:
        shape = list(inputs.shape)
        try:
            depth = self.network(inputs.contiguous())  # many networks call .view on it
        except (RuntimeError, ValueError, TypeError) as error:
            if "memory" in str(error):
                raise  # the training loop knows what to advise
            raise DepthcueError(
                f"{self._name} fails on inputs of shape {shape}: {first_line(error)}", _FORM
            ) from error
        found = list(depth.shape) if isinstance(depth, Tensor) else type(depth).__name__
        if found != [shape[0], 1, *shape[2:]]:
            raise DepthcueError(f"{self._name} gives {found} for inputs of shape {shape}.", _FORM)
        return Prediction(depth.float())
