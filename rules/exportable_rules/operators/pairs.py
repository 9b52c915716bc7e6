"""The edit that sends a complex computation down the path of real pairs."""

import ast

from exportable.authoring import Code, Fix, Helper, Replace, assumed
from exportable.syntax.nodes import called

TITLE = "Compute on real and imaginary parts during export"
ASSUMES = "you export with `dynamo=False`, and the result meets only the operations on the rule's page"


def first_operand(call: ast.Call) -> ast.expr | None:
    named = [keyword.value for keyword in call.keywords if keyword.arg in ("input", "abs", "real")]
    return next((operand for operand in (*call.args, *named) if not isinstance(operand, ast.Starred)), None)


def is_paired(operand: ast.AST | None) -> bool:
    return called(operand).startswith(("_real_parts", "_constant_parts"))


def seen_complex(node: ast.expr, code: Code) -> bool:
    seen = code.seen(node)
    return bool(seen and seen.dtypes and all(dtype.startswith("complex") for dtype in seen.dtypes))


def pair(operand: ast.expr, helper: str = "_real_parts") -> Fix:
    return assumed(TITLE, ASSUMES, Replace(operand, "{f}({x})", f=Helper("real_parts", helper), x=operand))
