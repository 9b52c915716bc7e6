"""A size is rounded with a bit mask, and neither exporter has bitwise operators for sizes."""

import ast

from exportable.authoring import Code, Harm, Replace, Report, Reports, Rule, Template, always, graded
from exportable.facts.sizes.operations import is_int
from exportable.facts.sizes.traced import may_be_size

rule = Rule("size-bits", Harm.FAILS)


@rule.on(ast.BinOp, mentions=("|", "&"))
def masked(node: ast.BinOp, code: Code) -> Reports:
    if not isinstance(node.op, (ast.BitOr, ast.BitAnd)) or code.scripted(node):
        return
    for size, mask in ((node.left, node.right), (node.right, node.left)):
        number = _mask(code, mask)
        if number is None or not may_be_size(code, size) or not code.is_pure(node):
            continue
        new = _as_arithmetic(node.op, size, number)
        if new is None:
            continue
        is_literal = not any(isinstance(part, (ast.Name, ast.Call)) for part in ast.walk(mask))
        assumptions = [] if is_literal else [f"`{code.text(mask)}` is {number} in every export"]
        edit = always(Replace(node, "{new}", new=new), is_literal and is_int(code, size))
        message = "the exporters have no bitwise operators for sizes"
        yield Report(node, message, graded("Round with a remainder", assumptions, edit), needs_run=not is_literal)
        return


def _mask(code: Code, node: ast.expr) -> int | None:
    """The one whole number that an operand has in the source, or had in the run."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
        return None if (inner := _mask(code, node.operand)) is None else ~inner
    seen = code.seen(node)
    if seen is None:
        return code.integer(node)
    return next((each for each in seen.values if type(each) is int), None) if len(seen.values) == 1 else None


def _as_arithmetic(operator: ast.operator, size: ast.expr, mask: int) -> Template | None:
    """The same number, where the mask is all the bits below or from some power of two. It holds for negative sizes."""
    step = mask + 1 if mask > 0 else -mask
    if step < 2 or step & (step - 1):
        return None
    if isinstance(operator, ast.BitOr):
        # n | 15   ->   n - n % 16 + 15
        return Template("{n} - {n} % {step} + {mask}", n=size, step=step, mask=mask) if mask > 0 else None
    # n & 15   ->   n % 16, and n & ~15   ->   n - n % 16
    return Template("{n} % {step}" if mask > 0 else "{n} - {n} % {step}", n=size, step=step)
