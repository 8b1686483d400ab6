"""A model before its first step: measured to fit the training frames, or taken from another run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import DepthcueError
from ...cues.inputs import Inputs
from ...datasets import Frames
from ...models import Model, load_model
from ...models.base import DepthNetwork, DepthRange, Normaliser, with_live
from ...models.live import LiveCues, LiveNetwork
from ...models.parts import Pretrained, load_live, load_pretrained
from ..data.batches import Batches, assemble
from ..recipe import Recipe

_STATISTICS_FRAMES = 64
_FARTHEST = {"kitti": 80.0, "kitti-cropped": 80.0, "vkitti2": 80.0, "nyu": 10.0, "capture": 256.0}


@dataclass(frozen=True)
class Statistics:
    """Of some training frames: each input channel's mean and deviation, and all measured depth."""

    mean: Tensor
    deviation: Tensor
    depths: Tensor


@dataclass(frozen=True)
class Start:
    """What a training takes over: a whole run, a pretrained encoder, live cues, or nothing."""

    parent: Model | None = None
    pretrained: Pretrained | None = None
    live: LiveNetwork | None = None
    learned_from: Sequence[str] = ()
    chosen_on: Sequence[str] = ()

    @property
    def inputs(self) -> Inputs | None:
        """Those that it has learned from."""
        origin = self.parent or self.pretrained
        return origin.inputs if origin else None

    @property
    def network(self) -> nn.Module | None:
        origin = self.parent or self.pretrained
        return origin.network if origin else self.live

    def continuing(self, recipe: Recipe) -> Recipe:
        """The recipe, for that network or encoder."""
        ours = recipe.architecture
        if self.parent:
            theirs = self.parent.architecture
            if ours.name != theirs.name:
                raise DepthcueError(
                    f"That run is a {theirs.name}, not a {ours.name}.",
                    f"Give --model {theirs.name}.",
                )
            return replace(recipe, architecture=theirs)
        if self.pretrained:
            return replace(recipe, architecture=self.pretrained.fitted_into(ours))
        return recipe


def load_start(recipe: Recipe, run: str | PathLike[str] | None) -> Start:
    if sum(map(bool, (run, recipe.encoder_from, recipe.live))) > 1:
        raise DepthcueError(
            "Only one of --from, --encoder-from and --live can be given.",
            "Leave the others out. A run brings its own encoder and live cues along.",
        )
    if run:
        parent = load_model(run, "cpu")
        live = parent.network.live.network if parent.network.live else None
        return Start(parent, None, live, parent.learned_from, parent.chosen_on)
    if recipe.encoder_from:
        pretrained = load_pretrained(recipe.encoder_from)
        return Start(pretrained=pretrained, learned_from=pretrained.learned_from)
    if recipe.live:
        live, scenes = load_live(recipe.live)
        return Start(live=live, learned_from=scenes)
    return Start()


def new_model(
    batches: Batches, start: Start, learned_from: list[str], chosen_on: list[str]
) -> Model:
    torch.manual_seed(batches.recipe.seed)
    architecture, inputs, parent = batches.recipe.architecture, batches.inputs, start.parent
    live = LiveCues(start.live, inputs.live, batches.optics.height) if start.live else None
    statistics = measure(batches, live)
    depth = _depth_range(statistics.depths, batches.frames)
    if parent and parent.depth.maximum >= depth.maximum:
        depth = parent.depth  # its outputs are shares of that range
    network = DepthNetwork(architecture, inputs.layout, depth, live)
    if parent:
        network.load_state_dict(parent.network.state_dict())
    elif start.pretrained:
        start.pretrained.start(network, inputs.layout)
    else:
        normalise(network, architecture.load_pretrained(network.body), inputs, statistics)
    return Model(architecture, inputs, depth, batches.optics, network, learned_from, chosen_on)


def measure(batches: Batches, live: LiveCues | None = None) -> Statistics:
    random, cpu = np.random.default_rng(0), torch.device("cpu")
    moments, depths = [], []
    for frame in batches.frames.spread(_STATISTICS_FRAMES):
        batch = assemble([batches.sample(frame, random)], batches.inputs, cpu)
        channels = with_live(batch.inputs, live)
        moments.append(torch.stack(torch.var_mean(channels, dim=(0, 2, 3), correction=0)))
        depths.append(batch.depth[(batch.depth > 0) & batch.depth.isfinite()])
    variances, means = torch.stack(moments, dim=1)
    deviation = (variances.mean(0) + means.var(0, correction=0)).sqrt()
    return Statistics(means.mean(0), deviation, torch.cat(depths))


def normalise(
    network: Normaliser, of_image: tuple[Tensor, Tensor] | None, inputs: Inputs, found: Statistics
) -> None:
    """Each input channel by its statistics, but the image as pretrained weights expect it."""
    mean, deviation = found.mean.clone(), found.deviation.clone()
    if of_image and inputs.image:
        mean[:3], deviation[:3] = of_image
    network.normalise_by(mean, deviation)


def _depth_range(measured: Tensor, frames: Frames) -> DepthRange:
    if not len(measured):
        raise DepthcueError("The training frames have no depth.", "Import them with their depth.")
    unknown = 1.25 * measured.max().item()
    farthest = max(_FARTHEST.get(each.info.source, unknown) for each in frames.sequences)
    return DepthRange(measured.clamp(max=farthest).mean().item(), farthest)
