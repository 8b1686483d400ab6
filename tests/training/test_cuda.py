"""Training on CUDA: on a fake GPU, which catches mixed devices, and on any real one."""

import pytest
import torch

from depthcue.core.devices import mixed_precision
from depthcue.cues.inputs import Inputs
from depthcue.models.catalogue import MODELS
from depthcue.training.data.loader import BatchLoader
from depthcue.training.data.samples import collate, group_by_size
from depthcue.training.data.sources import open_sources, stored_cues
from depthcue.training.data.whole_frames import WholeFrameLoader
from depthcue.training.losses import LOSSES
from depthcue.training.tasks import initialisation
from depthcue.training.tasks.depth import DepthTask
from depthcue.training.tasks.validation import Validator

OURS = [name for name in MODELS if name not in ("transformers", "custom")]
CASES = [*((model, None) for model in OURS), ("adabins", "+".join(LOSSES.keys() - {"sky"}))]


@pytest.fixture(scope="module")
def sources(trained, folder_set, rooms, tmp_path_factory):
    from depthcue.cues import extract_cues

    unscaled = folder_set(tmp_path_factory.mktemp("cuda"), rooms(), depth_scale="unknown")
    extract_cues(unscaled, "B")
    return open_sources([trained.dataset, unscaled], "train", [1, 1])


@pytest.fixture(params=CASES, ids=lambda case: case[0] + " with every loss" * bool(case[1]))
def task(request, sources, small_recipe, monkeypatch):
    monkeypatch.setattr(initialisation, "_STATISTICS_FRAMES", 2)
    model, loss = request.param
    recipe = small_recipe(model, loss=loss, rotation=2, brightness=0.2)
    inputs = Inputs.of_dataset("IB", sources[0].dataset)
    data = (WholeFrameLoader if model == "dino" else BatchLoader)(
        sources, inputs, stored_cues(sources, inputs.cues), recipe
    )
    model = initialisation.new_model(data, initialisation.StartingPoint(), [], [])
    return DepthTask(model, data, Validator(model, sources, [], None))


def samples_of(task):
    return group_by_size(task.data.draw(number) for number in range(4))[0]


def test_a_batch_and_its_loss_stay_on_the_gpu(task, fake_gpu):
    samples, gpu = samples_of(task), torch.device("cuda")
    with fake_gpu():
        task.to(gpu)
        with mixed_precision(gpu), torch.no_grad():
            terms = task(collate(samples, task.data.inputs, gpu))
    assert {(each.device.type, each.dtype) for each in terms.values()} == {("cuda", torch.float32)}


def test_the_fake_gpu_notices_a_tensor_that_was_left_behind(fake_gpu):
    with fake_gpu(), pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_the_gpu_gives_the_loss_and_gradient_of_the_cpu(task):
    found = []
    for device in map(torch.device, ("cpu", "cuda")):
        task.eval().to(device).zero_grad()
        loss = task(collate(samples_of(task), task.data.inputs, device))["total"]
        loss.backward()
        gradients = [p.grad.flatten() for p in task.parameters() if p.grad is not None]
        found.append((loss.item(), torch.cat(gradients).cpu()))
    (cpu_loss, cpu_gradient), (loss, gradient) = found
    assert loss == pytest.approx(cpu_loss, rel=0.01)
    assert (gradient - cpu_gradient).norm() < 0.05 * cpu_gradient.norm()
