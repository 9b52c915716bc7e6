"""Which terms cannot be negative, and so which expressions."""

import ast
import re
from operator import floordiv, mod

from exportable.facts.code import Code
from exportable.facts.sizes.terms import Term, constant, is_stride, largest, quotient, remainder, smallest, symbol
from exportable.facts.values import ARITHMETIC, Kind
from exportable.syntax.nodes import EXITS, called, calls_in, integer, statements

_WINDOWED_LAYER = re.compile(r"torch\.nn\..*Conv(Transpose)?[123]d")
_WINDOW = ("kernel_size", "stride", "dilation")
_MAX_DEPTH = 20


def plainly_not_negative(term: Term) -> bool:
    return all(factor > 0 and all(map(_never_negative, monomial)) for monomial, factor in term.summands.items())


def _never_negative(factor: Term) -> bool:
    if factor.function is max:
        return any(map(plainly_not_negative, factor.args))
    if factor.function is min:
        return all(map(plainly_not_negative, factor.args))
    if factor.function is floordiv:
        return plainly_not_negative(factor.args[0]) and is_stride(factor.args[1])
    if factor.function is mod:
        return is_stride(factor.args[1])
    return factor.function in ("dimension", abs)


def is_natural(code: Code, node: ast.expr, by_use: bool = False) -> bool:
    """Whether the source proves an int that is not negative.

    `by_use` also counts what the function cannot get past without giving it to `view` as a size. That may be one of
    NumPy's ints too.
    """
    term = _term(code, node, node if by_use else None, 0)
    return term is not None and plainly_not_negative(term)


def is_floored(code: Code, node: ast.expr) -> bool:
    """Whether a number comes from a plain function of the project that ends in `return max(..., 0)`."""
    call = code.origin(node)
    callees = code.callees(call) if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else []
    if len(callees) != 1 or callees[0][1].decorator_list:
        return False
    body = callees[0][1].body
    match [each for each in statements(body) if isinstance(each, ast.Return)]:
        case [ast.Return(value=ast.Call(func=ast.Name(id=name), args=[_, _] as operands)) as last] if last is body[-1]:
            return ARITHMETIC.get(name) == "max" and 0 in map(integer, operands)
    return False


def _term(code: Code, node: ast.expr, place: ast.expr | None, depth: int) -> Term | None:
    """An integer expression as a polynomial in sizes, or None unless the source proves an int."""
    value, label = code.value(node), f"{node.lineno}:{node.col_offset}:{depth}"
    is_whole = value.kind is Kind.INT and value.proven
    if type(value.constant) is int:
        return constant(value.constant)
    origin = code.origin(node)
    is_size = is_whole and (value.size_of is not None or called(origin) in ("size", "numel", "len"))
    if is_size or _is_own_window(code, origin) or (place and _is_given_as_size(code, node, place)):
        return symbol("dimension", label=label)
    if depth < _MAX_DEPTH and (term := _worked_out(code, origin, place, depth + 1)):
        return term
    return symbol("name", label=label) if is_whole else None


def _worked_out(code: Code, node: ast.expr, place: ast.expr | None, depth: int) -> Term | None:
    extreme = {"max": largest, "min": smallest}.get(ARITHMETIC.get(called(node), ""))
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
    elif extreme and isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        operands = node.args
    else:
        return None
    terms = [term for operand in operands if (term := _term(code, operand, place, depth))]
    if not len(terms) == len(operands) == 2:
        return None
    a, b = terms
    match getattr(node, "op", None):
        case ast.Add():
            return a + b
        case ast.Sub():
            return a - b
        case ast.Mult():
            return a * b
        case ast.FloorDiv() | ast.Mod() as operator if plainly_not_negative(b) and b.number != 0:
            return quotient(a, b) if isinstance(operator, ast.FloorDiv) else remainder(a, b)
    return extreme(a, b) if extreme else None


def _is_own_window(code: Code, node: ast.expr) -> bool:
    """`self.stride[0]` in a subclass of a convolution."""
    window = node.value if isinstance(node, ast.Subscript) and integer(node.slice) is not None else None
    if not (isinstance(window, ast.Attribute) and window.attr in _WINDOW and code.is_self(window.value)):
        return False
    owner = code.owner(node)
    return bool(owner and any(map(_WINDOWED_LAYER.fullmatch, code.bases(owner))))


def _is_given_as_size(code: Code, node: ast.expr, place: ast.expr) -> bool:
    """Beside a literal -1, a size of `view` cannot be -1 itself."""
    statement = code.statement(place)
    always = [*code.dominators(place), statement]
    for later in code.after(statement):
        if any(isinstance(each, EXITS) for each in statements([later]) if each is not later):
            break
        always.append(later)
    values = [each.value for each in always if isinstance(each, (ast.Assign, ast.Return)) and each.value]
    for call in calls_in(*(value for value in values if not isinstance(value, (ast.IfExp, ast.BoolOp)))):
        is_reshape = called(call) in ("view", "reshape") and -1 in map(integer, call.args)
        if is_reshape and any(code.same_value(size, node) for size in call.args):
            return True
    return False
