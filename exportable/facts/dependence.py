"""Dependence on the input: of what kind it is (`dependence`), how sure (`evidence`), and where from (`array_source`).

A run can tell; the source can only suggest it.
"""

import ast
import re
from enum import IntEnum

from exportable.facts.aliases import history, stored_into
from exportable.facts.code import Code
from exportable.facts.inference.calls import counted_range
from exportable.facts.values import ARITHMETIC, Kind, Value
from exportable.syntax.nodes import contains, last_name, walk

_ABOUT_TYPES = {"isinstance", "hasattr", "callable", "exists", "is_tensor", "is_floating_point", "is_complex", "dim"}
REDUCTIONS = {*"any all max min amax amin sum mean std var norm median count_nonzero".split()}
_READS_VALUES = {*REDUCTIONS, "item", "equal", "allclose", "isnan", "isinf", "isfinite"}


_SERVED_AXIS = re.compile(
    r"(\w+_)?([hwt]|ht|wd|height|width|rows|cols|length|len|seqlen|frames|batch|bs|bsz)(_size|_?\d|_\w{1,3})?", re.I
)


class Dependence(IntEnum):
    NONE = 0
    SIZE = 1
    VALUE = 2


class Evidence(IntEnum):
    NONE = 0
    POSSIBLE = 1
    """It comes from a shape, but may be a channel count. Only a hint."""
    LIKELY = 2
    """It comes from a batch size, or from what is named as a height, width or length."""
    SEEN = 3

    @property
    def hint(self) -> bool:
        return self is Evidence.POSSIBLE


def dependence(code: Code, node: ast.expr, depth: int = 0) -> Dependence:
    """What a test or a Python number follows."""
    # A loop's counter is a plain number during export, even where the loop's length is not.
    if depth > 8 or isinstance(node, ast.Constant) or _is_about_types(node) or counted_range(code, node):
        return Dependence.NONE
    parts = _parts(code, node)
    inherited = max((dependence(code, part, depth + isinstance(node, ast.Name)) for part in parts), default=None)
    if inherited or isinstance(node, (ast.BoolOp, ast.UnaryOp, ast.Compare, ast.BinOp)):
        return inherited or Dependence.NONE
    value = code.value(node)
    if value.is_tensor:
        return Dependence.VALUE if not value.weight and (value.seen or _reads_values(code, node)) else Dependence.NONE
    if value.valued or (isinstance(node, ast.Call) and last_name(node.func) in ("item", "equal", "allclose")):
        return Dependence.VALUE if value.seen or _reads_values(code, node) else Dependence.NONE
    if value.seen and value.kind in (Kind.OTHER, Kind.OBJECT, Kind.LAYER, Kind.NONE, Kind.ARRAY):
        return Dependence.NONE
    return Dependence.SIZE if (value.dynamic if value.seen else value.sized) else Dependence.NONE


def _is_about_types(node: ast.expr) -> bool:
    if isinstance(node, ast.Compare):
        words = any(isinstance(getattr(side, "value", None), str) for side in (node.left, *node.comparators))
        return words or all(isinstance(operator, (ast.Is, ast.IsNot)) for operator in node.ops)
    return isinstance(node, ast.Call) and last_name(node.func) in _ABOUT_TYPES


def _parts(code: Code, node: ast.expr) -> list[ast.expr]:
    """What a Python number or truth value is worked out from."""
    match node:
        case ast.BoolOp(values=parts) | ast.Tuple(elts=parts) | ast.List(elts=parts):
            return parts
        case ast.UnaryOp(operand=operand):
            return [operand]
        case ast.BinOp(left=left, right=right):
            return [left, right]
        case ast.Compare(left=left, comparators=others):
            return [left, *others]
        case ast.Call(func=ast.Attribute(value=owner, attr="is_integer")):
            return [owner]
        case ast.Call(func=callee, args=arguments) if last_name(callee) in ARITHMETIC:
            return arguments if (code.qualified(callee) or "").partition(".")[0] != "torch" else []
        case ast.Name() if not code.value(node).is_tensor:
            assigned = [definition.expression for definition in code.definitions(node) if definition.expression]
            return [*assigned, *_deciding_tests(code, node, assigned)]
    return []


def _deciding_tests(code: Code, name: ast.Name, assigned: list[ast.expr]) -> list[ast.expr]:
    """A flag depends on the test under which it is set."""
    holders = [code.parent(code.statement(value)) for value in assigned if isinstance(value, ast.Constant)]
    return [holder.test for holder in holders if isinstance(holder, ast.If) and not contains(holder, name)]


