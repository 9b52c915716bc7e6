"""The inverse of small matrices, which ONNX has no operator for."""

import warnings

import torch

from .guard import _exporting


def _inverse(matrix: torch.Tensor) -> torch.Tensor:
    """torch.linalg.inv; during export, Gauss-Jordan elimination with row pivoting, unrolled for this order."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the order is meant to be fixed: the reshape fails at any other
            order = int(matrix.shape[-1])
        square = matrix.reshape(list(matrix.shape[:-2]) + [order, order])
        rows = torch.arange(order, device=matrix.device).reshape(order, 1)
        work = torch.cat([square, torch.zeros_like(square) + (rows == rows.t()).to(matrix.dtype)], -1)
        for step in range(order):
            best = rows == work[..., step:, step : step + 1].abs().argmax(-2, keepdim=True) + step
            pivot = (work * best.to(matrix.dtype)).sum(-2, keepdim=True)
            pivot = pivot / pivot[..., step : step + 1]
            work = torch.where(best, work[..., step : step + 1, :], work)
            work = torch.where(rows == step, pivot, work - work[..., step : step + 1] * pivot)
        return work[..., order:]
    return torch.inverse(matrix)


def _solve(A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
    """torch.linalg.solve; during export, a product with the inverse."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        # Where B has one axis fewer, torch tells vectors from a matrix by their sizes. This product takes vectors.
        if B.dim() == A.dim() - 1:
            return (_inverse(A) @ B.reshape(list(A.shape[:-1]) + [1])).select(-1, 0)
        return _inverse(A) @ B
    solution: torch.Tensor = torch.linalg.solve(A, B)
    return solution
