"""LU and Householder factors. Like those of small_matrices.py, they are unrolled for the example's shape."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment, name-defined"

import torch

from .small_matrices import _invert, _substitute


def _lu_factor_ex(A: torch.Tensor) -> "torch.return_types.linalg_lu_factor_ex":
    """torch.linalg.lu_factor_ex, by elimination with pivoting, for this shape alone."""
    height, width = len(A.unbind(-2)), len(A.unbind(-1))
    rows, columns = torch.arange(height, device=A.device)[:, None], torch.arange(width, device=A.device)
    pivots, info = [], torch.zeros_like(A[..., 0, 0]).long()
    for step in range(min(height, width)):
        best = A[..., step:, step : step + 1].abs().argmax(-2, keepdim=True) + step
        row = A.masked_fill(rows != best, 0).sum(-2, keepdim=True)
        A = torch.where(rows == step, row, torch.where(rows == best, A[..., step : step + 1, :], A))
        pivot = row[..., step : step + 1]
        ratios = (A[..., step : step + 1] / pivot.masked_fill(pivot == 0, 1)).masked_fill(rows <= step, 0)
        A = torch.where((rows > step) & (columns == step), ratios, A - ratios * row.masked_fill(columns < step, 0))
        pivots.append(best[..., 0] + 1)
        info = info.masked_fill((info == 0) & (pivot[..., 0, 0] == 0), step + 1)
    return torch.return_types.linalg_lu_factor_ex((A, torch.cat(pivots, -1).int(), info.int()))


def _lu_factor(A: torch.Tensor) -> "torch.return_types.linalg_lu_factor":
    """torch.linalg.lu_factor."""
    return torch.return_types.linalg_lu_factor(_lu_factor_ex(A)[:2])


def _permutation(LU: torch.Tensor, pivots: torch.Tensor) -> torch.Tensor:
    """The matrix that undoes the exchanges of rows in an LU factorisation."""
    places = torch.arange(len(LU.unbind(-2)), device=LU.device)
    order = places[:, None]
    for step, pivot in enumerate((pivots.long() - 1)[..., None, None, :].unbind(-1)):
        order = torch.where(order == step, pivot, torch.where(order == pivot, step, order))
    return (order == places).to(LU.dtype)


def _lu_unpack(LU: torch.Tensor, pivots: torch.Tensor) -> "torch.return_types.lu_unpack":
    """torch.lu_unpack."""
    rank = len(pivots.unbind(-1))
    L = LU[..., :rank].tril(-1) + torch.ones_like(LU[..., :rank]).tril().triu()
    return torch.return_types.lu_unpack((_permutation(LU, pivots), L, LU[..., :rank, :].triu()))


def _lu(A: torch.Tensor) -> "torch.return_types.linalg_lu":
    """torch.linalg.lu."""
    return torch.return_types.linalg_lu(_lu_unpack(*_lu_factor_ex(A)[:2]))


def _lu_solve(
    LU: torch.Tensor, pivots: torch.Tensor, B: torch.Tensor, left: bool = True, adjoint: bool = False
) -> torch.Tensor:
    """torch.linalg.lu_solve, as two triangular systems."""
    if not left:
        return _lu_solve(LU, pivots, B.transpose(-2, -1), True, not adjoint).transpose(-2, -1)
    P, UL = _permutation(LU, pivots), LU.transpose(-2, -1)
    if adjoint:
        return P @ _substitute(UL, _substitute(UL, B, upper=False), upper=True, unitriangular=True)
    return _substitute(LU, _substitute(LU, P.transpose(-2, -1) @ B, upper=False, unitriangular=True), upper=True)


def _geqrf(A: torch.Tensor) -> "torch.return_types.geqrf":
    """torch.geqrf, by Householder reflections with LAPACK's signs, for this shape alone."""
    height, width, scales = len(A.unbind(-2)), len(A.unbind(-1)), []
    rows, columns = torch.arange(height, device=A.device)[:, None], torch.arange(width, device=A.device)
    for step in range(min(height, width)):
        head, below = A[..., step : step + 1, step : step + 1], A[..., step : step + 1].masked_fill(rows <= step, 0)
        tail = (below * below).sum(-2, keepdim=True)
        norm = (tail + head * head).sqrt()
        norm = torch.where(head < 0, -norm, norm)
        normal = (below / (head + norm).masked_fill(tail == 0, 1)).masked_fill(rows == step, 1)
        scale = (1 + head / norm).masked_fill(tail == 0, 0)
        mirrored = A - scale * normal * (normal * A).sum(-2, keepdim=True).masked_fill(columns < step, 0)
        A = torch.where((rows > step) & (columns == step), normal, mirrored)
        scales.append(scale[..., 0])
    return torch.return_types.geqrf((A, torch.cat(scales, -1)))


def _reflections(A: torch.Tensor, tau: torch.Tensor, transpose: bool = False) -> torch.Tensor:
    """The square product of the Householder reflections that torch.geqrf gives, for this shape alone."""
    rows = torch.arange(len(A.unbind(-2)), device=A.device)[:, None]
    Q = (rows == rows.t()).to(A.dtype)
    for step, scale in enumerate(tau[..., None, None, :].unbind(-1)):
        normal = A[..., step : step + 1].masked_fill(rows < step, 0).masked_fill(rows == step, 1)
        Q = Q - scale * (Q @ normal) * normal.transpose(-2, -1)
    return Q.transpose(-2, -1) if transpose else Q


def _tensorinv(A: torch.Tensor, ind: int = 2) -> torch.Tensor:
    """torch.linalg.tensorinv."""
    return _invert(A.flatten(ind).flatten(0, ind - 1)).reshape(list(A.shape[ind:]) + list(A.shape[:ind]))


def _tensorsolve(A: torch.Tensor, B: torch.Tensor, dims: "list[int] | None" = None) -> torch.Tensor:
    """torch.linalg.tensorsolve."""
    last = [axis % A.dim() for axis in dims or ()]
    A = A.permute([axis for axis in range(A.dim()) if axis not in last] + last)
    return (_invert(A.flatten(B.dim()).flatten(0, B.dim() - 1)) @ B.flatten()).reshape(A.shape[B.dim() :])
