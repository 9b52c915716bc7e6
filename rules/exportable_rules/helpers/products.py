"""Products of tensors and powers of matrices."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

import torch


def _of_one_type(tensors: "list[torch.Tensor]") -> "list[torch.Tensor]":
    """The tensors in the type that torch promotes them to."""
    dtype = tensors[0].dtype
    for tensor in tensors:
        dtype = torch.promote_types(dtype, tensor.dtype)
    return [tensor.to(dtype) for tensor in tensors]


def _inner(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """torch.inner, as a matrix product."""
    if input.dim() == 0 or other.dim() == 0:
        return input * other
    product = input @ other.reshape(-1, other.shape[-1]).t()
    return product.reshape(list(input.shape[:-1]) + list(other.shape[:-1])) if other.dim() > 1 else product[..., 0]


def _grouped_product(rows: torch.Tensor, matrices: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    """F.grouped_mm of rows that are sorted by group, as in a mixture of experts."""
    numbers = torch.arange(rows.shape[0], device=rows.device)
    groups = (numbers[:, None] >= ends[:-1]).long().sum(1)
    return (rows @ matrices)[groups, numbers]


def _kron(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """torch.kron, as a product over interleaved axes."""
    rank = max(input.dim(), other.dim())
    left, right = ([1] * (rank - x.dim()) + list(x.shape) for x in (input, other))
    product = input.reshape([n for size in left for n in (size, 1)]) * other.reshape(
        [n for size in right for n in (1, size)]
    )
    return product.reshape([a * b for a, b in zip(left, right)])


def _multi_dot(tensors: "list[torch.Tensor]") -> torch.Tensor:
    """torch.linalg.multi_dot, from left to right."""
    product = tensors[0]
    for tensor in tensors[1:]:
        product = product @ tensor
    return product


def _matrix_power(input: torch.Tensor, n: int) -> torch.Tensor:
    """torch.linalg.matrix_power, by squaring."""
    if n < 2:
        return input.clone() if n else torch.ones_like(input).tril().triu()
    even = _matrix_power(input @ input, n // 2)
    return even @ input if n % 2 else even


def _matrix_exp(input: torch.Tensor) -> torch.Tensor:
    """torch.matrix_exp in float64: a short series for a small share of the matrix, squared up again."""
    share = input.double() / 2**20
    excess = share  # over the identity, which would swamp it
    for divisor in (5, 4, 3, 2):
        excess = share + share @ excess / divisor
    for _ in range(20):
        excess = 2 * excess + excess @ excess
    steps = torch.arange(input.shape[-1], device=input.device)
    return (excess + (steps[:, None] == steps).double()).to(input.dtype)


def _vander(x: torch.Tensor, N: "int | None" = None, increasing: bool = False) -> torch.Tensor:
    """torch.vander."""
    powers = torch.arange(x.shape[-1] if N is None else N, device=x.device)
    return x.unsqueeze(-1) ** (powers if increasing else powers.flip(0)).to(x.dtype)


def _bilinear(
    input1: torch.Tensor, input2: torch.Tensor, weight: torch.Tensor, bias: "torch.Tensor | None" = None
) -> torch.Tensor:
    """F.bilinear, as two matrix products."""
    half = (input1 @ weight.transpose(0, 1).flatten(1)).reshape(
        list(input1.shape[:-1]) + [weight.shape[0], weight.shape[2]]
    )
    product = (half @ input2.unsqueeze(-1))[..., 0]
    return product if bias is None else product + bias


def _pseudo_inverse(A: torch.Tensor) -> torch.Tensor:
    """torch.linalg.pinv, by Schulz's iteration. The last steps drop singular values below 1e-7 of the largest."""
    wide = A.double()
    power = (wide * wide).sum((-2, -1), keepdim=True)
    X = wide.transpose(-2, -1) / power.masked_fill(power == 0, 1)
    for _ in range(40):
        X = 2 * X - X @ wide @ X
    for _ in range(4):
        projection = X @ wide
        X = projection @ (3 * X - 2 * projection @ X)
    return X.to(A.dtype)


def _nuclear_norm(input: torch.Tensor, dim: "list[int] | None" = None, keepdim: bool = False) -> torch.Tensor:
    """The sum of the singular values, from Newton and Schulz's iteration for the polar factor."""
    axes = [axis % input.dim() for axis in dim or (-2, -1)]
    A = input.permute([axis for axis in range(input.dim()) if axis not in axes] + axes)
    norm = (A * A).sum((-2, -1), keepdim=True).sqrt()
    X = A / norm.masked_fill(norm == 0, 1)
    for _ in range(32):
        X = 1.5 * X - X @ (X.transpose(-2, -1) @ X) / 2
    total = (X * A).sum((-2, -1))
    return total.unsqueeze(min(axes)).unsqueeze(max(axes)) if keepdim else total
