"""The base class of tasks that train on batches of frames."""

from collections.abc import Iterator, Sequence

import torch
from torch import nn

from ...core.arrays import Rgb
from ...core.files import fingerprint
from ...datasets import Frames
from ..data.loader import BatchLoader
from ..data.samples import Batch, collate
from ..engine import Process, Task


class FrameTask(Task[Batch]):
    """A task whose batches come from a `BatchLoader`."""

    def __init__(
        self, network: nn.Module, data: BatchLoader, scored: Sequence[Frames] = ()
    ) -> None:
        """`scored` are the held-out frames that the task is validated on."""
        super().__init__(network, data.recipe, data.steps)
        self.data = data
        rows = [
            [
                (sequence.info.identity, numbers.tolist())
                for sequence, numbers in frames.rows.items()
            ]
            for frames in (data.frames, *scored)
        ]
        self._keeps_best = any(scored[: len(data.sources)]) and data.recipe.keep == "best"
        self.settings = {
            "inputs": data.inputs.label,
            "cues": {cue.letter: cue.fingerprint for cue in data.inputs.cues},
            "frames": fingerprint(rows),
        }
        locations = [source.dataset.location for source in data.sources]
        self.notes = {"dataset": locations[0], "datasets": locations}
        if len(locations) > 1:
            self.settings["shares"] = [round(source.share, 6) for source in data.sources]

    def encoder(self) -> nn.Module | None:
        return self.network.get_submodule("encoder")

    def batches(self, steps: range, process: Process) -> Iterator[list[Batch]]:
        return self.data.on_device(steps, process.device, process.rank, process.world_size)

    def count_samples(self, batch: Batch) -> int:
        return len(batch.frames)

    def describe_batch(self, batch: Batch) -> str:
        return f"frames {', '.join(frame.id for frame in batch.frames)}"

    def start_message(self, process: Process) -> str:
        frames, (height, width) = self.data.frames, self.data.crop
        missing = f" ({frames.missing} more are missing from the data set)" * bool(frames.missing)
        processes = f" x {process.world_size}" * (process.world_size > 1)
        shares = ", ".join(f"{each.share:.0%} from {each.name}" for each in self.data.sources)
        missing += f" ({shares})" * (len(self.data.sources) > 1)
        kept = "weights with the best validation score" if self._keeps_best else "final weights"
        return (
            f"Training for {self.steps} steps with batch size {self.recipe.batch_size} on "
            f"{len(frames)} frames{missing}, at {width}x{height} on "
            f"{process.device.type}{processes}. The {kept} will be kept."
        )

    @torch.inference_mode()
    def preview(self) -> Rgb:
        device = next(self.eval().parameters()).device
        return self.draw(collate([self.data.draw(0)], self.data.inputs, device))

    def draw(self, batch: Batch) -> Rgb:
        """Draw the network's output for the first frame of a batch."""
        raise NotImplementedError
