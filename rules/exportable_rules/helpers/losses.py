"""Losses, before they are reduced, and a sampler."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

import math

import torch

from .guard import _exporting


def _cosine_embedding(input1: torch.Tensor, input2: torch.Tensor, target: torch.Tensor, margin: float) -> torch.Tensor:
    """F.cosine_embedding_loss of each pair."""
    cosine = (input1 * input2).sum(-1) / (
        ((input1 * input1).sum(-1) + 1e-12) * ((input2 * input2).sum(-1) + 1e-12)
    ).sqrt()
    return (1 - cosine).masked_fill(target != 1, 0) + (cosine - margin).clamp(min=0).masked_fill(target != -1, 0)


def _triplet_margin(
    anchor: torch.Tensor,
    positive: torch.Tensor,
    negative: torch.Tensor,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
) -> torch.Tensor:
    """F.triplet_margin_loss of each triplet."""
    pairs = (anchor, positive), (anchor, negative), (positive, negative)
    near, far, across = (torch.linalg.vector_norm(a - b + eps, p, dim=-1) for a, b in pairs)
    return (margin + near - (torch.min(far, across) if swap else far)).clamp(min=0)


def _poisson_nll(input: torch.Tensor, target: torch.Tensor, log_input: bool, full: bool, eps: float) -> torch.Tensor:
    """F.poisson_nll_loss of each element."""
    loss = input.exp() - target * input if log_input else input - target * (input + eps).log()
    stirling = target * target.log() - target + (2 * math.pi * target).log() / 2
    return loss + stirling.masked_fill(target <= 1, 0) if full else loss


def _multi_margin(
    input: torch.Tensor, target: torch.Tensor, p: int, margin: float, weight: "torch.Tensor | None"
) -> torch.Tensor:
    """F.multi_margin_loss of each sample."""
    is_target = torch.arange(input.shape[-1], device=input.device) == target.unsqueeze(-1)
    score = input.masked_fill(~is_target, 0).sum(-1, keepdim=True)
    loss = ((margin - score + input).clamp(min=0) ** p).masked_fill(is_target, 0).mean(-1)
    return loss if weight is None else loss * weight[target]


def _multilabel_margin(input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """F.multilabel_margin_loss of each sample. The labels end at the first negative one."""
    counts = (target < 0).long().cumsum(-1) == 0
    classes = torch.arange(input.shape[-1], device=input.device)
    is_label = ((target.unsqueeze(-1) == classes) & counts.unsqueeze(-1)).sum(-2, keepdim=True) > 0
    gaps = 1 - input.gather(-1, target.clamp(min=0)).unsqueeze(-1) + input.unsqueeze(-2)
    return gaps.clamp(min=0).masked_fill(is_label | ~counts.unsqueeze(-1), 0).sum(-2).mean(-1)


def _gaussian_nll(
    input: torch.Tensor, target: torch.Tensor, var: "torch.Tensor | float", full: bool, eps: float
) -> torch.Tensor:
    """F.gaussian_nll_loss of each element."""
    var = var if isinstance(var, torch.Tensor) else torch.full_like(input, var)
    var = (var.unsqueeze(-1) if var.dim() < input.dim() else var).clamp(min=eps)
    return (var.log() + (input - target) ** 2 / var + full * math.log(2 * math.pi)) / 2


def _soft_cross_entropy(
    input: torch.Tensor, target: torch.Tensor, weight: "torch.Tensor | None" = None
) -> torch.Tensor:
    """F.cross_entropy of each sample, with probabilities as the target."""
    axis = min(input.dim() - 1, 1)
    terms = (-input.log_softmax(axis) * target).transpose(axis, -1)
    return (terms if weight is None else terms * weight).transpose(axis, -1).sum(axis)


def _gumbel_softmax(logits: torch.Tensor, tau: float = 1, hard: bool = False, dim: int = -1) -> torch.Tensor:
    """F.gumbel_softmax."""
    soft = ((logits - (-torch.rand_like(logits).clamp(min=1e-20).log()).log()) / tau).softmax(dim)
    return torch.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdim=True), 1.0) if hard else soft


def _reduced(loss: torch.Tensor, reduction: str) -> torch.Tensor:
    """A loss, reduced as torch's layers do."""
    return loss.mean() if reduction == "mean" else loss.sum() if reduction == "sum" else loss


class _L1Loss(torch.nn.L1Loss):
    """nn.L1Loss, in plain arithmetic during export."""

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        if _exporting():
            return _reduced((input - target).abs(), self.reduction)
        return torch.nn.functional.l1_loss(input, target, reduction=self.reduction)


class _SmoothL1Loss(torch.nn.SmoothL1Loss):
    """nn.SmoothL1Loss, in plain arithmetic during export."""

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        if _exporting():
            gap = (input - target).abs()
            return _reduced(
                torch.where(gap < self.beta, gap * gap / (2 * self.beta), gap - self.beta / 2), self.reduction
            )
        return torch.nn.functional.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class _HuberLoss(torch.nn.HuberLoss):
    """nn.HuberLoss, in plain arithmetic during export."""

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        if _exporting():
            gap = (input - target).abs()
            return _reduced(
                torch.where(gap < self.delta, gap * gap / 2, self.delta * (gap - self.delta / 2)), self.reduction
            )
        return torch.nn.functional.huber_loss(input, target, reduction=self.reduction, delta=self.delta)


class _BCELoss(torch.nn.BCELoss):
    """nn.BCELoss, in plain arithmetic during export."""

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting():
            loss = (target - 1) * (1 - input).log().clamp(min=-100) - target * input.log().clamp(min=-100)
            return _reduced(loss if self.weight is None else loss * self.weight, self.reduction)
        return torch.nn.functional.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)
