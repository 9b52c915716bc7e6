"""Products and factors of matrices."""

from exportable_rules.operators.swapping.swap import Swap

_SMALL = "the matrices are small and invertible"
_DEFINITE = "the matrices are small and positive definite"
_FITS = "length({0}, -1) <= 32 and length({0}, -2) <= 32".format
_SEPARATE = "each singular value is 0, or above 1e-5 of the largest"
_UNROLLED = "has a few nodes for each row"

INVERSES = [
    Swap("inverse", "input", "small_matrices._invert(input)", serves="length(input, -1) <= 32", assumes=_SMALL),
    Swap("linalg.inv", "A", "small_matrices._invert(A)", serves="length(A, -1) <= 32", assumes=_SMALL),
    Swap(
        "linalg.inv_ex",
        "A, *, check_errors=False",
        "small_matrices._invert_ex(A)",
        serves="length(A, -1) <= 32",
        assumes=_SMALL,
    ),
    Swap(
        "linalg.solve",
        "A, B, *, left=True",
        "small_matrices._solve_small(A, B) if left else B @ small_matrices._invert(A)",
        serves="length(A, -1) <= 32",
        assumes=_SMALL,
    ),
    Swap(
        "linalg.solve_ex",
        "A, B, *, check_errors=False",
        "small_matrices._solve_small_ex(A, B)",
        serves="length(A, -1) <= 32",
        assumes=_SMALL,
    ),
]

