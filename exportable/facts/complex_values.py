"""Which expressions are complex tensors, or complex numbers."""

import ast

from exportable.facts.code import Code, once_per_node
from exportable.syntax.nodes import last_name

TRANSFORMS = [kind + axes for kind in ("fft", "ifft", "rfft", "irfft") for axes in ("", "2", "n")]
SHIFTS = ["fftshift", "ifftshift"]
MAKERS = ("polar", "view_as_complex", "complex")
LINEAR = """view reshape flatten unflatten unsqueeze squeeze transpose permute expand repeat narrow select index_select
    flip roll contiguous clone detach sum mean cumsum t movedim repeat_interleave neg zeros_like cpu cuda""".split()
"""What acts on the real and the imaginary part alone."""
PRODUCTS = ("matmul", "mm", "bmm", "einsum", "mul", "outer")
COMPLEX_TYPES = {
    "torch.complex64": "float",
    "torch.cfloat": "float",
    "torch.complex128": "double",
    "torch.cdouble": "double",
}
_KEEP_COMPLEX = (*LINEAR, *PRODUCTS, "conj", "exp", "add", "sub", "div", "cat", "concat", "stack", "to", "pad")


def transform_name(code: Code, node: ast.AST) -> str | None:
    """The `rfft2` of `torch.fft.rfft2(...)`, however it was imported. The two shifts count."""
    module, _, name = ((isinstance(node, ast.Call) and code.qualified(node.func)) or "").rpartition(".")
    return name if module == "torch.fft" and name in (*TRANSFORMS, *SHIFTS) else None


def torch_name(code: Code, node: ast.AST) -> str | None:
    """The name of the torch function or tensor method that a call calls."""
    if not isinstance(node, ast.Call):
        return None
    name = (code.qualified(node.func) or last_name(node.func) or "").rpartition(".")[2]
    return name if code.is_torch_call(node, name) else transform_name(code, node)


def given_to(code: Code, call: ast.Call) -> list[ast.expr]:
    """A method's receiver and all the arguments, with lists of tensors spread."""
    given = dict.fromkeys([code.operand(call), *call.args, *(keyword.value for keyword in call.keywords)])
    return [item for each in given if each for item in getattr(each, "elts", [each])]


def is_complex(code: Code, node: ast.AST) -> bool:
    """Whether a value is complex, as a run showed it, or else as far as the function's own source does."""
    return isinstance(node, ast.expr) and _is_complex(code, node)


@once_per_node
def _is_complex(code: Code, node: ast.expr) -> bool:
    return _follows(code, node, set())


def _follows(code: Code, node: ast.expr, visited: set[ast.expr]) -> bool:
    if (seen := code.seen(node)) and seen.dtypes:
        return all(dtype.startswith("complex") for dtype in seen.dtypes)
    if node in visited:
        return False
    visited.add(node)
    inner: list[ast.expr] = []
    if isinstance(node, ast.Constant):
        return isinstance(node.value, complex)
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        made = code.definitions(node)
        earlier = [
            d
            for each in made
            if isinstance(each.node, ast.Name) and each.kind == "augment"
            for d in code.definitions(each.node)
        ]
        inner = [each.value for each in (*made, *earlier) if each.value and not each.position and each.kind != "loop"]
    elif isinstance(node, ast.BinOp):
        inner = [node.left, node.right]
    elif isinstance(node, ast.UnaryOp):
        inner = [node.operand]
    elif isinstance(node, ast.Subscript):
        inner = [node.value]
    elif isinstance(node, ast.Call) and (name := torch_name(code, node)):
        given = given_to(code, node)
        if name in MAKERS or (name in TRANSFORMS and not name.startswith("irfft")):
            return True
        if name == "stft":
            return any(each.arg == "return_complex" and code.value(each.value).constant for each in node.keywords)
        if any(code.qualified(each) in COMPLEX_TYPES for each in given):
            return True
        inner = given if name in (*_KEEP_COMPLEX, *SHIFTS) else []
    return any(_follows(code, each, visited) for each in inner)
