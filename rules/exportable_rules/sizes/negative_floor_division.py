import ast

from exportable.authoring import Code, Harm, Replace, Report, Reports, Rule, safe
from exportable.facts.dependence import evidence
from exportable.facts.sizes.signs import is_natural
from exportable.syntax.nodes import same

rule = Rule("negative-floor-division", Harm.WRONG)

_MESSAGE = "the exported `//` rounds a negative size towards zero, where Python rounds it down"


@rule.on(ast.BinOp)
def floor_division(node: ast.BinOp, code: Code) -> Reports:
    if not isinstance(node.op, ast.FloorDiv) or not _goes_negative(code, node.left) or _leaves_no_remainder(node):
        return
    seen = code.seen(node.left)
    strength = evidence(code, node.left)
    if not (strength or (seen and seen.traced)) or code.value(node.left).is_tensor:
        return
    outer, divisor = code.parent(node), code.integer(node.right)
    size = _negated(node.left)
    if isinstance(outer, ast.expr) and _negated(outer) and size and is_natural(code, size) and divisor and divisor > 0:
        edit = Replace(outer, "({a} + {less}) // {b}", a=size, less=divisor - 1, b=node.right)
        yield Report(node, _MESSAGE, safe("Round up without negating", edit))
    elif code.is_pure(node):
        edit = Replace(node, "({a} - {a} % {b}) // {b}", a=node.left, b=node.right)
        yield Report(node, _MESSAGE, safe("Subtract the remainder first", edit))
    else:
        yield Report(node, _MESSAGE, advice="write `a // b` as `(a - a % b) // b`")


def _negated(node: ast.expr) -> ast.expr | None:
    return node.operand if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) else None


def _goes_negative(code: Code, node: ast.expr) -> bool:
    seen = code.seen(node)
    return seen.minimum is not None and seen.minimum < 0 if seen else _negated(node) is not None


def _leaves_no_remainder(division: ast.BinOp) -> bool:
    """`(a - a % b) // b` and `(a + -a % b) // b`."""
    rest = getattr(division.left, "right", None)
    return isinstance(rest, ast.BinOp) and isinstance(rest.op, ast.Mod) and same(rest.right, division.right)
