import torch

from depthcue.training.engine.muon import AdamWithMuon


def test_it_steps_as_torchs_muon_does_and_leaves_the_rest_to_adamw():
    torch.manual_seed(0)
    start = [torch.randn(16, 8, 3, 3), torch.randn(16)]
    ours = [each.clone().requires_grad_() for each in start]
    theirs = [start[0].flatten(1).clone().requires_grad_(), start[1].clone().requires_grad_()]
    rates = {"lr": 0.01, "weight_decay": 0.1}
    optimisers = [
        AdamWithMuon(
            [{"params": ours[:1], "muon": True}, {"params": ours[1:], "muon": False}], **rates
        ),
        torch.optim.Muon(theirs[:1], momentum=0.9, adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW(theirs[1:], **rates),
    ]
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone().view_as(other)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours[0].flatten(1) - theirs[0]).norm() < 0.05 * (ours[0] - start[0]).norm()
    assert torch.allclose(ours[1], theirs[1])
