"""Scoring and drawing a depth network while it trains."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...core.arrays import Rgb
from ...core.errors import DepthcueError
from ...core.geometry import scale_to_median
from ...cues.storage import CueReader
from ...datasets import Frames
from ...evaluation.metrics import METRICS, MetricAccumulator, require_scored, valid_pixels
from ...evaluation.predictors import from_model
from ...evaluation.protocols import Protocol, named_protocol, protocol_for
from ...evaluation.reports.pictures import colour_depth, colour_scale_for, display_depth, image_grid
from ...evaluation.scoring import accumulate_metrics, true_depth
from ...models import Model
from ..data.sources import DataSource, require_all_shards
from ..engine import Process
from ..engine.run_folder import LogEntry

_VALIDATION_FRAMES = 200
_PREVIEW_FRAMES = 3


@dataclass(frozen=True)
class _Part:
    """Frames of one data set that are scored in the same way."""

    name: str
    share: float
    frames: Frames
    cues: CueReader
    protocol: Protocol


class Validator:
    """Scores a model on the splits in `roles`: "val", and optionally "test" for the log only."""

    def __init__(
        self,
        model: Model,
        sources: Sequence[DataSource],
        roles: Sequence[str],
        protocol: str | None,
    ) -> None:
        self._model = model
        self.frames = [each.held_out[role] for role in roles for each in sources]
        self._parts = {
            role: [part for each in sources for part in self._parts_of(each, role, protocol)]
            for role in roles
        }
        self._shown = [
            (frame, CueReader(each.dataset, model.inputs.cues, frames))
            for each in sources
            for frames in [each.held_out["val"] or each.frames]
            for frame in frames.evenly_spaced(max(1, _PREVIEW_FRAMES // len(sources)))
        ]

    def score(self, process: Process) -> list[LogEntry]:
        """Return a log entry for each role, with metrics averaged by the data sets' weights."""
        entries = []
        for role, parts in self._parts.items():
            accumulators = [self._accumulate(part, role, process) for part in parts]
            entry: LogEntry = defaultdict(float)
            for part, accumulator in zip(parts, accumulators, strict=True):
                for name in METRICS:
                    entry[name] += accumulator.metrics[name] * (
                        part.share / sum(p.share for p in parts)
                    )
                entry["frames"] += accumulator.frames
                if len(parts) > 1 or part.name.endswith("(aligned)"):
                    entry[f"abs_rel/{part.name}"] = accumulator.metrics["abs_rel"]
            entries += [{f"{role}_{name}": value for name, value in entry.items()}] * bool(parts)
        return entries

    def preview(self) -> Rgb:
        """Draw a few frames with their predicted and true depth."""
        rows, scale = [], colour_scale_for([frame for frame, _ in self._shown])
        for frame, cues in self._shown:
            depth = from_model("", self._model, cues, named_protocol("full")).estimate(frame).depth
            if not (self._model.depth.is_metric and frame.sequence.info.is_metric):
                depth = scale_to_median(depth, math.sqrt(scale.near * scale.far))
            truth = colour_depth(display_depth(frame), scale, 256)
            rows.append([frame.rgb, scale.colour(depth), truth])
        titles = ["image", f"predicted from {self._model.inputs.label}", "truth"]
        return scale.with_legend(image_grid(titles, rows))

    def _accumulate(self, part: _Part, role: str, process: Process) -> MetricAccumulator:
        """Divide the frames among the processes, and merge their scores."""
        chosen = part.frames.evenly_spaced(
            _VALIDATION_FRAMES if role == "val" else len(part.frames)
        )
        predictor = from_model(role, self._model, part.cues, part.protocol)
        local = accumulate_metrics(
            predictor, chosen[process.rank :: process.world_size], part.protocol
        )
        first, *others = process.all_gather(local)
        totals = sum((each.totals for each in others), first.totals)
        frames = sum((each.frames for each in others), first.frames)
        return require_scored(MetricAccumulator(local.pooled, totals, frames), part.protocol)

    def _parts_of(
        self, source: DataSource, role: str, protocol_name: str | None
    ) -> Iterator[_Part]:
        held_out = source.held_out[role]
        require_all_shards(held_out)
        kinds = held_out.group_by(lambda info: (protocol_name or info.protocol, info.is_metric))
        for (name, is_metric), frames in kinds.items():
            protocol = protocol_for(frames, name)
            depths = (
                true_depth(each, protocol) for each in frames.evenly_spaced(_VALIDATION_FRAMES)
            )
            if not any(len(valid_pixels(each, each, protocol, "")[1]) for each in depths):
                raise DepthcueError(
                    f"No {role} frame has depth inside the crop and range of the protocol "
                    f"{protocol.name}.",
                    "Choose another --protocol, or hold out other scenes.",
                )
            is_aligned = not (is_metric and self._model.depth.is_metric)
            label = source.name + f", {name}" * (len(kinds) > 1) + " (aligned)" * is_aligned
            cues = CueReader(source.dataset, self._model.inputs.cues, frames)
            yield _Part(label, source.share * len(frames) / len(held_out), frames, cues, protocol)
