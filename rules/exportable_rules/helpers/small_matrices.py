"""Eliminations that are unrolled for the example's order. The graph fails on a matrix of another order.

`unbind` gives the order as a plain number, which both exporters then hold fixed.
"""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment, name-defined"

import torch


def _invert(matrix: torch.Tensor) -> torch.Tensor:
    """torch.linalg.inv, by Gauss-Jordan elimination with pivoting, for this order alone."""
    rows = torch.arange(len(matrix.unbind(-1)), device=matrix.device)[:, None]
    work = torch.cat([matrix, (rows == rows.t()).to(matrix.dtype).expand_as(matrix)], -1)
    for step in range(len(matrix.unbind(-1))):
        best = rows == work[..., step:, step : step + 1].abs().argmax(-2, keepdim=True) + step
        pivot = (work * best).sum(-2, keepdim=True) / (work[..., step : step + 1] * best).sum(-2, keepdim=True)
        work = torch.where(best, work[..., step : step + 1, :], work)
        work = torch.where(rows == step, pivot, work - work[..., step : step + 1] * pivot)
    return work[..., step + 1 :]


def _invert_ex(A: torch.Tensor) -> "torch.return_types.linalg_inv_ex":
    """torch.linalg.inv_ex. The status is 1 for a singular matrix."""
    inverse = _invert(A)
    return torch.return_types.linalg_inv_ex((inverse, (~inverse.isfinite()).flatten(-2).any(-1).int()))


def _solve_small(A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
    """torch.linalg.solve, as a product with the inverse."""
    # Where B has one axis fewer, torch tells vectors from a matrix by their sizes. This product takes vectors.
    if B.dim() == A.dim() - 1:
        return (_invert(A) @ B.reshape(list(A.shape[:-1]) + [1]))[..., 0]
    return _invert(A) @ B


def _solve_small_ex(A: torch.Tensor, B: torch.Tensor) -> "torch.return_types.linalg_solve_ex":
    """torch.linalg.solve_ex. The status is 1 for a singular matrix."""
    return torch.return_types.linalg_solve_ex((_solve_small(A, B), _invert_ex(A).info))


def _slogdet(input: torch.Tensor) -> "torch.return_types.linalg_slogdet":
    """torch.linalg.slogdet, from the determinant."""
    determinant = torch.linalg.det(input)
    return torch.return_types.linalg_slogdet((determinant.sign(), determinant.abs().log()))


def _substitute(
    A: torch.Tensor, B: torch.Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> torch.Tensor:
    """torch.linalg.solve_triangular, one row at a time, unrolled for this order."""
    if not left:
        return _substitute(A.transpose(-2, -1), B.transpose(-2, -1), not upper, True, unitriangular).transpose(-2, -1)
    columns, solved = list(enumerate(A.unsqueeze(-1).unbind(-2))), []
    for step, column in columns[::-1] if upper else columns:
        pivot = column[..., step : step + 1, :]
        solved.append(B[..., step : step + 1, :] / (torch.ones_like(pivot) if unitriangular else pivot))
        B = B - column * solved[-1]
    return torch.cat(solved[::-1] if upper else solved, -2)


def _triangular_solve(
    input: torch.Tensor, A: torch.Tensor, upper: bool, transpose: bool, unitriangular: bool
) -> "torch.return_types.triangular_solve":
    """torch.triangular_solve."""
    solution = _substitute(A.transpose(-2, -1) if transpose else A, input, upper != transpose, True, unitriangular)
    return torch.return_types.triangular_solve((solution, torch.broadcast_tensors(A, solution[..., :1])[0]))


def _cholesky(input: torch.Tensor, upper: bool = False) -> torch.Tensor:
    """torch.linalg.cholesky, one column at a time, unrolled for this order."""
    rest, columns = input.transpose(-2, -1) if upper else input, []
    rows = torch.arange(len(input.unbind(-1)), device=input.device)[:, None]
    for step in range(len(input.unbind(-1))):
        column = rest[..., step : step + 1] / rest[..., step : step + 1, step : step + 1].sqrt()
        columns.append(column.masked_fill(rows < step, 0))
        rest = rest - columns[-1] * columns[-1].transpose(-2, -1)
    return torch.cat(columns, -1).transpose(-2, -1) if upper else torch.cat(columns, -1)


def _cholesky_ex(input: torch.Tensor, upper: bool = False) -> "torch.return_types.linalg_cholesky_ex":
    """torch.linalg.cholesky_ex. The status is 1 for a matrix that is not positive definite."""
    factor = _cholesky(input, upper)
    return torch.return_types.linalg_cholesky_ex((factor, (~factor.isfinite()).flatten(-2).any(-1).int()))


def _cholesky_solve(input: torch.Tensor, factor: torch.Tensor, upper: bool = False) -> torch.Tensor:
    """torch.cholesky_solve, as two triangular systems."""
    lower = factor.transpose(-2, -1) if upper else factor
    return _substitute(lower.transpose(-2, -1), _substitute(lower, input, upper=False), upper=True)


def _qr(A: torch.Tensor) -> "torch.return_types.linalg_qr":
    """torch.linalg.qr, by Householder reflections with LAPACK's signs, unrolled for this shape."""
    R = torch.stack(torch.stack(A.unbind(-1), -1).unbind(-2), -2)
    rank = min(len(A.unbind(-1)), len(A.unbind(-2)))
    rows = torch.arange(A.shape[-2], device=A.device)[:, None]
    Q = (rows == rows.t()).to(A.dtype)
    for step in range(rank):
        head, below = R[..., step : step + 1, step : step + 1], R[..., step : step + 1] * (rows > step)
        tail = (below * below).sum(-2, keepdim=True)
        norm = (tail + head * head).sqrt()
        normal = below + (rows == step) * (head + torch.where(head < 0, -norm, norm))
        mirror = (normal / (norm * (norm + head.abs()))).masked_fill(tail == 0, 0) * normal.transpose(-2, -1)
        Q, R = Q - Q @ mirror, R - mirror @ R
    return torch.return_types.linalg_qr((Q[..., :rank], R[..., :rank, :].triu()))
