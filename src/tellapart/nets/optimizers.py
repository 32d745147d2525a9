"""The optimisers: SGD with momentum, AdamW, and Muon for convolutions with AdamW for the rest."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

RATES = {"muon": 0.01, "adamw": 0.003, "sgd": 0.1}
DECAYS = {"muon": 0.05, "adamw": 0.05, "sgd": 5e-4}
_MOMENTUM = 0.9
_NEWTON_SCHULZ, _ROUNDS = (3.4445, -4.7750, 2.0315), 3
_FEWEST_FOR_MUON = 8


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values moved towards 1, by Newton-Schulz rounds."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-12)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ROUNDS):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide.T if is_tall else wide


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al. 2024), and scaled to AdamW's step length.

    `torch.optim.Muon` takes no convolutions, and computes in bf16 even where that is far slower.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                # With channels last, as the weights are stored, the matrix needs no copy.
                ahead = weight.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)
                update = orthogonalised(ahead.flatten(1))
                length = 0.2 * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.permute(0, 2, 3, 1).sub_(
                    update.reshape(ahead.shape), alpha=length * group["lr"]
                )


def optimizers_for(
    network: nn.Module, kind: str, weight_decay: float, shares: Mapping[str, float]
) -> list[Optimizer]:
    """``shares`` gives some parameters, by name, a multiple of the rate: their group's "share"."""
    groups: dict[bool, dict[tuple[float, float], list[Tensor]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            is_muon = (
                kind == "muon" and weight.ndim == 4 and min(weight.shape[:2]) >= _FEWEST_FOR_MUON
            )
            decay = weight_decay if weight.ndim > 1 and name.endswith("weight") else 0.0
            groups[is_muon][shares.get(name, 1.0), decay].append(weight)
    made: list[Optimizer] = []
    for is_muon, own in groups.items():
        listed = [
            {"params": weights, "share": share, "weight_decay": decay}
            for (share, decay), weights in own.items()
        ]
        if is_muon:
            made.append(Muon(listed, {"lr": 0.0}))
        elif kind == "sgd":
            made.append(SGD(listed, momentum=_MOMENTUM, nesterov=True))
        else:
            made.append(AdamW(listed, betas=(_MOMENTUM, 0.99), fused=True))
    return made