SWAPS = [
    Swap("addmv", "input, mat, vec, *, beta=1, alpha=1", "beta * input + alpha * (mat @ vec)", serves="beta != 0"),
    Swap(
        "addr",
        "input, vec1, vec2, *, beta=1, alpha=1",
        "beta * input + alpha * (vec1[:, None] * vec2)",
        serves="beta != 0",
    ),
    Swap(
        "addbmm",
        "input, batch1, batch2, *, beta=1, alpha=1",
        "beta * input + alpha * (batch1 @ batch2).sum(0)",
        serves="beta != 0",
    ),
    Swap("vdot", "input, other", "input.conj().dot(other)"),
    Swap("linalg.vecdot", "x, y, *, dim=-1", "(x.conj() * y).sum(dim)"),
    Swap("inner", "input, other", "products._inner(input, other)"),
    Swap(
        "kron",
        "input, other",
        "products._kron(input, other)",
        needed="None in shape(input)",
        case="of a dynamic size",
        fails="dynamo",
    ),
    Swap("kron", "input, other", "products._kron(input, other)"),
    Swap("linalg.multi_dot", "tensors", "products._multi_dot(tensors)"),
    Swap(
        "linalg.matrix_power matrix_power",
        "input, n",
        "products._matrix_power(input, n)",
        when="n == 0",
        case="to the power 0",
        wrong="dynamo",
    ),
    Swap("linalg.matrix_power matrix_power", "input, n", "products._matrix_power(input, n)", serves="n >= 0"),
    Swap(
        "linalg.matrix_power matrix_power",
        "input, n",
        "products._matrix_power(small_matrices._invert(input), -n)",
        serves="n < 0 and length(input, -1) <= 32",
        assumes=_SMALL,
    ),
    Swap("matrix_exp linalg.matrix_exp", "input", "products._matrix_exp(input)", assumes="the norms are below 10,000"),
    Swap("linalg.vander", "x, *, N=None", "products._vander(x, N=N, increasing=True)"),
    Swap("vander", "x, N=None, increasing=False", "products._vander(x, N=N, increasing=increasing)"),
    Swap(
        "F.bilinear bilinear",
        "input1, input2, weight, bias=None",
        "products._bilinear(input1, input2, weight, bias=bias)",
    ),
    Swap("nn.Bilinear", "*args, **options", "swapped_layers._Bilinear"),
    Swap(
        "slogdet linalg.slogdet",
        "input",
        "small_matrices._slogdet(input)",
        assumes="the determinant itself fits in float32",
    ),
    Swap(
        "linalg.solve_triangular",
        "A, B, *, upper, left=True, unitriangular=False",
        "small_matrices._substitute(A, B, upper, left=left, unitriangular=unitriangular)",
        serves="length(A, -1) <= 128",
        assumes="the matrices are small",
        cost=_UNROLLED,
    ),
    Swap(
        "triangular_solve",
        "input, A, upper=True, transpose=False, unitriangular=False",
        "small_matrices._triangular_solve(input, A, upper, transpose, unitriangular)",
        serves="length(A, -1) <= 128",
        assumes="the matrices are small",
        cost=_UNROLLED,
    ),
    Swap(
        "linalg.cholesky cholesky",
        "input, upper=False",
        "small_matrices._cholesky(input, upper=upper)",
        serves="length(input, -1) <= 32",
        assumes=_DEFINITE,
    ),
    Swap(
        "linalg.cholesky_ex",
        "input, *, upper=False, check_errors=False",
        "small_matrices._cholesky_ex(input, upper=upper)",
        serves="length(input, -1) <= 32",
        assumes=_DEFINITE,
    ),
    Swap(
        "cholesky_solve",
        "input, input2, upper=False",
        "small_matrices._cholesky_solve(input, input2, upper=upper)",
        serves="length(input2, -1) <= 32",
        assumes=_DEFINITE,
    ),
    Swap(
        "cholesky_inverse",
        "input, upper=False",
        "small_matrices._cholesky_solve(torch.ones_like(input).tril().triu(), input, upper=upper)",
        serves="length(input, -1) <= 32",
        assumes=_DEFINITE,
    ),
    Swap(
        "linalg.qr",
        "A, mode='reduced'",
        "small_matrices._qr(A)",
        serves="mode == 'reduced' and length(A, -1) <= 32 and length(A, -2) <= 32",
        assumes="the matrices are small and of full rank",
    ),
    *(
        Swap(operators, parameters, replacement, _FITS(matrix) + more, assumes="the matrices are small", cost=_UNROLLED)
        for operators, parameters, replacement, matrix, more in (
            ("linalg.lu_factor", "A, *, pivot=True", "factors._lu_factor(A)", "A", " and pivot"),
            (
                "linalg.lu_factor_ex",
                "A, *, pivot=True, check_errors=False",
                "factors._lu_factor_ex(A)",
                "A",
                " and pivot",
            ),
            ("linalg.lu", "A, *, pivot=True", "factors._lu(A)", "A", " and pivot"),
            (
                "lu",
                "A, pivot=True, get_infos=False",
                "factors._lu_factor_ex(A) if get_infos else factors._lu_factor_ex(A)[:2]",
                "A",
                " and pivot",
            ),
            ("lu_unpack", "LU_data, LU_pivots", "factors._lu_unpack(LU_data, LU_pivots)", "LU_data", ""),
            ("lu_solve", "input, LU_data, LU_pivots", "factors._lu_solve(LU_data, LU_pivots, input)", "LU_data", ""),
            (
                "linalg.lu_solve",
                "LU, pivots, B, *, left=True, adjoint=False",
                "factors._lu_solve(LU, pivots, B, left=left, adjoint=adjoint)",
                "LU",
                "",
            ),
            ("geqrf", "input", "factors._geqrf(input)", "input", ""),
            (
                "linalg.householder_product orgqr",
                "input, tau",
                "factors._reflections(input, tau)[..., : input.shape[-1]]",
                "input",
                "",
            ),
            (
                "ormqr",
                "input, tau, other, left=True, transpose=False",
                "factors._reflections(input, tau, transpose=transpose) @ other if left "
                "else other @ factors._reflections(input, tau, transpose=transpose)",
                "input",
                "",
            ),
        )
    ),
    Swap("linalg.tensorinv", "A, ind=2", "factors._tensorinv(A, ind=ind)", assumes=_SMALL, cost=_UNROLLED),
    Swap(
        "linalg.tensorsolve", "A, B, dims=None", "factors._tensorsolve(A, B, dims=dims)", assumes=_SMALL, cost=_UNROLLED
    ),
    Swap(
        "linalg.pinv",
        "A, *, atol=None, rtol=None, hermitian=False",
        "products._pseudo_inverse(A)",
        serves="atol is None and rtol is None and not hermitian",
        assumes=_SEPARATE,
        cost="has 92 matrix products",
    ),
    Swap(
        "pinverse",
        "input",
        "products._pseudo_inverse(input)",
        assumes="the matrices have a condition number below 1e5",
        cost="has 92 matrix products",
    ),
    *(
        Swap(
            operators,
            f"input, {order}, dim=None, keepdim=False",
            "products._nuclear_norm(input, dim=dim, keepdim=keepdim)",
            when=f"str({order}) == 'nuc'",
            case="that is nuclear",
            fails="torchscript dynamo",
            assumes="the matrices are finite",
            cost="has 64 matrix products",
        )
        for operators, order in (("norm", "p"), ("linalg.norm linalg.matrix_norm", "ord"))
    ),
]
