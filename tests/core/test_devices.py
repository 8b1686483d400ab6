import torch

from depthcue.core.devices import has_bfloat16, needs_loss_scaling


def test_each_gpu_is_asked_for_its_own_precision(monkeypatch):
    capabilities = [(7, 5), (8, 0), (9, 0)]  # NVIDIA's T4, A100 and H100
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: capabilities[gpu.index])
    gpus = [torch.device("cuda", number) for number in range(3)]
    assert [*map(has_bfloat16, gpus)] == [False, True, True]
    assert [*map(needs_loss_scaling, gpus)] == [True, False, False]
