"""AdamW, with Muon's update (Jordan et al. 2024) for some weight matrices.

torch has a Muon of its own, but it takes no convolutions, and no other parameters beside them.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ...core.devices import mixed_precision

_MOMENTUM = 0.9
_ITERATIONS, _COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)  # of the Newton-Schulz iteration
_ADAM_SIZE = 0.2  # the usual root mean square of AdamW's update, so that one rate serves both


class AdamWithMuon(torch.optim.AdamW):
    """Groups that say `muon` step along their momentum, with its singular values set to about 1."""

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
                weight.grad = None  # so that AdamW passes it over
        return super().step(closure)


def orthogonalised(matrix: Tensor) -> Tensor:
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
