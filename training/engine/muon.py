"""AdamW, with the Muon update (Jordan et al. 2024) for selected weight matrices.

`torch.optim.Muon` does not accept convolution weights, or other parameters in the same optimiser.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ...core.devices import mixed_precision

_MOMENTUM = 0.9
_ITERATIONS, _COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)  # of the Newton-Schulz iteration
_ADAM_SIZE = 0.2  # the typical RMS of an AdamW update, so that one rate suits both


class AdamWithMuon(torch.optim.AdamW):
    """AdamW in which parameter groups with `muon=True` use orthogonalised momentum instead."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"] if group["muon"] else ():
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state |= {"step": torch.zeros(()), "exp_avg": torch.zeros_like(weight)}
                momentum = state["exp_avg"].lerp_(weight.grad, 1 - _MOMENTUM)
                update = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                rate = group["lr"] * _ADAM_SIZE * math.sqrt(max(update.shape))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=rate)
                weight.grad = None  # so that AdamW skips it
        return super().step(closure)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring all singular values of a matrix close to 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    first, second, third = _COEFFICIENTS
    x = matrix / (matrix.norm() + 1e-12)
    with mixed_precision(matrix.device):
        for _ in range(_ITERATIONS):
            gram = x @ x.T
            x = torch.addmm(
                x, torch.addmm(gram, gram, gram, beta=second, alpha=third), x, beta=first
            )
    return x.float()