def _reads_values(code: Code, node: ast.expr) -> bool:
    """Without a run, a name that is only guessed to be a tensor is not enough."""
    if isinstance(node, ast.Name) and (origin := code.origin(node)) is not node:
        node = origin
    calls = [part for part in walk(node) if isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute)]
    return any(last_name(call.func) in _READS_VALUES for call in calls)


def tests_a_type(atom: ast.expr) -> bool:
    if isinstance(atom, ast.Compare):
        return isinstance(atom.ops[0], (ast.Is, ast.IsNot))
    return isinstance(atom, ast.Call) and last_name(atom.func) == "isinstance"


def check_dependence(code: Code, condition: ast.expr) -> Dependence:
    """For a check, which is cheap to skip: a guessed tensor counts, and so does a size that a run never changed."""
    if code.during_export(condition) is not None or tests_a_type(condition):
        return Dependence.NONE
    if isinstance(condition, ast.BoolOp) or isinstance(getattr(condition, "op", None), ast.Not):
        return max(check_dependence(code, part) for part in _parts(code, condition))
    value = code.value(condition)
    if value.is_tensor or value.valued:
        return Dependence.VALUE
    operands = _parts(code, condition) if isinstance(condition, ast.Compare) else []
    if value.sized or any(code.value(operand).sized for operand in operands):
        return Dependence.SIZE
    return Dependence.VALUE if value.kind is Kind.BOOL and code.blamed(condition) else Dependence.NONE


def array_source(code: Code, array: ast.expr) -> ast.expr | None:
    """The tensor or size that an array is worked out from."""
    pending, seen = [array], set()
    sizes = []
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        value = code.value(node)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and last_name(node.func) == "numpy":
            if not code.value(node.func.value).weight:
                return node
        elif value.is_tensor and (value.proven or value.seen):
            if not value.weight:
                return node
        elif _holds_numbers(value) and (value.sized or value.valued):
            sizes += [node] if value.dynamic is not False or value.valued else []
        elif isinstance(node, ast.Name):
            pending += [found.value for found in history(code, node) if found.value]
            pending += stored_into(code, node)
        elif not (isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype", "device", "ndim")):
            pending += _operands(node)
    return sizes[0] if sizes else None


def _holds_numbers(value: Value) -> bool:
    if value.kind is Kind.SEQUENCE:
        return bool(value.seen.values) if value.seen else value.item().is_number
    return value.is_number or value.kind is Kind.SHAPE


def _operands(node: ast.expr) -> list[ast.expr]:
    keywords = [keyword.value for keyword in getattr(node, "keywords", ())]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)] + keywords


def evidence(code: Code, *nodes: ast.expr | None) -> Evidence:
    """How sure it is that one of these numbers, or sequences of numbers, changes with the input."""
    present = [node for node in nodes if node is not None]
    if code.watched:
        return Evidence.SEEN if any(_varied(code, node, set()) for node in present) else Evidence.NONE
    return max((_suggested(code, node) for node in present), default=Evidence.NONE)


def _suggested(code: Code, node: ast.expr) -> Evidence:
    value = code.value(node)
    if not value.sized or value.is_tensor:
        return Evidence.NONE
    names = [name for name in walk(node, code.origin(node)) if isinstance(name, ast.Name) and code.value(name).sized]
    named = any(_SERVED_AXIS.fullmatch(name.id) for name in names)
    return Evidence.LIKELY if named or 0 in value.axes else Evidence.POSSIBLE


def _varied(code: Code, node: ast.expr, visited: set[ast.expr]) -> bool:
    """Rounding or clamping can hide that an operand varied, and a run does not look into nested sequences."""
    if node in visited:
        return False
    visited.add(node)
    seen = code.seen(node)
    if seen and seen.varies:
        return True
    if seen and seen.types and not seen.types & {"sequence", "other"}:
        return False
    return any(_varied(code, item, visited) for item in _items(code, node))


def _items(code: Code, node: ast.expr) -> list[ast.expr]:
    """What a sequence is made of."""
    match node:
        case ast.Tuple() | ast.List() | ast.BinOp():
            return _parts(code, node)
        case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item) | ast.Starred(value=item):
            return [item]
        case ast.Name():
            return [*filter(None, (each.expression for each in code.definitions(node))), *stored_into(code, node)]
    return []
