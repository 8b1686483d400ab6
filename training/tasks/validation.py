"""Scoring and drawing a network while it trains."""

from collections.abc import Mapping

from ...core.arrays import Rgb
from ...core.errors import DepthcueError
from ...cues.storage import CueReader
from ...datasets import Frames
from ...evaluation.metrics import Tally, counted_pixels, require_scored
from ...evaluation.pictures import colour_depth, sheet, with_depth_scale
from ...evaluation.predictors import of_model
from ...evaluation.protocols import named_protocol, usual_protocols
from ...evaluation.scoring import tally_frames
from ...models import Model
from ..data.sources import Source, require_whole
from ..engine import Process

_VALIDATION_FRAMES = 200
_PREVIEW_FRAMES = 3


class Validation:
    """`held_out` maps "val", and "test" if it is watched, to frames. Only "val" may choose."""

    def __init__(
        self,
        model: Model,
        source: Source,
        held_out: Mapping[str, Frames],
        protocol: str | None,
    ) -> None:
        self._model, self._held_out = model, {role: each for role, each in held_out.items() if each}
        store, training, self.frames = source.dataset, source.frames, list(held_out.values())
        for frames in self.frames:
            require_whole(frames)
        self._shown = self._held_out.get("val", training)
        self._cues = {
            each: CueReader(store, model.inputs.cues, each)
            for each in {self._shown, *self._held_out.values()}
        }
        usual = usual_protocols(next(iter(self._held_out.values()), training))
        self._protocol = named_protocol(protocol or (usual.pop() if len(usual) == 1 else "full"))
        for role, frames in self._held_out.items():
            depths = (frame.depth for frame in frames.spread(_VALIDATION_FRAMES))
            if not any(len(counted_pixels(each, each, self._protocol, "")[1]) for each in depths):
                raise DepthcueError(
                    f"No {role} frame has depth that the protocol {self._protocol.name} counts.",
                    "Choose another --protocol, or hold out other scenes.",
                )

    def score(self, process: Process) -> list[dict[str, float]]:
        """Each process takes its own frames, so none is scored twice."""
        entries = []
        for role, frames in self._held_out.items():
            chosen = frames.spread(_VALIDATION_FRAMES if role == "val" else len(frames))
            predictor = of_model(role, self._model, self._cues[frames], self._protocol)
            own = tally_frames(predictor, chosen[process.rank :: process.count], self._protocol)
            parts = process.gather(own)
            totals = sum((each.totals for each in parts[1:]), parts[0].totals)
            tally = require_scored(
                Tally(own.pooled, totals, sum(each.frames for each in parts)), self._protocol
            )
            entries.append(
                {f"{role}_{k}": v for k, v in {**tally.metrics, "frames": tally.frames}.items()}
            )
        return entries

    def preview(self) -> Rgb:
        predictor = of_model("", self._model, self._cues[self._shown], named_protocol("full"))
        rows = [
            [
                frame.rgb,
                colour_depth(predictor.estimate(frame).depth),
                colour_depth(frame.depth, 256),
            ]
            for frame in self._shown.spread(_PREVIEW_FRAMES)
        ]
        return with_depth_scale(
            sheet(["image", f"predicted from {self._model.inputs.label}", "truth"], rows)
        )
