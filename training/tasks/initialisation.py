"""Initialising a model, either from statistics of the training frames or from an earlier model."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from os import PathLike

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import DepthcueError
from ...core.geometry import scale_to_median
from ...cues.inputs import Inputs
from ...datasets import Frames
from ...datasets.leaks import UsedFrames
from ...models import Model, load_model
from ...models.architectures.live import LiveCues, LiveNetwork
from ...models.architectures.transformers import TransformersArchitecture, transformers_architecture
from ...models.base import DepthNetwork, DepthRange, Example, Normaliser, append_live_cues
from ...models.formats import is_transformers_model
from ...models.pretrained_encoder import PretrainedEncoder, load_pretrained_encoder
from ...models.saving import load_live
from ..data.loader import BatchLoader
from ..data.ranges import depth_range, metric_frames
from ..data.samples import Batch, collate
from ..losses import supervises_scale
from ..recipe import Recipe

_STATISTICS_FRAMES = 64


@dataclass(frozen=True)
class Statistics:
    """Each input channel's mean and standard deviation, and a flat sample of depths in metres."""

    mean: Tensor
    deviation: Tensor
    depths: Tensor


@dataclass(frozen=True)
class StartingPoint:
    """What training starts from: a run, a transformers model, an encoder, live cues or nothing."""

    parent: Model | None = None
    pretrained: PretrainedEncoder | None = None
    live: LiveNetwork | None = None
    learned_from: UsedFrames = field(default_factory=UsedFrames)
    chosen_on: UsedFrames = field(default_factory=UsedFrames)
    transformers: TransformersArchitecture | None = None

    @property
    def inputs(self) -> Inputs | None:
        """The inputs that the parent run or pretrained encoder was trained with."""
        origin = self.parent or self.pretrained
        return origin.inputs if origin else None

    @property
    def network(self) -> nn.Module | None:
        origin = self.parent or self.pretrained
        return origin.network if origin else self.live

    def adapt_recipe(self, recipe: Recipe) -> Recipe:
        """Return the recipe with the architecture of the network or encoder to start from."""
        new = recipe.architecture
        if old := self.parent.architecture if self.parent else self.transformers:
            if new.name != old.name:
                raise DepthcueError(
                    f"The model to start from has the architecture {old.name}, but {new.name} was "
                    "requested.",
                    f"Leave out --model, or pass --model {old.name}.",
                )
            if self.transformers and "output" in recipe.explicit:
                old = replace(self.transformers, output=recipe.settings["output"])
            return replace(recipe, architecture=old)
        if self.pretrained:
            return replace(recipe, architecture=self.pretrained.apply_to(new))
        return recipe


def load_starting_point(recipe: Recipe, run: str | PathLike[str] | None) -> StartingPoint:
    """Load the model named by `run`, or the encoder or live cues that the recipe names."""
    if sum(map(bool, (run, recipe.encoder_from, recipe.live))) > 1:
        raise DepthcueError(
            "Only one of --from, --encoder-from and --live can be given.",
            "Leave out the others. A run given as --from already includes its encoder and live "
            "cues.",
        )
    if run and is_transformers_model(run):
        return StartingPoint(transformers=transformers_architecture(os.fspath(run)))
    if run:
        parent = load_model(run, "cpu")
        live = parent.network.live.network if parent.network.live else None
        return StartingPoint(parent, None, live, parent.learned_from, parent.chosen_on)
    if recipe.encoder_from:
        pretrained = load_pretrained_encoder(recipe.encoder_from)
        return StartingPoint(pretrained=pretrained, learned_from=pretrained.learned_from)
    if recipe.live:
        live, seen = load_live(recipe.live)
        return StartingPoint(live=live, learned_from=seen)
    return StartingPoint()


def new_model(
    data: BatchLoader, start: StartingPoint, learned_from: UsedFrames, chosen_on: UsedFrames
) -> Model:
    """Build the model for the first training step, recording the frames that it will have seen."""
    torch.manual_seed(data.recipe.seed)
    architecture, inputs, parent = data.recipe.architecture, data.inputs, start.parent
    live = LiveCues(start.live, inputs.live, data.preprocessing.height) if start.live else None
    statistics = measure_statistics(data, live)
    depth = depth_range(data.frames, data.preprocessing, statistics.depths)
    if not supervises_scale(data.recipe.loss):
        depth = replace(depth, is_metric=False)
    depth = _fine_tuning_range(depth, parent.depth) if parent else depth
    network = DepthNetwork(architecture, inputs.layout, depth, live)
    if parent:
        network.copy_weights_from(parent.network)
    elif start.pretrained:
        start.pretrained.initialise(network, inputs.layout)
    else:
        normalise(network, architecture.load_pretrained(network.body), inputs, statistics)
        architecture.initialise_from_data(network, _examples(data, depth))
    return Model(architecture, inputs, depth, data.preprocessing, network, learned_from, chosen_on)


def measure_statistics(data: BatchLoader, live: LiveCues | None = None) -> Statistics:
    """Measure the inputs and the depth on a sample of the training frames."""
    moments, depths = [], [torch.empty(0)]
    metric = metric_frames(data.frames)
    for batch in _sample_batches(data, data.frames):
        channels = append_live_cues(batch.inputs, live)
        moments.append(torch.stack(torch.var_mean(channels, dim=(0, 2, 3), correction=0)))
        depths.append(batch.depth)
    if len(metric) < len(data.frames):
        depths[1:] = [batch.depth for batch in _sample_batches(data, metric)]
    variances, means = torch.stack(moments, dim=1)
    deviation = (variances.mean(0) + means.var(0, correction=0)).sqrt()
    measured = [each[(each > 0) & each.isfinite()] for each in depths]
    return Statistics(means.mean(0), deviation, torch.cat(measured))


def _sample_batches(data: BatchLoader, frames: Frames) -> Iterator[Batch]:
    random, cpu = np.random.default_rng(0), torch.device("cpu")
    for frame in frames.evenly_spaced(_STATISTICS_FRAMES):
        yield collate([data.sample(frame, random)], data.inputs, cpu)


def _examples(data: BatchLoader, depth: DepthRange) -> Iterator[Example]:
    """Yield frames in random order, using only those with metric depth if there are any."""
    frames, random = metric_frames(data.frames) or data.frames, np.random.default_rng(0)
    for index in random.permutation(len(frames)):
        batch = collate([data.sample(frames[index], random)], data.inputs, torch.device("cpu"))
        scaled = scale_to_median(batch.depth.numpy(), depth.mean)
        yield Example(
            batch.inputs,
            batch.depth / batch.focal_ratio if frames.is_metric else torch.tensor(scaled),
        )


def normalise(
    network: Normaliser,
    image_statistics: tuple[Tensor, Tensor] | None,
    inputs: Inputs,
    statistics: Statistics,
) -> None:
    """Set the input normalisation. `image_statistics`, from pretrained weights, overrides RGB's."""
    mean, deviation = statistics.mean.clone(), statistics.deviation.clone()
    if image_statistics and inputs.image:
        mean[:3], deviation[:3] = image_statistics
    network.set_statistics(mean, deviation)


def _fine_tuning_range(new: DepthRange, old: DepthRange) -> DepthRange:
    """Extend the parent's range if needed. The network keeps the range that it was built for."""
    if new.maximum <= old.maximum or not new.is_metric:
        return replace(old, is_metric=new.is_metric)
    built_for = old.built_for or old.maximum
    return replace(old, maximum=new.maximum, is_metric=True, built_for=built_for)
