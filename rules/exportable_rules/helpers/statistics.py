"""Counts, covariances and norms."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment, call-overload"

import torch


def _aminmax(input: torch.Tensor) -> "torch.return_types.aminmax":
    """torch.aminmax of all elements."""
    return torch.return_types.aminmax((input.min(), input.max()))


def _histc(input: torch.Tensor, bins: int, low: float, high: float) -> torch.Tensor:
    """torch.histc, as a scatter of ones."""
    x = input.flatten()
    if low == high:
        margin = (x.min() == x.max()).to(x.dtype)
        low, high = x.min() - margin, x.max() + margin
    inside = (x >= low) & (x <= high)
    index = ((x - low) * bins / (high - low)).masked_fill(~inside, 0).long().clamp(max=bins - 1)
    return x.new_zeros(bins).scatter_add(0, index, inside.to(x.dtype))


def _bincount(input: torch.Tensor, weights: "torch.Tensor | None" = None, minlength: int = 0) -> torch.Tensor:
    """torch.bincount, as a scatter."""
    index = input.long()
    if weights is not None and weights.dtype != torch.float32:
        weights = weights.double()
    added = torch.ones_like(index) if weights is None else weights
    length = torch.cat([index + 1, index.new_zeros(1) + minlength]).max()
    return added.new_zeros(length).scatter_add(0, index, added)


def _cov(
    input: torch.Tensor,
    correction: int = 1,
    fweights: "torch.Tensor | None" = None,
    aweights: "torch.Tensor | None" = None,
) -> torch.Tensor:
    """torch.cov."""
    x = input if input.dim() == 2 else input.reshape(1, -1)
    weights = x.new_ones(x.shape[1]) * (1.0 if fweights is None else fweights) * (1.0 if aweights is None else aweights)
    total = weights.sum()
    centred = x - (x * weights).sum(1, keepdim=True) / total
    freedom = total - correction * (1 if aweights is None else (weights * aweights).sum() / total)
    return ((centred * weights) @ centred.t() / freedom.clamp(min=0)).squeeze()


def _corrcoef(input: torch.Tensor) -> torch.Tensor:
    """torch.corrcoef."""
    x = input if input.dim() == 2 else input.reshape(1, -1)
    centred = x - x.sum(1, keepdim=True) / x.shape[1]
    unit = centred / (centred * centred).sum(1, keepdim=True).sqrt()
    return (unit @ unit.t()).clamp(-1, 1).squeeze()


def _pdist(input: torch.Tensor, p: float = 2) -> torch.Tensor:
    """F.pdist."""
    rows = torch.arange(input.shape[0], device=input.device)
    pairs = (rows[:, None] < rows).nonzero()
    return torch.linalg.vector_norm(input[pairs[:, 0]] - input[pairs[:, 1]], p, dim=1)


def _renorm(input: torch.Tensor, p: float, dim: int, maxnorm: float) -> torch.Tensor:
    """torch.renorm."""
    others = [axis for axis in range(input.dim()) if axis != dim % input.dim()]
    norms = torch.linalg.vector_norm(input, p, dim=others, keepdim=True)
    return input * torch.where(norms > maxnorm, maxnorm / (norms + 1e-7), torch.ones_like(norms))


def _var_mean(
    input: torch.Tensor,
    dim: "int | list[int] | None" = None,
    correction: float = 1,
    keepdim: bool = False,
    root: bool = False,
) -> "tuple[torch.Tensor, torch.Tensor]":
    """torch.var_mean, or with `root` torch.std_mean."""
    axes = list(range(input.dim())) if dim is None else dim
    centred = input - input.mean(axes, keepdim=True)
    freedom = (torch.ones_like(input).sum(axes, keepdim=keepdim) - correction).clamp(min=0)
    variance = (centred * centred).sum(axes, keepdim=keepdim) / freedom
    return variance.sqrt() if root else variance, input.mean(axes, keepdim=keepdim)


def _by_own_statistics(
    input: torch.Tensor,
    across_batch: bool,
    weight: "torch.Tensor | None" = None,
    bias: "torch.Tensor | None" = None,
    eps: float = 1e-5,
) -> torch.Tensor:
    """F.batch_norm or F.instance_norm with the input's own mean and variance."""
    axes, channels = list(range(2, input.dim())), [-1] + [1] * (input.dim() - 2)
    axes = [0, *axes] if across_batch else axes
    centred = input - input.mean(axes, keepdim=True)
    unit = centred / ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()
    unit = unit if weight is None else unit * weight.reshape(channels)
    return unit if bias is None else unit + bias.reshape(channels)


def _drop_channels(input: torch.Tensor, p: float, axes: int) -> torch.Tensor:
    """Dropout of all that shares its first `axes` axes."""
    draws = torch.rand_like(input[(slice(None),) * axes + (slice(1),) * (input.dim() - axes)])
    return input * (draws >= p).to(input.dtype) / (1 - p or 1)
